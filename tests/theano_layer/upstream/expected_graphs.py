"""What Theano 1.0.5's tests of loops, gradients and functions give."""

from tests.theano_layer.upstream.reasons import ABSENT, COMPILED, EARLY, INTERNAL, NUMPY, REMOVED, STREAM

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
    "compile/tests/test_nanguardmode.py": (1, {}),
}  # fmt: skip
