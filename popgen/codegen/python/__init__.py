"""The parts of the Python emitter."""
