"""The text of generated C++. What it does is tested in tests/native/."""

import pytest

from popgen.codegen.cpp.layout import wrapped
from popgen.codegen.cpp.syntax import comment, identifier, namespace, quoted
from popgen.codegen.driver import generate

SPEC = """
from popgen.api import require, spec
from popgen.helpers import dimension
from popgen.operatorfactory import op


@spec("cumsum.default")
def running(x, default):
    require(x.rank > 0, f"rank {x.rank} is too low")
    if default < 0:
        x = op.neg(x)
    return op.cum_sum(x, dimension(default, x) + 1)
"""

BODY = """\
Value cumsum_default(Builder& ir, Value x, Int default_, std::optional<DType> dtype) {
  if (dtype.has_value()) rt::refuse("`dtype` must have its default value, None");
  if (x.rank() <= 0) rt::refuse(rt::joined({"rank ", rt::text(x.rank()), " is too low"}));
  if (default_ < 0) {
    x = op::neg(ir, x);
  }
  return op::cum_sum(ir, x, rt::dimension(default_, x.rank()) + 1, false, false);
}
"""


def test_a_spec_prints_as_plain_cpp(tmp_path):
    (tmp_path / "mine.py").write_text(SPEC)
    generate([tmp_path / "mine.py"], tmp_path / "out", ["cpp"])
    assert BODY in (tmp_path / "out/cpp/mine.cpp").read_text()


@pytest.mark.parametrize(
    ("spell", "given", "wanted"),
    [
        (identifier, "and", "and_"),
        (identifier, "and_", "and__"),
        (identifier, "EOF", "EOF_"),
        (identifier, "M", "M"),
        (namespace, "op/new", "op_::new_"),
        (quoted, 'é"??/\x011', r'"\303\251\"?\?/\0011"'),
        (comment, "two\nlines \\", "// two lines \\ //"),
    ],
)
def test_names_and_text_stay_what_they_are(spell, given, wanted):
    assert spell(given) == wanted


def test_long_lines_break_outside_strings():
    text = quoted("a, b ? c : d, " * 7)
    assert wrapped(f"  f({text}, {text});") == f"  f({text},\n      {text});"
