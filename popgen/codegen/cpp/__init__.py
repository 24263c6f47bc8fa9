"""The parts of the C++ emitter."""
