"""`popgen build`."""

from __future__ import annotations

import click


@click.command
def build() -> None:
    """Compile the C++ back end."""
    from popgen import native

    native.build()
    print("The C++ back end is built. Select it with POPGEN_BACKEND=cpp.")
