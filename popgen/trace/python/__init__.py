"""Python code, rewritten to call the tracer where an object cannot intercept it."""
