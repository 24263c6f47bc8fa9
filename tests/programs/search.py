"""Tries random Python programs for a given time: `python -m tests.programs.search --minutes 60 --seed 1000`."""

from __future__ import annotations

import argparse
import itertools
import multiprocessing
import resource
import signal
import time
import warnings
from collections import defaultdict
from multiprocessing.connection import Connection

import torch

from tests.programs.eager import Program
from tests.programs.grammar import THEMES
from tests.programs.programs import grow
from tests.programs.shrinking import shrunk
from tests.programs.verdicts import FAULTS, KINDS, Verdict, verdict

MOST_BYTES = 4 * 2**30


class Isolated:
    """Gives verdicts from another process, which a hang or a crash may end. `seconds` is processor time for each."""

    def __init__(self, seconds: float = 120) -> None:
        self._seconds = seconds
        self._start()

    def __call__(self, program: Program) -> Verdict:
        self._pipe.send(program)
        try:
            return self._pipe.recv()
        except EOFError:
            self._process.join()
        code = self._process.exitcode
        self._start()
        has_hung = code in (-signal.SIGPROF, -signal.SIGALRM)
        return Verdict("invalid", "it does not end" if has_hung else f"the process died with code {code}")

    def close(self) -> None:
        self._pipe.close()
        self._process.join()

    def _start(self) -> None:
        self._pipe, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("fork").Process(target=self._serve, args=(theirs,), daemon=True)
        self._process.start()
        theirs.close()

    def _serve(self, pipe: Connection) -> None:
        self._pipe.close()
        resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
        while True:
            try:
                program = pipe.recv()
            except EOFError:
                return
            # With no handler these signals end the process, also inside ONNX Runtime. The second is for a deadlock.
            signal.setitimer(signal.ITIMER_PROF, self._seconds)
            signal.alarm(600)
            pipe.send(verdict(program))
            signal.alarm(0)


def show(program: Program, judge: Isolated, is_whole: bool) -> int:
    if not is_whole and judge(program).kind != "pass":
        program = shrunk(program, judge)
    found = judge(program)
    print(f"{program}\n# {found.kind}: {found.cause}\n{found.detail}")
    return int(found.kind in FAULTS)


def search(first: int, minutes: float, themes: list[str], judge: Isolated) -> int:
    end = time.monotonic() + 60 * minutes
    # By kind and cause, each seed with the length of its program.
    found: dict[str, dict[str, dict[int, int]]] = {kind: defaultdict(dict) for kind in KINDS}
    for seed in itertools.count(first):
        program = grow(seed, themes)
        kind, cause, _ = judge(program)
        found[kind][cause][seed] = len(program.source)
        if kind in FAULTS:
            print(f"seed {seed} is {kind}: {cause}", flush=True)
        if time.monotonic() >= end:
            break
    for kind in ("assumed", "refused", "invalid", "wrong"):
        causes = sorted(found[kind].items(), key=lambda item: -len(item[1]))
        print(f"\n{kind}, by cause, with the seeds of the shortest programs" * bool(causes), end="\n" * bool(causes))
        for cause, seeds in causes if kind in FAULTS else causes[:15]:
            shortest = sorted(seeds, key=seeds.get)[: 8 if kind in FAULTS else 1]
            print(f"{len(seeds):6}  {cause}  [{' '.join(map(str, shortest))}]")
    totals = ", ".join(f"{sum(map(len, found[kind].values()))} {kind}" for kind in reversed(KINDS))
    print(f"\nseeds {first} to {seed}: {totals}")
    return int(any(found[kind] for kind in FAULTS))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=1, help="with 0, only the first seed is tried")
    parser.add_argument("--seed", type=int, default=0, help="the first seed; each program has the next one")
    parser.add_argument("--themes", nargs="+", default=THEMES, choices=THEMES, help="a seed's program depends on them")
    parser.add_argument("--show", type=int, nargs="+", metavar="SEED", help="print these programs, shrunk")
    parser.add_argument("--whole", action="store_true", help="with --show, do not shrink")
    options = parser.parse_args()

    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    judge = Isolated()
    if options.show:
        return max([show(grow(seed, options.themes), judge, options.whole) for seed in options.show])
    return search(options.seed, options.minutes, options.themes, judge)


if __name__ == "__main__":
    raise SystemExit(main())
