"""The quantised tensors of `torch.ao`, traced as their integer levels."""

from popgen._deferred import defer_modules

defer_modules(globals())
