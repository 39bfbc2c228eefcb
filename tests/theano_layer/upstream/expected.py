"""The files of Theano 1.0.5's tests that are run: how many pass in each, and why each other test fails."""

INTERNAL = "inspects Theano's own operations, optimiser or storage"
REMOVED = "expects an error that labgraph does not have"
STREAM = "pins NumPy's random stream"
NUMPY = "the test's own code fails on NumPy 2"
ABSENT = "needs gpuarray, sparse, complex or generic variables, symbolic slices or MonitorMode"
COMPILED = "inspects Theano's optimised graph, in every mode but FAST_COMPILE"
EARLY = "builds a loop that could not run, which labgraph refuses at once"

# For each file, the number of passes with the compiler, and the failing tests under their reasons.
FILES = {
    "scan_module/tests/test_scan.py": (98, {
        INTERNAL: """test_alloc_inputs1 test_borrow_bug_jeremiah test_connection_pattern
            test_connection_pattern2 test_dot_optimization test_foldl_memory_consumption
            test_foldr_memory_consumption test_grad_duplicate_outputs_connection_pattern
            test_grad_multiple_outs_some_uncomputable test_hash test_inner_storage_leak test_inplace1
            test_inplace2 test_inplace3 test_merge test_merge_3scans test_oinp_iinp_iout_oout_mappings
            test_pushout test_pushout_all test_pushout_dot test_reduce_memory_consumption
            test_remove_constants_and_unused_inputs_scan_non_seqs
            test_remove_constants_and_unused_inputs_scan_seqs test_remove_stuff test_scan_merge_nodes
            test_use_scan_direct_output test_use_scan_direct_output2 test_while1 test_while2 test_speed
            test_speed_rnn test_speed_batchrnn""",
        REMOVED: """test_crash_nonseq_grad test_grad_connectivity_matrix
            TestInconsistentBroadcast.test_raise_error TestMissingInputError.test_raise_error""",
        STREAM: "T_Scan.test_gibbs_chain test_simple_shared_random",
        NUMPY: "test_mintap_onestep",
        ABSENT: """test_monitor_mode T_Scan_Gpuarray.test_gibbs_chain test_gpu3_mixture_dtype_outputs
            test_gpu_memory_usage test_memory_reuse_gpudimshuffle test_one_sequence_one_output_weights_gpu1
            test_one_sequence_one_output_weights_gpu2""",
        EARLY: "test_alloc_inputs3",
        COMPILED: "test_grad_multiple_outs_taps test_opt_order test_subtensor_multiple_slices",
    }),
    "scan_module/tests/test_scan_checkpoints.py": (3, {}),
    "scan_module/tests/test_scan_opt.py": (6, {INTERNAL: "test_dot_sitsot_output"}),
    "tests/test_gradient.py": (40, {}),
    "tests/test_rop.py": (25, {REMOVED: "test_shape"}),
    "tests/test_ifelse.py": (11, {
        INTERNAL: "test_not_lazy_if_inplace",
        REMOVED: "test_dtype_mismatch",
        ABSENT: "test_lazy_if_on_generics test_sparse_tensor_error",
    }),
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
    "compile/tests/test_nanguardmode.py": (1, {}),
}  # fmt: skip
