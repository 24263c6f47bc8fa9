"""TorchScript, translated into Python that the tracer runs like any other."""

from popgen._deferred import defer_modules

defer_modules(globals())
