"""Python's operators and NumPy's methods on variables."""


class Operators:
    """The methods of a variable, which forward to `labgraph.tensor`."""
