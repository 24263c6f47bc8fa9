"""Turns a Python function into one that calls the tracer where an object cannot intercept it."""
