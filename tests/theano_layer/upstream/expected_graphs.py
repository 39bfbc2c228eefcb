"""What Theano 1.0.5's tests of loops, gradients, functions and graphs give."""

from tests.theano_layer.upstream.reasons import (
    ABSENT,
    COMPILED,
    EARLY,
    IN_PLACE,
    INTERNAL,
    NUMPY,
    REMOVED,
    STREAM,
    TEXT,
)

# For each file, the number of passes with the compiler, and the failing tests under their reasons.
FILES = {
    "scan_module/tests/test_scan.py": (106, {
        ABSENT: "T_Scan_Gpuarray.*",
        COMPILED: "test_grad_multiple_outs_taps test_opt_order test_subtensor_multiple_slices",
        EARLY: "test_alloc_inputs3",
        INTERNAL: """test_borrow_bug_jeremiah test_connection_pattern test_connection_pattern2
            test_foldl_memory_consumption test_foldr_memory_consumption
            test_grad_duplicate_outputs_connection_pattern test_grad_multiple_outs_some_uncomputable
            test_oinp_iinp_iout_oout_mappings test_reduce_memory_consumption
            test_remove_constants_and_unused_inputs_scan_non_seqs
            test_remove_constants_and_unused_inputs_scan_seqs test_scan_merge_nodes""",
        NUMPY: "test_mintap_onestep",
        REMOVED: """test_crash_nonseq_grad TestInconsistentBroadcast.test_raise_error
            TestMissingInputError.test_raise_error""",
        STREAM: "T_Scan.test_gibbs_chain test_simple_shared_random",
    }),
    "scan_module/tests/test_scan_checkpoints.py": (3, {}),
    "scan_module/tests/test_scan_opt.py": (6, {}),
    "scan_module/tests/test_scan_utils.py": (2, {
        ABSENT: "test_equal_compuations test_leaf test_opfromgraph",
        REMOVED: "test_scan_with_shared_update test_scan_with_shared_update2",
    }),
    "tests/test_gradient.py": (40, {}),
    "tests/test_rop.py": (25, {
        REMOVED: "test_shape",
    }),
    "tests/test_2nd_order_grads.py": (5, {}),
    "tests/test_ifelse.py": (13, {
        REMOVED: "test_dtype_mismatch",
    }),
    "compile/tests/test_function.py": (8, {
        IN_PLACE: "test_in_mutable",
        REMOVED: "test_in_allow_downcast_floatX test_in_allow_downcast_vector_floatX",
    }),
    "compile/tests/test_function_module.py": (32, {
        ABSENT: "test_sync_update",
        INTERNAL: "test_check_for_aliased_inputs test_copy_share_memory test_free",
        IN_PLACE: "test_borrow_output test_constant_output",
        REMOVED: "test_naming_rule1 test_naming_rule2 test_naming_rule3 test_deepcopy_trust_input",
    }),
    "compile/tests/test_pfunc.py": (30, {
        ABSENT: "test_sparse_input_aliasing_affecting_inplace_operations",
        COMPILED: "test_no_aliasing_2b",
        IN_PLACE: "test_param_mutable test_shared_mutable test_no_aliasing_2",
        REMOVED: """test_allow_downcast_floatX test_allow_input_downcast_int test_param_allow_downcast_floatX
            test_param_allow_downcast_vector_floatX test_update_err_broadcast""",
    }),
    "compile/tests/test_shared.py": (5, {
        REMOVED: "test_scalar_floatX test_scalar_strict test_tensor_floatX test_tensor_strict",
    }),
    "compile/tests/test_builders.py": (15, {}),
    "compile/tests/test_ops.py": (4, {}),
    "compile/tests/test_misc.py": (1, {}),
    "compile/tests/test_nanguardmode.py": (1, {}),
    "compile/tests/test_monitormode.py": (2, {}),
    "compile/tests/test_modes.py": (1, {
        INTERNAL: "test1",
    }),
    "compile/tests/test_profiling.py": (1, {
        TEXT: "test_profiling",
    }),
    "gof/tests/test_graph.py": (19, {
        INTERNAL: """test_eval test_auto_name test_clone TestAutoName.test_constant test_randomvariable
            test_sparsevariable test_tensorvariable""",
    }),
    "gof/tests/test_op.py": (14, {
        ABSENT: "test_op_struct test_no_perform",
    }),
    "gof/tests/test_compute_test_value.py": (12, {
        ABSENT: "test_no_perform",
        REMOVED: "test_incorrect_type",
        TEXT: "test_scan_err2",
    }),
    "tests/test_printing.py": (4, {
        ABSENT: "test_pydotprint_cond_highlight",
        TEXT: """test_min_informative_str test_debugprint test_scan_debugprint1 test_scan_debugprint2
            test_scan_debugprint3 test_scan_debugprint4 test_scan_debugprint5 test_subtensor""",
    }),
    "tests/test_updates.py": (3, {}),
    "tests/test_dictionary_output.py": (7, {
        REMOVED: "test_key_string_requirement",
    }),
    "tests/test_pickle_unpickle_theano_fn.py": (2, {}),
    "tests/test_breakpoint.py": (3, {
        INTERNAL: "test_connection_pattern",
    }),
    "misc/tests/test_pkl_utils.py": (3, {}),
}  # fmt: skip
