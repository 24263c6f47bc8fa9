"""The route from a call of PyTorch's to a lowering."""

from popgen._deferred import defer_modules

defer_modules(globals())
