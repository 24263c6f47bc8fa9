"""TorchScript, translated into Python that the tracer runs like any other."""
