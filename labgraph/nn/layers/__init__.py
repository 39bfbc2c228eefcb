"""The layers. Each is a few public operations and the weights that they read."""
