"""The package as a user installs it, outside the checkout. `POPGEN_INSTALL=sdist` or `git` tries those instead."""

import os
import subprocess
import sys

import pytest

from popgen._paths import ROOT

pytestmark = pytest.mark.xdist_group("cpp")

PROGRAM = """
import sys, torch, popgen
assert popgen.__file__.startswith(sys.argv[1]), popgen.__file__
model = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.ReLU())
result = popgen.export(model, (torch.randn(4, 3),), specs=sys.argv[2:])
result.verify()
print(*(node.op for node in result.program.graph.nodes))
"""


def run(*command, cwd, **environment):
    done = subprocess.run(
        [sys.executable, *map(str, command)],
        cwd=cwd,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    how = os.environ.get("POPGEN_INSTALL", "wheel")
    source = f"git+{ROOT.as_uri()}"
    if how != "git":
        run("-m", "build", f"--{how}", "--outdir", folder / "dist", ROOT, cwd=folder)
        (source,) = (folder / "dist").iterdir()
    run("-m", "pip", "install", "--no-deps", "--target", folder / "site", source, cwd=folder)
    return folder / "site"


def test_it_claims_one_top_level_name(installed):
    assert {path.name for path in installed.iterdir() if not path.name.endswith(".dist-info")} == {"popgen", "bin"}


def test_it_exports_and_generates_a_user_s_spec_and_writes_nothing_into_itself(installed, tmp_path):
    (tmp_path / "my_ops.py").write_text('from popgen.api import convert\nconvert("tanh", 1)\n')
    before = sorted(installed.rglob("*"))
    where = {"PYTHONPATH": str(installed), "POPGEN_GENERATED": ""}
    assert run("-c", PROGRAM, installed, "my_ops.py", cwd=tmp_path, **where).split() == ["gemm", "relu"]
    run("-m", "popgen", "generate", "my_ops.py", "--out", "out", cwd=tmp_path, **where)
    assert (tmp_path / "out/cpp/my_ops.cpp").is_file()
    assert sorted(installed.rglob("*")) == before


def test_it_starts_a_target_that_runs(installed, tmp_path):
    where = {"PYTHONPATH": str(installed), "POPGEN_GENERATED": ""}
    run("-m", "popgen", "new", "--target", "mine", cwd=tmp_path, **where)
    program = PROGRAM.replace("specs=sys.argv[2:]", "target='mine'")
    assert "matmul" in run("-c", program, installed, cwd=tmp_path, **where).split()


def test_it_builds_the_cpp_back_end(installed, tmp_path):
    """Its sources equal the checkout's, so a build of those that is in the cache serves."""
    where = {"PYTHONPATH": str(installed), "POPGEN_GENERATED": "", "POPGEN_BACKEND": "cpp"}
    assert run("-c", PROGRAM, installed, cwd=tmp_path, **where).split() == ["gemm", "relu"]
