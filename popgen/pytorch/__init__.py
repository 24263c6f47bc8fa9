"""PyTorch's private API, behind names of ours. No other package names it."""

from popgen._deferred import defer_modules

defer_modules(globals())
