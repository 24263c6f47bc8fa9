"""Runs a PyTorch model on tensors without data, and lowers each aten call as it arrives."""
