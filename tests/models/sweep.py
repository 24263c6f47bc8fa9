"""Tries every architecture, or those that match a pattern: python -m tests.models.sweep [PATTERN]"""

import re
import sys
import warnings
from collections import Counter

import transformers

from tests.models.catalogue import FAMILIES, build
from tests.models.shortfalls import is_expected
from tests.models.verdicts import KINDS, judge


def main(pattern=""):
    """Fails if any verdict differs from the recorded one, for better or worse."""
    transformers.logging.set_verbosity_error()
    warnings.simplefilter("ignore")
    counts, surprises = {}, []
    for family, architectures in FAMILIES.items():
        for name in architectures:
            if re.search(pattern, f"{name} {family}"):
                verdict = judge(build(name))
                counts.setdefault(family, Counter())[verdict.kind] += 1
                surprises += [] if is_expected(name, verdict) else [name]
                print(f"{verdict.kind:8}{name} {' '.join(verdict.detail.split())}", flush=True)
    counts["all"] = sum(counts.values(), Counter())
    for family, count in counts.items():
        print(f"{family}: {count.total()} tried", *(f"{count[kind]} {kind}" for kind in KINDS if count[kind]), sep=", ")
    if surprises:
        print("Not as recorded in tests/models/shortfalls.py:", *surprises)
    return int(bool(surprises) or not counts["all"])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
