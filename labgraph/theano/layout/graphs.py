"""Theano's modules for graphs, functions, loops and gradients."""

from __future__ import annotations

_CORE: dict[str, dict[str, str]] = {
    "": {
        "also": "theano.scan_module.scan_views",
        ".settings": "config change_flags __version__=version",
        ".storage": "shared Container SharedVariable",
        ".variables": "_asarray=asarray get_scalar_constant_value",
        ".functions": "function function_dump ProfileStats",
        ".inputs": "In Out Param SymbolicInput=In SymbolicOutput=Out",
        ".modes": "Mode predefined_modes",
        ".loops": "scan scan_checkpoints OrderedUpdates",
        ".gradients": "grad Rop Lop subgraph_grad",
        ".graphs": "clone",
        ".walks": "FunctionGraph",
        ".subgraphs": "OpFromGraph",
        ".protocol": "Op OpenMPOp Apply",
        ".text": "pp=pprint pprint",
        ".bases": "Variable Constant Type Generic generic",
        ".compatibility": "PY3",
        ".sparse": "dot",
        "labgraph.tensor": "sparse_grad=as_variable",
        ".tensors": "as_op",
    },
    "version": {".settings": "version full_version=version short_version=version"},
    "configdefaults": {
        ".settings": "config",
        ".compatibility": "python_int_bitwidth local_bitwidth=python_int_bitwidth",
    },
    "configparser": {
        ".settings": "config change_flags",
        ".parameters": """AddConfigVar ConfigParam BoolParam EnumStr FloatParam IntParam StrParam
            TheanoConfigParser _config_var_list=settings""",
    },
    "compat": {
        ".compatibility": "PY3 exc_message cmp decode decode_iter get_unbound_function",
        "builtins": "izip=zip imap=map ifilter=filter next",
        "collections": "OrderedDict defaultdict deque DefaultOrderedDict=defaultdict",
        "collections.abc": "Callable Iterable Mapping MutableMapping DictMixin=MutableMapping",
        "importlib": "reload",
        "io": "BytesIO",
        "itertools": "izip_longest=zip_longest",
        "operator": "operator_div=truediv",
    },
    "compat.python2x": {"also": "theano.compat", "builtins": "all any"},
    "misc": {},
    "misc.safe_asarray": {".variables": "_asarray=asarray"},
    "misc.may_share_memory": {"numpy": "may_share_memory"},
    "misc.pkl_utils": {
        ".pickles": """dump load zipadd StripPickler PersistentNdarrayID PersistentSharedVariableID
            PersistentNdarrayLoad""",
        "pickle": "CompatUnpickler=Unpickler",
    },
    # The paths in Theano's pickles of what was on a GPU.
    "sandbox.cuda.var": {".storage": "CudaNdarraySharedVariable=SharedVariable"},
    "sandbox.cuda.type": {
        ".variables": "CudaNdarrayType=TensorType",
        "numpy": "CudaNdarray_unpickler=asarray",
    },
    "scalar.sharedvar": {".storage": "shared=tensor_constructor ScalarSharedVariable=SharedVariable"},
    "updates": {".loops": "OrderedUpdates"},
    "ifelse": {"labgraph.control.ifelse": "ifelse", ".classes": "IfElse"},
    "printing": {
        ".text": """debugprint pp=pprint pprint pydotprint pydot_imported Print hex_digest
            min_informative_str=pprint"""
    },
    "tests.breakpoint": {".text": "PdbBreakpoint"},
    "gradient": {
        ".gradients": "grad Rop Lop jacobian hessian subgraph_grad format_as",
        ".marks": """disconnected_grad undefined_grad grad_clip grad_scale DisconnectedGrad UndefinedGrad
            GradClip GradScale disconnected_grad_ undefined_grad_ zero_grad_ consider_constant_=zero_grad_""",
        ".absent": """DisconnectedType NullType NullTypeGradError disconnected_type grad_undefined
            grad_not_implemented""",
        ".differences": "verify_grad numeric_grad",
        "labgraph.autodiff.derivatives": "DisconnectedInputError",
        "labgraph.autodiff.overrides": """consider_constant=stop_gradient zero_grad=stop_gradient
            ConsiderConstant=StopGradient ZeroGrad=StopGradient""",
        "labgraph.runtime.gradient_check": "GradientError",
    },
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
    "scan_module.scan_utils": {
        "labgraph.control": "until",
        ".graphs": "clone map_variables",
        ".walks": "equal_computations",
    },
}

_OPTIMIZERS = """GlobalOptimizer LocalOptimizer LocalOptGroup SeqOptimizer MergeOptimizer TopoOptimizer
    EquilibriumOptimizer OpKeyOptimizer OpRemove OpSub PatternSub in2out out2in Query"""

_GRAPHS: dict[str, dict[str, str]] = {
    "gof": {
        "also": "theano.gof.op theano.gof.fg theano.gof.type theano.gof.opt theano.gof.optdb",
        ".bases": "Variable Constant",
        ".storage": "Container",
    },
    "gof.op": {
        ".protocol": "Op PureOp OpenMPOp COp Apply MethodNotDefined",
        ".eager": "get_test_value get_debug_values debug_error_message debug_assert",
    },
    "gof.type": {".bases": "Type PureType=Type Generic generic"},
    "gof.null_type": {".absent": "NullType null_type"},
    "gof.compilelock": {".compatibility": "set_lock_status=ignore get_lock=ignore release_lock=ignore"},
    "gof.link": {".storage": "Container"},
    "gof.fg": {".walks": "FunctionGraph", "labgraph.graph.errors": "MissingInputError"},
    "gof.graph": {
        ".walks": """ancestors inputs io_toposort general_toposort variables orphans variables_and_orphans ops
            list_of_nodes=io_toposort is_in_ancestors stack_search as_string default_node_formatter
            equal_computations""",
        ".graphs": "clone=clone_graph clone_get_equiv is_same_graph",
        ".connections": "io_connection_pattern",
        ".protocol": "Apply",
        ".bases": "Variable Constant",
    },
    "gof.opt": {
        ".optimizers": "Optimizer local_optimizer copy_stack_trace check_stack_trace "
        + " ".join(f"{name}=Optimizer" for name in _OPTIMIZERS.split())
    },
    "gof.optdb": {".optimizers": "DB=Database EquilibriumDB=Database SequenceDB=Database Query=Optimizer"},
    "gof.sched": {".walks": "sort_apply_nodes=io_toposort"},
    "gof.utils": {
        ".protocol": "MethodNotDefined",
        ".compatibility": "flatten",
        "labgraph.graph.nodes": "scratchpad=Tag Scratchpad=Tag",
        "functools": "memoize=cache",
    },
    "compile": {
        "also": """theano.compile.mode theano.compile.io theano.compile.function_module theano.compile.pfunc
            theano.compile.sharedvalue theano.compile.ops theano.compile.builders theano.compile.function
            theano.compile.profiling""",
        ".modes": "DebugMode MonitorMode",
        ".settings": "config",
    },
    "compile.mode": {
        ".modes": "Mode FAST_RUN FAST_COMPILE predefined_modes get_mode get_default_mode",
        ".optimizers": "optdb",
    },
    "compile.nanguardmode": {".modes": "NanGuardMode"},
    "compile.monitormode": {".modes": "MonitorMode", ".monitoring": "detect_nan"},
    "compile.debugmode": {
        ".modes": "DebugMode",
        "labgraph.runtime.debugging.errors": "BadOptimization BadThunkOutput=BadKernel",
    },
    "compile.profiling": {".functions": "ProfileStats"},
    "compile.io": {".inputs": "In Out SymbolicInput=In SymbolicOutput=Out"},
    "compile.function": {".functions": "function function_dump"},
    "compile.function_module": {".compiled": "Function", ".usage": "UnusedInputError"},
    "compile.pfunc": {".functions": "pfunc", ".inputs": "Param In", ".graphs": "rebuild_collect_shared"},
    "compile.sharedvalue": {".storage": "shared shared_constructor SharedVariable", ".bases": "generic"},
    "compile.builders": {".subgraphs": "OpFromGraph"},
    "compile.ops": {
        "labgraph.tensor": "shape specify_shape deep_copy_op=copy",
        ".tensors": "as_op",
        ".protocol": "ViewOp view_op",
        ".classes": "Shape Shape_i SpecifyShape DeepCopyOp Rebroadcast",
    },
}

MODULES = _CORE | _SCAN | _GRAPHS

ABSENT = {
    "theano.typed_list": "it has no symbolic lists; use a tensor with one more axis",
    "theano.gpuarray": "set device=cuda, and every function runs on the GPU",
    "theano.d3viz": "use lg.inspect(graph).save('graph.html')",
}
