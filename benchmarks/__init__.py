"""labgraph beside JAX, PyTorch and PyTensor. Run `python -m benchmarks --help`.

To profile or inspect one workload, take its function and arguments:

    from benchmarks.engines.labgraph import training_step
    function, arguments = training_step("lstm")            # or small=True, steps=512, guard=False, ...
"""
