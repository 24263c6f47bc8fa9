"""Lists popgen's public surface as facts, one on each line.

After a release, pin its surface: python -m tests.product.surface > tests/product/released_surface.txt
"""

import ast
import enum
import importlib
import inspect
import re
import textwrap
from pathlib import Path

import click

MODULES = ["", *".api .helpers .operatorfactory .native .cli .ir .ir.ops .ir.passes .ir.onnx_writer .targets".split()]
# Users receive these, and never construct them.
RESULTS = ("ExportResult", "TrainingStep")
# Python adds these to classes by itself.
AUTOMATIC = ("__annotate_func__", "__replace__", "__init_subclass__", "__subclasshook__")


def facts():
    """An addition that breaks no caller only adds facts."""
    found = []
    for module in (importlib.import_module(f"popgen{name}") for name in MODULES):
        for name in module.__all__:
            found += _of_object(f"{module.__name__}.{name}", getattr(module, name))
    stubs = Path(importlib.import_module("popgen").__file__).with_name("operatorfactory.pyi").read_text()
    found += [f"popgen.operatorfactory.op.{name}" for name in re.findall(r"^ +def ([a-z]\w*)", stubs, re.MULTILINE)]
    for name, command in importlib.import_module("popgen.cli").app.commands.items():
        found += _of_command(f"$ popgen {name}", command)
    return sorted(set(found))


def broken(released, found):
    """The released facts that hold no longer. To require less breaks no caller."""
    required = dict(fact.split(" requires ") for fact in found if " requires " in fact)

    def holds(fact):
        path, _, names = fact.partition(" requires ")
        return path in required and set(re.findall(r"[\w-]+", required[path])) <= set(re.findall(r"[\w-]+", names))

    return sorted(fact for fact in set(released) - set(found) if not (" requires " in fact and holds(fact)))


def _of_object(path, value):
    yield path
    if inspect.isfunction(inspect.unwrap(value) if inspect.isroutine(value) else value):
        yield from of_function(path, value)
    elif inspect.isclass(value):
        for base in (base for base in value.__mro__ if base.__module__.startswith("popgen")):
            yield from (f"{path}.{name}" for name in _attributes(base) if not name.startswith("_"))
            for name in vars(base):
                member = inspect.getattr_static(value, name)
                member = getattr(member, "__func__", member)
                is_special = name.endswith("__") and inspect.isfunction(member) and name not in AUTOMATIC
                if (is_special or not name.startswith("_")) and not (name == "__init__" and value.__name__ in RESULTS):
                    yield from _of_object(f"{path}.{name}", member if inspect.isfunction(member) else None)
        if issubclass(value, enum.Enum):
            yield from (f"{path}.{name} = {member.value!r}" for name, member in value.__members__.items())


def _attributes(kind):
    """The fields of a class, and what its methods assign to `self`."""
    nodes = ast.walk(ast.parse(textwrap.dedent(inspect.getsource(kind))))
    stored = [node for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)]
    return [*inspect.get_annotations(kind), *(node.attr for node in stored if ast.unparse(node.value) == "self")]


def of_function(path, function):
    required = []
    for index, one in enumerate(inspect.signature(function).parameters.values()):
        place = f" at {index}" if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD) else ""
        default = "" if one.default is one.empty else f" = {re.sub(r' at 0x[0-9a-f]+', '', repr(one.default))}"
        yield f"{path}({one.name}{default}): {one.kind.description}{place}"
        required += [one.name] * (not default and one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD))
    yield f"{path} requires ({', '.join(required)})"


def _of_command(path, command):
    arguments = [one for one in command.params if isinstance(one, click.Argument)]
    yield f"{path} requires ({', '.join(one.opts[0] for one in command.params if one.required)})"
    for one in command.params:
        names = [f"argument {arguments.index(one)}"] if one in arguments else one.opts + one.secondary_opts
        takes = 0 if getattr(one, "is_flag", False) else one.nargs
        default = one.default if isinstance(one.default, str | int | float) else None
        for name in names:
            yield f"{path} {name}: takes {takes}, default {default!r}{', repeats' * one.multiple}"
            yield from (f"{path} {name} {choice}" for choice in getattr(one.type, "choices", ()))


if __name__ == "__main__":
    print(*facts(), sep="\n")
