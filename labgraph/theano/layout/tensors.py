"""Theano's modules for operations on tensors."""

from __future__ import annotations

_TYPES = " ".join(
    prefix + kind
    for prefix in "bwilfdcz"
    for kind in ("scalar", "vector", "matrix", "row", "col", *(f"tensor{rank}" for rank in range(3, 8)))
)
_CONVOLUTION_CLASSES = " ".join(
    f"AbstractConv{rank}{role}=AbstractConv{role}"
    for rank in ("", "2d", "3d")
    for role in ("", "_gradInputs", "_gradWeights")
)

_TENSORS: dict[str, dict[str, str]] = {
    "sparse": {".classes": "SparseType SparseVariable=SparseType"},
    "tensor": {
        "also": "theano.tensor.basic theano.tensor.subtensor theano.tensor.elemwise theano.tensor.sort",
        ".tensors": "bincount fill_diagonal fill_diagonal_offset unravel_index",
        ".variables": "NoneConst",
        ".storage": "_shared=shared",
        ".classes": "DiffOp",
        ".gradients": "grad Rop Lop jacobian hessian",
        ".differences": "verify_grad numeric_grad",
        "labgraph.autodiff": "consider_constant=stop_gradient",
    },
    "tensor.basic": {
        "labgraph.tensor": "*",
        ".tensors": """sum prod mean var std zeros_like ones_like concatenate reshape split tri shape_padleft
            shape_padright flatten round iround round_half_away_from_zero stack horizontal_stack
            vertical_stack second fill=second ceil_intdiv tri_gamma is_flat cov""",
        ".testing": "_allclose=allclose _get_atol_rtol=tolerances",
        ".variables": f"""{_TYPES} TensorType Tensor=TensorType TensorVariable tensor constant
            as_tensor_variable as_tensor=as_tensor_variable cast addbroadcast unbroadcast patternbroadcast
            get_scalar_constant_value extract_constant get_vector_length NotScalarConstantError all_dtypes
            float_dtypes continuous_dtypes int_dtypes uint_dtypes integer_dtypes discrete_dtypes
            complex_dtypes""",
        ".classes": "DimShuffle Elemwise Join Dot Alloc Reshape SpecifyShape ExtractDiag AllocDiag",
        ".protocol": "Op Apply",
        ".settings": "config",
        ".bases": "Variable Constant TensorConstant=Constant",
        "labgraph.graph.operators": "_tensor_py_operators=Operators",
        "labgraph.tensor.arithmetic": """smallest=minimum largest=maximum round_half_to_even=rint
            div_proxy=divide mod_check=remainder real=positive conj=positive""",
        "labgraph.tensor.inputs": """stacklists=as_variable tensor_from_scalar=as_variable
            scalar_from_tensor=as_variable""",
        "builtins": "AsTensorError=TypeError ShapeError=NotImplementedError",
    },
    "tensor.type": {".variables": "TensorType"},
    "tensor.type_other": {".variables": "NoneConst"},
    "tensor.var": {".variables": "TensorVariable", ".bases": "TensorConstant=Constant"},
    "tensor.sharedvar": {
        ".storage": """tensor_constructor scalar_constructor=tensor_constructor SharedVariable
            TensorSharedVariable=SharedVariable ScalarSharedVariable=SharedVariable""",
    },
    "tensor.elemwise": {".classes": "DimShuffle Elemwise", "labgraph.tensor.reductions": "CAReduce=Reduce"},
    "tensor.subtensor": {
        ".tensors": """set_subtensor inc_subtensor advanced_subtensor advanced_inc_subtensor
            advanced_set_subtensor advanced_subtensor1=advanced_subtensor
            advanced_inc_subtensor1=advanced_inc_subtensor advanced_set_subtensor1=advanced_set_subtensor
            get_canonical_form_slice""",
        ".classes": """Subtensor AdvancedSubtensor AdvancedSubtensor1=AdvancedSubtensor
            AdvancedBooleanSubtensor=AdvancedSubtensor AdvancedIncSubtensor
            AdvancedIncSubtensor1=AdvancedIncSubtensor AdvancedBooleanIncSubtensor=AdvancedIncSubtensor""",
        "labgraph.tensor": "take",
        "labgraph.tensor.slicing": "IncSubtensor=SetSlice",
        "builtins": "AdvancedIndexingError=IndexError",
    },
    "tensor.opt": {
        "also": "theano.gof.opt",
        ".optimizers": """register_canonicalize=register register_stabilize=register
            register_specialize=register register_uncanonicalize=register register_useless=register
            register_specialize_device=register""",
        ".text": "Assert assert_op assert_=assert_op",
        ".classes": "Shape_i MakeVector",
    },
    "tensor.sort": {".tensors": "sort argsort topk argtopk topk_and_argtopk"},
    "tensor.xlogx": {".tensors": "xlogx", "labgraph.tensor": "xlogy0=xlogy"},
    "tensor.extra_ops": {
        ".tensors": """bincount searchsorted to_one_hot fill_diagonal fill_diagonal_offset
            unravel_index""",
        ".classes": """Unique SearchsortedOp CumOp DiffOp RepeatOp Bartlett CpuContiguous FillDiagonal
            FillDiagonalOffset=FillDiagonal""",
        "labgraph.tensor": """cumsum cumprod diff squeeze compress repeat bartlett ravel_multi_index
            cpu_contiguous=copy""",
    },
    "tensor.nlinalg": {
        ".matrices": "matrix_dot norm",
        ".classes": "MatrixInverse MatrixPinv Det Eigh SVD lstsq TensorInv TensorSolve ExtractDiag AllocDiag",
        "labgraph.tensor.linalg": """matrix_inverse=inv pinv det eig eigh qr svd matrix_power trace tensorinv
            tensorsolve""",
        "labgraph.tensor": "diag extract_diag=diagonal alloc_diag=diag",
    },
    "tensor.slinalg": {
        ".matrices": """cholesky eigvalsh Solve solve solve_symmetric=solve solve_lower_triangular
            solve_upper_triangular""",
        ".classes": "Cholesky Expm",
        "labgraph.tensor.linalg": "kron expm",
    },
    "tensor.shared_randomstreams": {".streams": "RandomStreams", ".storage": "RandomStateSharedVariable"},
    "tensor.raw_random": {".streams": "RandomStreamsBase=RandomStreams"},
    "tensor.signal": {},
    "tensor.signal.conv": {".convolutions": "conv2d=signal_conv2d"},
    "tensor.signal.pool": {".pools": "pool_2d pool_3d Pool max_pool_2d_same_size max_pool_2d=pool_2d"},
    "tensor.signal.downsample": {"also": "theano.tensor.signal.pool"},
}

_NETWORKS: dict[str, dict[str, str]] = {
    "tensor.nnet": {
        "also": "theano.tensor.nnet.nnet theano.tensor.nnet.sigm",
        ".convolutions": """conv2d conv3d=convolve conv2d_transpose abstract_conv2d=convolve
            conv2d_grad_wrt_inputs=grad_wrt_inputs separable_conv2d=separable_conv""",
        ".networks": "batch_normalization",
    },
    "tensor.nnet.nnet": {
        "labgraph.tensor.nnet": """relu elu selu softsign binary_crossentropy confusion_matrix sigmoid
            softplus softmax_graph=softmax""",
        ".networks": """softmax softmax_op=softmax logsoftmax logsoftmax_op=logsoftmax softmax_with_bias
            softmax_grad categorical_crossentropy crossentropy_categorical_1hot=categorical_crossentropy
            sigmoid_binary_crossentropy h_softmax crossentropy_softmax_1hot
            crossentropy_softmax_1hot_with_bias crossentropy_softmax_1hot_with_bias_dx
            crossentropy_softmax_argmax_1hot_with_bias crossentropy_softmax_max_and_argmax_1hot
            crossentropy_softmax_max_and_argmax_1hot_with_bias prepend_scalar_to_each_row
            prepend_0_to_each_row prepend_1_to_each_row Prepend_scalar_constant_to_each_row""",
        ".classes": """Softmax LogSoftmax SoftmaxWithBias SoftmaxGrad CrossentropyCategorical1Hot
            CrossentropySoftmaxArgmax1HotWithBias CrossentropySoftmax1HotWithBiasDx
            Prepend_scalar_to_each_row""",
    },
    "tensor.nnet.sigm": {"labgraph.tensor.nnet": "sigmoid softplus hard_sigmoid ultra_fast_sigmoid=sigmoid"},
    "tensor.nnet.bn": {
        ".networks": "batch_normalization batch_normalization_train batch_normalization_test",
        ".classes": "AbstractBatchNormTrain AbstractBatchNormInference AbstractBatchNormTrainGrad",
    },
    "tensor.nnet.conv": {".convolutions": "conv2d", ".compatibility": "imported_scipy_signal"},
    "tensor.nnet.conv3d2d": {".convolutions": "conv3d=time_major_conv3d"},
    "tensor.nnet.neighbours": {".pools": "images2neibs neibs2images", ".classes": "Images2Neibs"},
    "tensor.nnet.abstract_conv": {
        ".convolutions": f"""{_CONVOLUTION_CLASSES} conv2d=convolve conv3d=convolve causal_conv1d
            conv2d_grad_wrt_inputs=grad_wrt_inputs conv3d_grad_wrt_inputs=grad_wrt_inputs
            conv2d_grad_wrt_weights=grad_wrt_weights conv3d_grad_wrt_weights=grad_wrt_weights
            separable_conv2d=separable_conv separable_conv3d=separable_conv get_conv_output_shape
            get_conv_shape_1axis bilinear_upsampling bilinear_kernel_1D bilinear_kernel_2D""",
    },
}

_SANDBOX: dict[str, dict[str, str]] = {
    "tests": {},
    "tests.unittest_tools": {
        ".testing": "fetch_seed seed_rng verify_grad assert_allclose WrongValue InferShapeTester",
        "unittest": "SkipTest",
    },
    "sandbox": {},
    "sandbox.rng_mrg": {".streams": "MRG_RandomStreams"},
    "sandbox.softsign": {"labgraph.tensor.nnet": "softsign"},
    "sandbox.neighbours": {"also": "theano.tensor.nnet.neighbours"},
    "sandbox.linalg": {"also": "theano.tensor.nlinalg theano.tensor.slinalg"},
    "sandbox.linalg.ops": {"also": "theano.sandbox.linalg"},
    "sandbox.cuda": {
        "also": "theano.sandbox.cuda.basic_ops",
        ".gpu": "cuda_available cuda_enabled use CudaNdarrayType dnn_available",
        ".variables": """fscalar fvector fmatrix frow fcol ftensor3 ftensor4 scalar=fscalar vector=fvector
            matrix=fmatrix row=frow col=fcol tensor3=ftensor3 tensor4=ftensor4""",
        ".storage": "shared_constructor=shared float32_shared_constructor=shared",
    },
    "sandbox.cuda.basic_ops": {
        "labgraph.tensor": """gpu_contiguous=as_variable gpu_from_host=as_variable host_from_gpu=as_variable
            as_cuda_ndarray_variable=as_variable""",
    },
    "sandbox.cuda.dnn": {".gpu": "dnn_available"},
}

MODULES = _TENSORS | _NETWORKS | _SANDBOX

ABSENT = {
    "theano.sparse": "it has no sparse tensors; index a dense one, or use inc_subtensor",
    "theano.sandbox.cuda": "set device=gpu, and use the ordinary operations, which then run on the GPU",
    "theano.tensor.fft": "it has no complex numbers; wrap np.fft with lg.as_op",
    "theano.tensor.inplace": "the compiler reuses memory itself, so use the ordinary operations",
}
