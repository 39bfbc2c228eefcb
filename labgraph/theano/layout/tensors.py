"""Theano's modules for operations on tensors."""

from __future__ import annotations

_TYPES = " ".join(
    prefix + kind
    for prefix in "bwilfdcz"
    for kind in ("scalar", "vector", "matrix", "row", "col", *(f"tensor{rank}" for rank in range(3, 8)))
)
_ELEMENTWISE = """add sub mul true_div int_div mod pow neg abs_ sgn inv sqr sqrt maximum minimum ceil floor
    trunc exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan arctan2 sinh cosh tanh arcsinh
    arccosh arctanh deg2rad rad2deg lt gt le ge eq neq and_ or_ xor invert"""
_SPECIAL = "erf erfc erfcx erfinv erfcinv gamma gammaln psi chi2sf gammainc gammaincc j0 j1 jv i0 i1 iv"
_CONVOLUTION_CLASSES = " ".join(
    f"AbstractConv{rank}{role}=AbstractConv{role}"
    for rank in ("", "2d", "3d")
    for role in ("", "_gradInputs", "_gradWeights")
)

_TENSORS: dict[str, dict[str, str]] = {
    "tensor": {
        "also": "theano.tensor.basic theano.tensor.subtensor theano.tensor.type_other theano.tensor.sort",
        ".tensors": "bincount fill_diagonal fill_diagonal_offset unravel_index",
        ".storage": "_shared=shared",
        ".classes": "DiffOp CAReduce",
        ".gradients": "grad Rop Lop jacobian hessian",
        ".differences": "verify_grad numeric_grad",
        "labgraph.autodiff": "consider_constant=stop_gradient",
    },
    "tensor.basic": {
        "labgraph.tensor": "*",
        ".elementwise": f"{_ELEMENTWISE} {_SPECIAL} switch",
        ".tensors": """sum prod mean var std zeros_like ones_like concatenate join reshape split tri tril triu
            shape_padleft shape_padright shape_padaxis swapaxes flatten round iround round_half_away_from_zero
            stack horizontal_stack vertical_stack second fill=second ceil_intdiv tri_gamma gammau gammal
            is_flat cov clip choose diag diagonal power outer batched_tensordot ptp nonzero max_and_argmax
            permute_row_elements makeKeepDims imag=zeros_like""",
        ".variables": f"""{_TYPES} TensorType Tensor=TensorType TensorVariable tensor constant
            as_tensor_variable as_tensor=as_tensor_variable cast addbroadcast unbroadcast patternbroadcast
            get_scalar_constant_value extract_constant get_vector_length NotScalarConstantError all_dtypes
            float_dtypes continuous_dtypes int_dtypes uint_dtypes integer_dtypes discrete_dtypes
            complex_dtypes EmptyConstantError=NotScalarConstantError _allclose=allclose
            _get_atol_rtol=tolerances""",
        ".classes": """DimShuffle Elemwise Join Split Dot Alloc AllocEmpty Reshape Flatten Tile ARange Eye Tri
            SpecifyShape ExtractDiag AllocDiag Nonzero Choose PermuteRowElements Mean MaxAndArgmax Argmax
            TensorFromScalar ScalarFromTensor Shape Rebroadcast""",
        ".protocol": "Op Apply",
        "theano": "scal=scalar",
        ".settings": "config",
        ".bases": "Variable Constant TensorConstant=Constant",
        "labgraph.graph.operators": "_tensor_py_operators=Operators",
        "labgraph.tensor.arithmetic": """smallest=minimum largest=maximum round_half_to_even=rint
            div_proxy=divide mod_check=remainder real=positive conj=positive tensor_copy=positive""",
        "labgraph.tensor.logic": "isnan_=isnan isinf_=isinf",
        "labgraph.tensor.inputs": """stacklists=as_variable tensor_from_scalar=as_variable
            scalar_from_tensor=as_variable""",
        "builtins": "AsTensorError=TypeError ShapeError=NotImplementedError",
    },
    "tensor.type": {".variables": "TensorType values_eq_approx"},
    "tensor.type_other": {".variables": "NoneConst", ".indexing": "make_slice SliceType slicetype"},
    "tensor.var": {".variables": "TensorVariable", ".bases": "TensorConstant=Constant"},
    "tensor.sharedvar": {
        ".storage": """tensor_constructor scalar_constructor=tensor_constructor SharedVariable
            TensorSharedVariable=SharedVariable ScalarSharedVariable=SharedVariable""",
    },
    "tensor.elemwise": {".classes": "DimShuffle Elemwise CAReduce Sum Prod All Any=Any_"},
    "tensor.inplace": {
        ".elementwise": " ".join(f"{name}_inplace={name}" for name in f"{_ELEMENTWISE} {_SPECIAL}".split())
    },
    "tensor.subtensor": {
        ".indexing": """set_subtensor inc_subtensor advanced_subtensor advanced_inc_subtensor
            advanced_set_subtensor advanced_subtensor1=advanced_subtensor
            advanced_inc_subtensor1=advanced_inc_subtensor advanced_set_subtensor1=advanced_set_subtensor
            get_canonical_form_slice""",
        ".classes": """Subtensor AdvancedSubtensor AdvancedSubtensor1=AdvancedSubtensor
            AdvancedBooleanSubtensor=AdvancedSubtensor AdvancedIncSubtensor
            AdvancedIncSubtensor1=AdvancedIncSubtensor AdvancedBooleanIncSubtensor=AdvancedIncSubtensor""",
        ".tensors": "take",
        "labgraph.tensor.slicing": "IncSubtensor=SetSlice",
        "builtins": "AdvancedIndexingError=IndexError AdvancedBooleanIndexingError=IndexError",
    },
    "tensor.opt": {
        "also": "theano.gof.opt",
        ".optimizers": """register_canonicalize=register register_stabilize=register
            register_specialize=register register_uncanonicalize=register register_useless=register
            register_specialize_device=register""",
        ".text": "Assert assert_op assert_=assert_op",
        ".classes": "Shape_i MakeVector make_vector",
    },
    "tensor.sort": {
        ".tensors": "sort argsort topk argtopk topk_and_argtopk",
        ".classes": "SortOp ArgSortOp TopKOp",
    },
    "tensor.xlogx": {".tensors": "xlogx", "labgraph.tensor": "xlogy0=xlogy"},
    "tensor.extra_ops": {
        ".tensors": """bincount searchsorted to_one_hot fill_diagonal fill_diagonal_offset
            unravel_index""",
        ".classes": """Unique SearchsortedOp CumOp DiffOp RepeatOp Bartlett CpuContiguous FillDiagonal
            FillDiagonalOffset CumsumOp CumprodOp UnravelIndex RavelMultiIndex""",
        "labgraph.tensor": """cumsum cumprod diff squeeze compress repeat bartlett ravel_multi_index
            cpu_contiguous=copy""",
    },
    "tensor.nlinalg": {
        ".matrices": "matrix_dot norm alloc_diag",
        ".classes": """MatrixInverse MatrixPinv Det Eig Eigh SVD QRFull QRIncomplete lstsq TensorInv
            TensorSolve ExtractDiag AllocDiag matrix_inverse pinv det eig""",
        "labgraph.tensor.linalg": "eigh qr svd matrix_power trace tensorinv tensorsolve",
        "labgraph.tensor": "diag extract_diag=diagonal",
    },
    "tensor.slinalg": {
        ".matrices": "cholesky eigvalsh",
        ".classes": """Cholesky Eigvalsh Expm Solve solve solve_symmetric solve_lower_triangular
            solve_upper_triangular""",
        "labgraph.tensor.linalg": "kron expm",
    },
    "tensor.blas": {
        ".matrices": "gemm gemm_no_inplace=gemm gemv=gemm gemv_no_inplace=gemm ger",
        ".classes": "BatchedDot",
        "labgraph.tensor": "batched_dot",
    },
    "tensor.fft": {".matrices": "rfft irfft"},
    "tensor.shared_randomstreams": {
        ".streams": "RandomStreams",
        ".random_states": "randomstate_constructor",
        ".storage": "RandomStateSharedVariable",
    },
    "tensor.raw_random": {
        ".streams": """RandomStreamsBase=RandomStreams uniform normal binomial random_integers choice poisson
            permutation multinomial"""
    },
    "tensor.signal": {},
    "tensor.signal.conv": {".convolutions": "conv2d=signal_conv2d"},
    "tensor.signal.pool": {
        ".pools": """pool_2d pool_3d max_pool_2d=pool_2d max_pool_2d_same_size Pool MaxPoolGrad
            AveragePoolGrad MaxPoolRop DownsampleFactorMax DownsampleFactorMaxGradGrad"""
    },
    "tensor.signal.downsample": {"also": "theano.tensor.signal.pool"},
}

_NETWORKS: dict[str, dict[str, str]] = {
    "tensor.nnet": {
        "also": "theano.tensor.nnet.nnet theano.tensor.nnet.sigm",
        ".convolutions": """conv2d conv3d=convolve conv2d_transpose abstract_conv2d=convolve
            conv2d_grad_wrt_inputs=grad_wrt_inputs separable_conv2d=separable_conv ConvOp""",
        ".normalization": "batch_normalization",
    },
    "tensor.nnet.nnet": {
        "labgraph.tensor.nnet": "elu selu binary_crossentropy softmax_graph=softmax",
        ".elementwise": "sigmoid softplus softsign",
        ".networks": """relu softmax logsoftmax softmax_with_bias softmax_grad confusion_matrix
            categorical_crossentropy crossentropy_categorical_1hot=categorical_crossentropy
            crossentropy_categorical_1hot_grad sigmoid_binary_crossentropy h_softmax crossentropy_softmax_1hot
            crossentropy_softmax_1hot_with_bias crossentropy_softmax_1hot_with_bias_dx
            crossentropy_softmax_argmax_1hot_with_bias crossentropy_softmax_max_and_argmax_1hot
            crossentropy_softmax_max_and_argmax_1hot_with_bias prepend_scalar_to_each_row""",
        ".classes": """Softmax LogSoftmax SoftmaxWithBias SoftmaxGrad CrossentropyCategorical1Hot
            CrossentropyCategorical1HotGrad CrossentropySoftmaxArgmax1HotWithBias
            CrossentropySoftmax1HotWithBiasDx Prepend_scalar_to_each_row Prepend_scalar_constant_to_each_row
            softmax_op logsoftmax_op prepend_0_to_each_row prepend_1_to_each_row""",
    },
    "tensor.nnet.sigm": {
        "labgraph.tensor.nnet": "hard_sigmoid",
        ".elementwise": """sigmoid softplus ultra_fast_sigmoid=sigmoid sigmoid_inplace=sigmoid
            scalar_sigmoid=sigmoid scalar_softplus=softplus""",
        ".scalars": "ScalarSigmoid=Sigmoid ScalarSoftplus=Softplus",
    },
    "tensor.nnet.blocksparse": {
        ".networks": "sparse_block_dot sparse_block_gemv sparse_block_outer",
        ".classes": "SparseBlockGemv SparseBlockOuter",
    },
    "tensor.nnet.corr": {".convolutions": "CorrMM CorrMM_gradInputs CorrMM_gradWeights"},
    "tensor.nnet.corr3d": {
        ".convolutions": """Corr3dMM=CorrMM Corr3dMM_gradInputs=CorrMM_gradInputs
            Corr3dMM_gradWeights=CorrMM_gradWeights"""
    },
    "tensor.nnet.bn": {
        ".normalization": "batch_normalization batch_normalization_train batch_normalization_test",
        ".classes": "AbstractBatchNormTrain AbstractBatchNormInference AbstractBatchNormTrainGrad",
    },
    "tensor.nnet.conv": {
        ".convolutions": "conv2d=checked_conv2d ConvOp",
        ".compatibility": "imported_scipy_signal",
    },
    "tensor.nnet.conv3d2d": {".convolutions": "conv3d=time_major_conv3d"},
    "tensor.nnet.neighbours": {".neighbours": "images2neibs neibs2images", ".classes": "Images2Neibs"},
    "tensor.nnet.abstract_conv": {
        ".convolutions": f"""{_CONVOLUTION_CLASSES} conv2d=convolve conv3d=convolve causal_conv1d
            conv2d_grad_wrt_inputs=grad_wrt_inputs conv3d_grad_wrt_inputs=grad_wrt_inputs
            conv2d_grad_wrt_weights=grad_wrt_weights conv3d_grad_wrt_weights=grad_wrt_weights
            separable_conv2d=separable_conv separable_conv3d=separable_conv BaseAbstractConv""",
        ".convolution_shapes": """get_conv_output_shape get_conv_shape_1axis get_conv_gradinputs_shape
            get_conv_gradinputs_shape_1axis get_conv_gradweights_shape get_conv_gradweights_shape_1axis
            check_conv_gradinputs_shape assert_conv_shape assert_shape""",
        ".upsampling": "bilinear_upsampling bilinear_kernel_1D bilinear_kernel_2D",
        ".compatibility": "imported_scipy_signal",
    },
}

_SANDBOX: dict[str, dict[str, str]] = {
    "tests": {},
    "tests.unittest_tools": {
        ".testing": "fetch_seed seed_rng verify_grad assert_allclose WrongValue InferShapeTester",
        "unittest": "SkipTest",
    },
    "sandbox": {},
    "sandbox.rng_mrg": {".streams": "MRG_RandomStreams guess_n_streams"},
    "sandbox.softsign": {".elementwise": "softsign"},
    "sandbox.neighbours": {"also": "theano.tensor.nnet.neighbours"},
    "sandbox.linalg": {"also": "theano.tensor.nlinalg theano.tensor.slinalg", "labgraph.tensor": "psd=copy"},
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

_SCALARS: dict[str, dict[str, str]] = {
    "scalar": {"also": "theano.scalar.basic theano.scalar.basic_scipy"},
    "scalar.basic": {
        "labgraph.tensor": "as_scalar=as_variable",
        ".elementwise": f"{_ELEMENTWISE} switch clip isnan isinf identity=copy",
        ".tensors": "second",
        ".variables": "upcast constant cast ScalarVariable=TensorVariable",
        ".scalars": """float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64 Scalar
            get_scalar_type=Scalar ScalarOp UnaryScalarOp=ScalarOp BinaryScalarOp=ScalarOp int_types
            uint_types float_types complex_types integer_types discrete_types all_types
            continuous_types=float_types upcast_out upcast_out_no_complex=upcast_out same_out=upcast_out
            same_out_nocomplex=upcast_out same_out_float_only=upcast_out upgrade_to_float
            upgrade_to_float_no_complex=upgrade_to_float float_out upgrade_to_float64=float_out int_out Add
            Sub Mul TrueDiv IntDiv Mod Pow Neg Abs Sgn Inv Sqr Sqrt Maximum Minimum Ceil Floor Exp Expm1 Log
            Log1p Sin Cos Tan Tanh LT GT LE GE EQ NEQ AND OR XOR Switch Clip Identity""",
    },
    "scalar.basic_scipy": {
        ".elementwise": _SPECIAL,
        ".scalars": "Erf Erfc Erfinv Gamma GammaLn Psi I0 I1",
    },
}

_SPARSE: dict[str, dict[str, str]] = {
    "sparse": {
        "also": "theano.sparse.basic theano.sparse.sharedvar",
        ".sparse": "enable_sparse sparse_formats",
    },
    "sparse.basic": {
        ".sparse": """SparseType SparseVariable as_sparse_variable as_sparse=as_sparse_variable
            constant=as_sparse_variable as_sparse_or_tensor_variable matrix csr_matrix csc_matrix csr_fmatrix
            csr_dmatrix csc_fmatrix csc_dmatrix csr_from_dense csc_from_dense dense_from_sparse CSR CSC
            csm_properties csm_data csm_indices csm_indptr csm_shape cast transpose neg add sub mul
            mul_s_v=mul col_scale=mul row_scale sp_sum sp_ones_like dot structured_dot=dot hstack vstack
            structured_add structured_add_s_v=structured_add structured_pow structured_sigmoid structured_exp
            structured_log structured_minimum structured_maximum sin tan arcsin arctan sinh tanh sqr sqrt
            log1p expm1 sgn ceil floor rint trunc _is_sparse=is_sparse _is_sparse_variable=is_sparse CSM
            SparseFromDense sp_zeros_like diag square_diagonal ensure_sorted_indices=as_sparse_variable""",
        ".variables": """all_dtypes float_dtypes continuous_dtypes integer_dtypes discrete_dtypes
            complex_dtypes""",
    },
    "sparse.type": {".sparse": "SparseType"},
    "sparse.sharedvar": {
        ".sparse": """SparseTensorSharedVariable shared=SparseTensorSharedVariable
            sparse_constructor=SparseTensorSharedVariable"""
    },
}

MODULES = _TENSORS | _NETWORKS | _SCALARS | _SPARSE | _SANDBOX

ABSENT = {
    "theano.sparse": "it has only the common sparse operations; csm_properties gives a matrix's dense parts",
    "theano.sandbox.cuda": "set device=gpu, and use the ordinary operations, which then run on the GPU",
}
