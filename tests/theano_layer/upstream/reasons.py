"""Why one of Theano 1.0.5's own tests may fail on labgraph."""

INTERNAL = "inspects Theano's own operations, optimiser or storage"
REMOVED = "expects an error that labgraph does not have"
STREAM = "pins NumPy's random stream"
NUMPY = "the test's own code fails on NumPy 2"
ABSENT = "needs gpuarray, sparse, complex or generic variables, symbolic slices or MonitorMode"
COMPILED = "inspects Theano's optimised graph, in every mode but FAST_COMPILE"
EARLY = "builds a loop that could not run, which labgraph refuses at once"
