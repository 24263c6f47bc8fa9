"""Prints pip constraints that pin each dependency of popgen to the lower bound that `pyproject.toml` gives it."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
extras = [group for name, group in project["optional-dependencies"].items() if name not in ("dev", "benchmarks")]
for group in (project["dependencies"], *extras):
    print(*(requirement.replace(">=", "==") for requirement in group), sep="\n")
