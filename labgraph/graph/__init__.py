"""Types, nodes, source positions, traversal, the rewrite engine, diagnostics and text printing."""
