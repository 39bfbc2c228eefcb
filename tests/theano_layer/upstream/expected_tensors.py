"""What Theano 1.0.5's tests of operations on tensors give."""

from tests.theano_layer.upstream.reasons import (
    ABSENT,
    COMPILED,
    COSTLY,
    ERROR,
    IN_PLACE,
    INTERNAL,
    NUMPY,
    REMOVED,
    STREAM,
    TYPES,
)

# For each file, the number of passes with the compiler, and the failing tests under their reasons.
FILES = {
    "tensor/nnet/tests/test_nnet.py": (62, {
        INTERNAL: """test_logsoftmax_grad_true_div_elemwise test_softmax_grad_optimizations*
            test_softmax_optimizations* test_argmax_pushdown*""",
    }),
    "tensor/tests/test_subtensor.py": (81, {
        COMPILED: "test_grad_0d test_grad_1d test_grad_list",
        NUMPY: "test_boolean test_list_slice",
        ABSENT: "test_newaxis",
    }),
    "tensor/tests/test_inc_subtensor.py": (5, {}),
}  # fmt: skip

# These are long, and so run only with the compiler.
LONG_FILES = {
    "tensor/nnet/tests/test_abstract_conv.py": (35, {
        ERROR: "test_shape_check_conv?d_grad_wrt_inputs",
        COSTLY: "test_all output_shapes",
    }),
    "tensor/nnet/tests/test_blocksparse.py": (10, {}),
    "tensor/nnet/tests/test_bn.py": (8, {}),
    "tensor/nnet/tests/test_conv.py": (21, {
        ERROR: "test_invalid_filter_shape test_wrong_info",
        REMOVED: "test_subsample",
    }),
    "tensor/nnet/tests/test_conv3d2d.py": (1, {INTERNAL: "test_get_diagonal_subtensor_view"}),
    "tensor/nnet/tests/test_corr.py": (21, {}),
    "tensor/nnet/tests/test_neighbours.py": (13, {REMOVED: "test_grad_wrap_centered"}),
    "tensor/nnet/tests/test_sigm.py": (20, {
        INTERNAL: "test_perform_sigm_times_exp T_sigmoid_utils.*",
        TYPES: "*Tester.test_good",
    }),
    "tensor/signal/tests/test_conv.py": (3, {}),
    "tensor/signal/tests/test_pool.py": (23, {
        NUMPY: "test_DownsampleFactorMaxPaddingStride test_DownsampleFactorMaxStride",
        INTERNAL: "test_old_pool_interface",
    }),
    "tensor/tests/test_basic.py": (795, {
        ABSENT: """RoundHalfToEvenInplaceTester RoundHalfAwayFromZeroInplaceTester TriGammaInplaceTester
            ComplexFromPolarTester ConjInplaceTester SecondBroadcastTester SecondSameRankTester
            InvTester.test_bad_runtime InvInplaceTester.test_bad_runtime test_eye test_triangle.test_tri
            test_triangle.test_tril_triu test_identity CastTester.test_cast_from_complex_to_real_raises_error
            CastTester.test_cast_from_real_to_complex CastTester.test_good_between_real_types
            T_Clip.test_complex_value T_max_and_argmax.test2_float16 T_argmin_argmax.test2_float16
            test_comparison.* T_add.test_complex_all_ops T_exp.test_complex T_divimpl.test_impls
            T_mean.test_mean_f16 t_dot.test_broadcastable_patterns test_var test_default test_default_state
            T_as_tensor_variable.test_empty_dtype test_complex_mod.test_fail
            TestTensorInstanceMethods.test_conj TestTensorInstanceMethods.test_real_imag""",
        TYPES: """*Tester.test_good test_maximum_minimum_grad T_tensorfromscalar.test1
            T_scalarfromtensor.test0 test_float32 test_upcast test_autocast""",
        IN_PLACE: "*InplaceTester.test_good test_join_inplace test_xor",
        INTERNAL: """RoundHalfAwayFromZeroTester.test_good test_nan_inf_constant_signature
            T_max_and_argmax.test2 T_max_and_argmax.test_grad test_join_oneInput test_Op_dims test_1None_rval
            test_NNone_rval test_unbroadcast_addbroadcast test_mod test_divmod test_get_scalar_constant_value
            test_transpose TestInferShape.test_infer_shape""",
        REMOVED: "test_flatnonzero test_stack_new_interface T_ceil.test_complex test_unalign test_bool",
        ERROR: """test_infer_shape_join test_mixed_ndim_error test_align_* test_tile test_dimshuffle_duplicate
            test_assert test_bad_number_of_shape test_bad_shape""",
        NUMPY: "test_arithmetic_cast test_dtype_equality",
    }),
    "tensor/tests/test_extra_ops.py": (39, {
        ERROR: "test_searchsortedOp_on_no_1d_inp",
        REMOVED: "TestRepeatOp.test_infer_shape test_repeatOp",
        NUMPY: "test_Unique.test_basic_matrix",
        INTERNAL: "test_unravel_index",  # It counts on Theano's ignoring `order`.
    }),
    "tensor/tests/test_fft.py": (7, {}),
    "tensor/tests/test_keepdims.py": (2, {}),
    "tensor/tests/test_nlinalg.py": (37, {
        ABSENT: "test_qr_modes",
        ERROR: "test_wrong_coefficient_matrix test_wrong_rcond_dimension",
    }),
    "tensor/tests/test_slinalg.py": (13, {
        REMOVED: "test_cholesky_grad_indef",
        ABSENT: "test_solve_dtype",
        NUMPY: "TestKron.test_perform",
    }),
    "tensor/tests/test_sort.py": (17, {
        COSTLY: """test_topk_1d test_argtopk_1d test_argtopk_1d_collision test_argtopk_nd Test_TopK.test_grad
            test_combined_infer_shape""",
    }),
    "tensor/tests/test_var.py": (4, {}),
    "tensor/tests/test_xlogx.py": (4, {}),
    "tensor/tests/test_sharedvar.py": (10, {
        INTERNAL: "test_internal_type test_specify_shape",
        ERROR: "test_specify_shape_partial",
    }),
    "tensor/tests/test_shared_randomstreams.py": (8, {
        STREAM: """test_basics test_seed_fn test_?etitem test_uniform* test_normal* test_random_integers*
            test_choice test_poisson test_permutation test_multinomial* test_shuffle_row_elements
            test_default_shape test_*_arguments test_binomial_vector""",
        INTERNAL: "test_*_borrow test_get_value_internal_type test_multiple_rng_aliasing",
        TYPES: "test_default_dtype",
    }),
    "sandbox/tests/test_rng_mrg.py": (13, {
        STREAM: "test_consistency_*",
        INTERNAL: "test_get_substream_rstates test_multMatVect test_f16_nonzero",
        REMOVED: "test_bad_size test_undefined_grad",
        COSTLY: "test_overflow_cpu",
    }),
}  # fmt: skip
