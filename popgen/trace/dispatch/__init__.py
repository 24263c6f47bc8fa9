"""The route from a call of PyTorch's to a lowering."""
