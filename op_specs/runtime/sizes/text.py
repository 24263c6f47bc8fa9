"""Writes sizes as text, which names the dynamic sizes of a file."""

from popgen._registry import Helper, exported
from popgen.api import Size

terms_of, name_in = Helper("terms_of"), Helper("name_in")


def grouped(text: str) -> str:
    return f"({text})" if " " in list(text) or "*" in list(text) else text


@exported
def function_text(kind: str, given: list[Size]) -> str:
    texts = [f"{size}" for size in given]
    if kind in ("floordiv", "mod"):
        return f"({grouped(texts[0])} {'//' if kind == 'floordiv' else '%'} {grouped(texts[1])})"
    if kind in ("is_zero", "is_natural"):
        return f"({texts[0]} {'==' if kind == 'is_zero' else '>='} 0)"
    return f"{kind}({', '.join(texts)})"


@exported
def polynomial_text(size: Size) -> str:
    """The constant comes last. A factor loses its sign as text, since the lowest integer has no opposite."""
    terms, text = terms_of(size), ""
    for monomial, factor in terms if terms[0][0] else terms[1:] + terms[:1]:
        digits = "".join(list(f"{factor}")[1:]) if factor < 0 else f"{factor}"
        names = [name_in(size, index) for index in monomial]
        sign = (" - " if factor < 0 else " + ") if text != "" else "-" if factor < 0 else ""
        text = text + sign + "*".join(names if names and digits == "1" else [digits, *names])
    return text
