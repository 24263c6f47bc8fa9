"""Times `popgen generate` on the built-in specs, in both languages, into an empty folder.

Each run is a new process that imports torch before the clock starts, so popgen's own imports count.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile

RUN = """
import sys, time
import torch

start = time.perf_counter()
try:
    from popgen.cli import main
    main(["generate", "--out", sys.argv[1]])
finally:
    print(time.perf_counter() - start)
"""


def seconds() -> float:
    with tempfile.TemporaryDirectory() as folder:
        return float(subprocess.check_output([sys.executable, "-c", RUN, folder], text=True).split()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=7)
    times = sorted(seconds() for _ in range(parser.parse_args().repeats))
    print(f"{statistics.median(times):.2f} s beyond importing torch (median; from {times[0]:.2f} to {times[-1]:.2f})")


if __name__ == "__main__":
    main()
