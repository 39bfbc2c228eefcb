"""What Theano 1.0.5's tests of operations on tensors give."""

from tests.theano_layer.upstream.reasons import ABSENT, COMPILED, INTERNAL, NUMPY, REMOVED

# For each file, the number of passes with the compiler, and the failing tests under their reasons.
FILES = {
    "tensor/nnet/tests/test_nnet.py": (49, {
        INTERNAL: """T_SoftmaxWithBias.test_broadcast test_softmax_with_bias_trace
            test_local_softmax_grad_optimization_and_big_input test_local_softmax_optimization
            test_logsoftmax_grad_true_div_elemwise T_CrossentropyCategorical1HotGrad.test_infer_shape
            test_crossentropy_softmax_1hot_with_bias_dxcale_cost
            test_get_rid_of_advanced_indexing_version_of_xent test_optimize_xent_vector
            test_optimize_xent_vector2 test_optimize_xent_vector3 test_optimize_xent_vector4
            test_softmax_grad_optimizations test_softmax_grad_optimizations_vector test_softmax_optimizations
            test_softmax_optimizations_vector test_softmax_optimizations_w_bias
            test_softmax_optimizations_w_bias2 test_softmax_optimizations_w_bias_vector test_xent_thing_int32
            test_argmax_pushdown test_argmax_pushdown_bias Test_softmax_opt.test_basic
            Test_softmax_opt.test_basic_keepdims test_stabilize_log_softmax""",
        REMOVED: """T_CrossentropySoftmax1HotWithBiasDx.test_neg_idx
            T_CrossentropySoftmaxArgmax1HotWithBias.test_neg_idx""",
    }),
    "tensor/tests/test_subtensor.py": (80, {
        COMPILED: "test_grad_0d test_grad_1d test_grad_list",
        INTERNAL: "test_ellipsis",
        REMOVED: "test_assigning_matrix_to_vector_selection",
        NUMPY: "test_boolean test_list_slice",
        ABSENT: "test_newaxis test_adv_sub_slice",
    }),
    "tensor/tests/test_inc_subtensor.py": (4, {REMOVED: "test_wrong_dims"}),
}  # fmt: skip
