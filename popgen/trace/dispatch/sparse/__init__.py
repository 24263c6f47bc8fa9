"""Sparse tensors, traced as calls on the dense tensors of their indices and their values."""

from popgen._deferred import defer_modules

defer_modules(globals())
