"""Library routines written as values, so that a loop which calls a small one stays native on any device."""
