"""The model's own objects: its tensors, its arguments, and what it stores."""

from popgen._deferred import defer_modules

defer_modules(globals())
