"""Turns a Python function into one that calls the tracer where an object cannot intercept it."""

from popgen._deferred import defer_modules

defer_modules(globals())
