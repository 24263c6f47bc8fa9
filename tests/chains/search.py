"""Tries random programs for a given time: `python -m tests.chains.search --minutes 60`."""

from __future__ import annotations

import argparse
import itertools
import time
import warnings
from collections import Counter

import torch

from tests.chains.programs import grow
from tests.chains.verdicts import FAULTS, shrunk, verdict


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=1, help="with 0, only the first seed is tried")
    parser.add_argument("--seed", type=int, default=0, help="the first seed; each program has the next one")
    parser.add_argument("--show", nargs="*", default=FAULTS, choices=[*FAULTS, "refused", "assumed"])
    options = parser.parse_args()

    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    end = time.monotonic() + 60 * options.minutes
    counts: Counter[str] = Counter()
    for seed in itertools.count(options.seed):
        program = grow(seed)
        kind = verdict(program).kind
        counts[kind] += 1
        if kind in options.show:
            program = shrunk(program, kind)
            print(f"{program}# {kind}: {verdict(program).detail}\n", flush=True)
        if time.monotonic() >= end:
            break
    print(f"seeds {options.seed} to {seed}: {', '.join(f'{count} {kind}' for kind, count in counts.most_common())}")
    return int(any(counts[kind] for kind in FAULTS))


if __name__ == "__main__":
    raise SystemExit(main())
