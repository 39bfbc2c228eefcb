"""DebugMode: rewrites and kernels, checked against NumPy on a call's own arguments."""
