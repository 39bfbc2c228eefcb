"""Loops and conditionals, their derivatives, and the analysis of their conflicts."""
