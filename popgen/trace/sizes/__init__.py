"""Dynamic numbers, and the questions that code asks about them."""

from popgen._deferred import defer_modules

defer_modules(globals())
