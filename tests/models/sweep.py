"""Exports each architecture once, and runs the file at other sizes: python -m tests.models.sweep [NAME ...]"""

import argparse
import importlib
import re
import warnings
from collections import Counter

import tests.vision_operators  # noqa: F401  It must come before any library imports torchvision.

# isort: split
import transformers

from tests.models import catalogue
from tests.models.shortfalls import is_expected
from tests.models.tasks import Unbuildable
from tests.models.verdicts import KINDS, judge

# The module that has each library's `FAMILIES`, the `SLICE` of them that CI runs, and `build`.
LIBRARIES = {
    "transformers": "catalogue",
    "transformers-base": "libraries.base_models",
    "torchvision": "libraries.torchvision_models",
    "timm": "libraries.timm_models",
    "diffusers": "libraries.diffusers_models",
}


def chosen(patterns, shard=(1, 1), library=catalogue):
    """Pairs of a family and an architecture. A whole name of an architecture matches only itself."""
    everything = [(family, name) for family, names in library.FAMILIES.items() for name in names]
    found = set()
    for pattern in patterns or [""]:
        matches = [pair for pair in everything if pair[1] == pattern]
        matches = matches or [(family, name) for family, name in everything if re.search(pattern, f"{name} {family}")]
        if not matches:
            raise SystemExit(f"No architecture or family matches `{pattern}`.")
        found.update(matches)
    return [pair for pair in everything if pair in found][shard[0] - 1 :: shard[1]]


def shard(text):
    index, count = map(int, text.split("/"))
    if not 1 <= index <= count:
        raise ValueError(text)
    return index, count


def _asked_for(options):
    for title in options.library:
        library = importlib.import_module(f"tests.models.{LIBRARIES[title]}")
        for family, name in chosen(library.SLICE if options.slice else options.names, options.shard, library):
            yield library, f"{title}, {family}", name


def main():
    """Fails if any verdict differs from the recorded one, for better or worse."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="architectures, or patterns that match them or their families")
    parser.add_argument("--shard", type=shard, default=(1, 1), metavar="I/N", help="try part I of N, counted from 1")
    parser.add_argument("--library", choices=LIBRARIES, nargs="+", default=["transformers"])
    parser.add_argument("--slice", action="store_true", help="try the few that CI runs")
    options = parser.parse_args()

    transformers.logging.set_verbosity_error()
    warnings.simplefilter("ignore")
    counts, surprises, unbuilt = {}, [], 0
    for library, family, name in _asked_for(options):
        try:
            built = library.build(name)
        except Unbuildable as error:
            unbuilt += 1
            print(f"unbuilt {name} {error}", flush=True)
            continue
        verdict = judge(built)
        counts.setdefault(family, Counter())[verdict.kind] += 1
        surprises += [] if is_expected(name, verdict) else [name]
        print(f"{verdict.kind:8}{name} {' '.join(verdict.detail.split())}", flush=True)
    counts["all"] = sum(counts.values(), Counter())
    for family, count in counts.items():
        print(f"{family}: {count.total()} tried", *(f"{count[kind]} {kind}" for kind in KINDS if count[kind]), sep=", ")
    if unbuilt:
        print(f"{unbuilt} more could not be built small.")
    if surprises:
        print("Not as recorded in tests/models/shortfalls.py:", *surprises)
    return int(bool(surprises) or not counts["all"])


if __name__ == "__main__":
    raise SystemExit(main())
