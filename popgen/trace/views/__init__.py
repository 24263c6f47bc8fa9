"""Views, and the writes that pass through them."""

from popgen._deferred import defer_modules

defer_modules(globals())
