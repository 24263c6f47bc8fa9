"""The quantised tensors of `torch.ao`, traced as their integer levels."""
