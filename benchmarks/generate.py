"""Times `popgen generate` in a copy of the checkout, with no cache and after a change to one spec.

The times are those of the processor, and the least of the rounds.
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
# Each replaces `{}` by the number of the round.
CHANGES = {
    "one rule": ("aten/statistics.py", "int(unbiased)", "int(unbiased) + {}"),
    "a function that most files call": ("aten/tensors.py", "op.range(0, n, 1)", "op.range({}, n, 1)"),
}
UNCOVERED = ["silu_backward", "tanh_backward", "sigmoid_backward", "hardswish_backward", "mish_backward"]


def seconds(folder: Path, *arguments: str) -> float:
    settings = {"POPGEN_CACHE": str(folder / "cache"), "PYTHONPATH": str(folder), "POPGEN_GENERATED": ""}
    start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True, cwd=folder, env=os.environ | settings)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start


def one_round(folder: Path, number: int) -> dict[str, float]:
    def changed(name: str, old: str, new: str) -> float:
        file = folder / "op_specs" / name
        text = (ROOT / "op_specs" / name).read_text()
        assert old in text, name
        file.write_text(text.replace(old, new, 1))
        return seconds(folder, "-m", "popgen", "generate")

    # With the garbage collector off, as `popgen generate` has it, torch is imported and torn down faster.
    found = {"import torch": seconds(folder, "-c", "import gc; gc.disable(); import torch; gc.freeze()")}
    for title, (name, old, new) in CHANGES.items():
        found[f"after a change to {title}"] = changed(name, old, new.format(number + 1))
    added = f'expand("{UNCOVERED[number]}.default", lambda grad, x: grad * x)\nexpand('
    return found | {"after a rule for a new operator": changed("aten/casts.py", "\nexpand(", f"\n{added}")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5, choices=range(1, len(UNCOVERED) + 1))
    repeats = parser.parse_args().repeats
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for part in ("popgen", "op_specs", "targets", "templates"):
            shutil.copytree(ROOT / part, folder / part)
        seconds(folder, "-m", "compileall", "-q", "popgen/codegen", "popgen/cli", "popgen/ir", "popgen/_files")
        print(f"{seconds(folder, '-m', 'popgen', 'generate'):.2f} s with no cache")
        rounds = [one_round(folder, number) for number in range(repeats)]
    for title in rounds[0]:
        print(f"{min(one[title] for one in rounds):.2f} s {title}")


if __name__ == "__main__":
    main()
