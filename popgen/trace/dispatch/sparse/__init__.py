"""Sparse tensors, traced as calls on the dense tensors of their indices and their values."""
