"""Holds an exported graph against eager PyTorch, and explains a difference."""
