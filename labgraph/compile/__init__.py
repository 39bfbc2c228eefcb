"""From a graph to the loop program that every device renders. `docs/architecture.md` is the map."""
