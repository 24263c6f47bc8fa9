"""Imports the packages that only some of popgen needs, or says how to install them."""

import importlib
import re
from types import ModuleType
from typing import NamedTuple

from popgen.errors import PopgenError


class Extra(NamedTuple):
    """The extra of `pyproject.toml` that installs a package, and the oldest release that popgen accepts."""

    name: str
    oldest: str = ""
    otherwise: str = ""


EXTRAS = {
    # Each build of ONNX Runtime is a distribution of its own, and all unpack into one folder. So popgen requires none.
    # An old one runs most graphs, so it is accepted, and a verification that fails names it.
    "onnxruntime": Extra("cpu", otherwise="For CUDA, install 'popgen[gpu]' instead. Any one build serves."),
    "transformers": Extra("hf", "4.56"),
    "pygraphviz": Extra("show", "2.0"),
    "expecttest": Extra("test", "0.3"),
}


def require(package: str, purpose: str) -> ModuleType:
    """Import `package`. `purpose` starts the message, as in "`popgen show` needs pygraphviz"."""
    extra = EXTRAS[package]
    remedy = f"pip install 'popgen[{extra.name}]'\n{extra.otherwise}".strip()
    try:
        module = importlib.import_module(package)
    except ImportError as error:
        broken = "" if error.name == package else f", which fails to import ({error})"
        raise PopgenError(f"{purpose} needs {package}{broken}: {remedy}") from error
    if module.__file__ is None:  # Only a folder is left, as after one of two builds is uninstalled.
        raise PopgenError(f"{purpose} needs {package}, whose files are missing. Uninstall it, then: {remedy}")
    found = getattr(module, "__version__", extra.oldest)
    if release(found) < release(extra.oldest):
        raise PopgenError(f"{purpose} needs {package} {extra.oldest} or later, but {found} is installed: {remedy}")
    return module


def release(version: str) -> tuple[int, ...]:
    """The major and minor numbers of a version."""
    return tuple(map(int, re.findall(r"\d+", version)[:2]))
