"""PyTorch's private API, behind names of ours. No other package names it."""
