"""The errors and warnings that graphs raise."""


class GraphError(Exception):
    """A mistake in a graph."""


class GraphWarning(UserWarning):
    """Something legal in a graph that is probably a mistake."""
