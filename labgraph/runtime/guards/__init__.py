"""Guards: checks added to a graph, and the report of where a bad value was born."""
