"""PyTorch to aten calls: the only package that touches PyTorch's private API."""
