"""Runs a PyTorch model on tensors without data, and lowers each aten call as it arrives."""

from popgen._deferred import defer_modules

defer_modules(globals())
