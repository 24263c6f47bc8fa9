"""Times `popgen generate` on the built-in specs, in both languages, into an empty folder, beside importing torch."""

import argparse
import subprocess
import sys
import tempfile
import time

# With the garbage collector off, as `popgen generate` has it, torch is imported and torn down faster.
BASELINES = {
    "import torch": "import torch",
    "import torch, with no garbage collection": "import gc; gc.disable(); import torch; gc.freeze()",
}


def seconds(*arguments: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - start


def one_round() -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        whole = seconds("-m", "popgen", "generate", "--out", folder)
    return [whole, *(seconds("-c", code) for code in BASELINES.values())]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=9)
    rounds = [one_round() for _ in range(parser.parse_args().repeats)]
    whole, *baselines = map(min, zip(*rounds, strict=True))  # Other load only ever adds time.
    print(f"{whole:.2f} s in all")
    for name, baseline in zip(BASELINES, baselines, strict=True):
        print(f"{whole - baseline:.2f} s beyond {name}")


if __name__ == "__main__":
    main()
