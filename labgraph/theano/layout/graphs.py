"""Theano's modules for graphs, functions, loops and gradients."""

from __future__ import annotations

_CORE: dict[str, dict[str, str]] = {
    "": {
        "also": "theano.scan_module.scan_views",
        ".settings": "config change_flags __version__=version",
        ".storage": "shared",
        ".variables": "_asarray=asarray get_scalar_constant_value",
        ".functions": "function In Out Param SymbolicInput=In SymbolicOutput=Out",
        ".modes": "Mode predefined_modes",
        ".loops": "scan scan_checkpoints OrderedUpdates",
        ".gradients": "grad Rop Lop subgraph_grad",
        ".graphs": "clone FunctionGraph",
        ".subgraphs": "OpFromGraph",
        ".protocol": "Op OpenMPOp=Op Apply",
        ".text": "pp=pprint pprint",
        "labgraph.graph.nodes": "Variable Constant",
        "labgraph.graph.types": "Type=TensorType",
        "labgraph.tensor": "dot sparse_grad=as_variable",
        ".tensors": "as_op",
    },
    "version": {".settings": "version full_version=version short_version=version"},
    "configdefaults": {
        ".settings": "config",
        ".compatibility": "python_int_bitwidth local_bitwidth=python_int_bitwidth",
    },
    "configparser": {".settings": "config change_flags"},
    "compat": {
        ".compatibility": "PY3 exc_message cmp",
        "builtins": "izip=zip imap=map ifilter=filter",
        "collections": "OrderedDict defaultdict deque",
        "io": "BytesIO",
        "itertools": "izip_longest=zip_longest",
    },
    "compat.python2x": {"collections": "OrderedDict defaultdict deque", "builtins": "all any"},
    "misc": {},
    "misc.safe_asarray": {".variables": "_asarray=asarray"},
    "updates": {".loops": "OrderedUpdates"},
    "ifelse": {"labgraph.control.ifelse": "ifelse", ".classes": "IfElse"},
    "printing": {
        ".text": "debugprint pp=pprint pprint pydotprint Print hex_digest min_informative_str=pprint"
    },
    "gradient": {
        ".gradients": """grad Rop Lop subgraph_grad disconnected_grad undefined_grad grad_clip grad_scale
            DisconnectedGrad UndefinedGrad disconnected_grad_ undefined_grad_ zero_grad_
            consider_constant_=zero_grad_""",
        ".absent": """DisconnectedType NullType NullTypeGradError disconnected_type grad_undefined
            grad_not_implemented""",
        ".differences": "verify_grad numeric_grad",
        "labgraph.autodiff.derivatives": "DisconnectedInputError",
        "labgraph.autodiff.overrides": """consider_constant=stop_gradient zero_grad=stop_gradient
            ConsiderConstant=StopGradient ZeroGrad=StopGradient GradClip=CustomGradient
            GradScale=CustomGradient""",
        "labgraph.control": "jacobian hessian",
        "labgraph.runtime.gradient_check": "GradientError",
    },
    "scalar": {
        ".variables": "upcast constant float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64",
        "labgraph.tensor": """as_scalar=as_variable add sub mul true_div pow neg abs_ sqr sqrt exp log tanh
            maximum minimum switch""",
    },
    "scalar.basic": {"also": "theano.scalar"},
    "scalar.sharedvar": {".storage": "shared", "labgraph.tensor.shared": "ScalarSharedVariable=Shared"},
}

_SCAN: dict[str, dict[str, str]] = {
    "scan_module": {
        "also": "theano.scan_module.scan_views theano.scan_module.scan_utils",
        ".loops": "scan scan_checkpoints",
    },
    "scan_module.scan": {".loops": "scan"},
    "scan_module.scan_views": {".loops": "map reduce foldl foldr"},
    "scan_module.scan_checkpoints": {".loops": "scan_checkpoints"},
    "scan_module.scan_op": {"labgraph.control.scan_op": "Scan"},
    "scan_module.scan_utils": {"labgraph.control": "until", ".graphs": "clone equal_computations"},
}

_GRAPHS: dict[str, dict[str, str]] = {
    "gof": {
        "also": "theano.gof.op theano.gof.fg theano.gof.type",
        "labgraph.graph.nodes": "Variable Constant",
    },
    "gof.op": {".protocol": "Op PureOp=Op OpenMPOp=Op Apply", ".eager": "get_test_value get_debug_values"},
    "gof.type": {"labgraph.graph.types": "Type=TensorType"},
    "gof.null_type": {".absent": "NullType null_type"},
    "gof.fg": {".graphs": "FunctionGraph", "labgraph.graph.errors": "MissingInputError"},
    "gof.graph": {
        ".graphs": """ancestors inputs io_toposort general_toposort variables orphans variables_and_orphans
            ops list_of_nodes=io_toposort is_in_ancestors clone=clone_graph clone_get_equiv is_same_graph""",
        ".protocol": "Apply",
        "labgraph.graph.nodes": "Variable Constant",
    },
    "gof.sched": {".graphs": "sort_apply_nodes"},
    "gof.utils": {".protocol": "MethodNotDefined", "labgraph.graph.nodes": "scratchpad=Tag Scratchpad=Tag"},
    "compile": {
        "also": """theano.compile.mode theano.compile.io theano.compile.function_module theano.compile.pfunc
            theano.compile.sharedvalue theano.compile.ops theano.compile.builders""",
        ".functions": "function",
        ".modes": "DebugMode",
    },
    "compile.mode": {".modes": "Mode FAST_RUN FAST_COMPILE predefined_modes get_mode get_default_mode"},
    "compile.nanguardmode": {".modes": "NanGuardMode"},
    "compile.debugmode": {
        ".modes": "DebugMode",
        "labgraph.runtime.debugging.errors": "BadOptimization BadThunkOutput=BadKernel",
    },
    "compile.io": {".functions": "In Out SymbolicInput=In SymbolicOutput=Out"},
    "compile.function": {".functions": "function"},
    "compile.function_module": {".functions": "Function UnusedInputError"},
    "compile.pfunc": {".functions": "pfunc=function Param In", ".graphs": "rebuild_collect_shared"},
    "compile.sharedvalue": {".storage": "shared", "labgraph.tensor.shared": "SharedVariable=Shared"},
    "compile.builders": {".subgraphs": "OpFromGraph"},
    "compile.ops": {
        "labgraph.tensor": "shape specify_shape view_op=copy deep_copy_op=copy",
        ".tensors": "as_op",
        ".classes": "Shape_i SpecifyShape DeepCopyOp ViewOp",
    },
}

MODULES = _CORE | _SCAN | _GRAPHS

_NO_OPTIMISER = "Theano's optimiser is not here; see lg.rewrite and lg.DebugMode"
ABSENT = {
    "theano.typed_list": "it has no symbolic lists; use a tensor with one more axis",
    "theano.gpuarray": "set device=cuda, and every function runs on the GPU",
    "theano.compile.MonitorMode": "use NanGuardMode to find a NaN, or f.trace(...) to see every value",
    "theano.d3viz": "use lg.inspect(graph).save('graph.html')",
    **dict.fromkeys(["theano.gof.opt", "theano.gof.local_optimizer", "theano.compile.optdb"], _NO_OPTIMISER),
}
