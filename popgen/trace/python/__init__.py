"""What rewritten code calls. On ordinary values, each of these acts as the Python that it replaces."""
