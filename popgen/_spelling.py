"""Suggests the name that a misspelt one stands for."""

from collections.abc import Iterable


def did_you_mean(name: str, known: Iterable[str], form: str = "; did you mean `{}`?") -> str:
    """The end of a message; empty where no name is close."""
    import difflib  # Only an error needs it.

    close = difflib.get_close_matches(name, list(known), n=1)
    return form.format(close[0]) if close else ""


def suggestion(name: str, known: Iterable[str]) -> str:
    """What `did_you_mean` suggests, as a sentence of its own."""
    return did_you_mean(name, known, " Did you mean `{}`?")
