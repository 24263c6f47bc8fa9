"""Lets `python -m popgen` stand for `popgen`."""

from popgen.cli import main

main()
