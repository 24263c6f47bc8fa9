"""Autograd that the model uses itself, computed by our own gradient rules."""

from popgen._deferred import defer_modules

defer_modules(globals())
