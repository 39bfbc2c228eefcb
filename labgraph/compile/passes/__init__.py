"""The optimising passes. Each takes the outputs' values and the target, and returns equal values."""
