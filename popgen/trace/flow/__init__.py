"""Branches and loops of the model, as subgraphs."""

from popgen._deferred import defer_modules

defer_modules(globals())
