"""Autograd that the model uses itself, computed by our own gradient rules."""
