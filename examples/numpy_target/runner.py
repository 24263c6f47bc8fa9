"""Runs a program that the writer has made."""

import runpy


def load(path, graph):
    main = runpy.run_path(str(path))["main"]
    return lambda arrays: main(*arrays)
