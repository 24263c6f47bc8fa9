// The IR and the primitives at the edges where C++ has undefined behaviour and Python has none.
#include <cmath>
#include <iostream>

#include "popgen/popgen.h"
#include "popgen/specified.h"

using namespace popgen;

namespace {

int failures = 0;

void expect(bool holds, const char* what, int line) {
  if (!holds) std::cerr << "test_ir.cpp:" << line << ": " << what << '\n';
  failures += !holds;
}

template <class Function>
std::string refusal(Function function) {
  try {
    function();
  } catch (const LoweringError& error) {
    return error.what();
  }
  return "no error";
}

#define EXPECT(...) expect((__VA_ARGS__), #__VA_ARGS__, __LINE__)
#define REFUSES(message, ...) EXPECT(refusal([&] { __VA_ARGS__; }) == message)

constexpr Int lowest = std::numeric_limits<std::int64_t>::min(), highest = std::numeric_limits<std::int64_t>::max();
constexpr const char* overflow = "an integer overflows 64 bits";

void integers_round_down_and_refuse_overflow() {
  EXPECT(int_floordiv(-7, 2) == -4 && int_mod(-7, 2) == 1 && int_mod(7, -2) == -1 && int_mod(lowest, -1) == 0);
  EXPECT(rt::int_pow(-2, 63) == lowest && rt::int_pow(-1, highest) == -1);
  REFUSES(overflow, highest + 1);
  REFUSES(overflow, -lowest);
  REFUSES(overflow, int_floordiv(lowest, -1));
  REFUSES(overflow, rt::int_pow(2, highest));
  REFUSES("division by zero", int_mod(1, 0));
}

void lists_clamp_slices_and_check_indices() {
  const List<Int> items{1, 2, 3};
  EXPECT(rt::at(items, -1) == 3 && rt::sliced(items, lowest, highest, 1) == items);
  EXPECT(rt::sliced(items, highest, lowest, lowest) == List<Int>{3});
  EXPECT(rt::int_range(lowest, highest, highest) == List<Int>{lowest, -1, highest - 1});
  EXPECT(rt::repeated(items, -1).empty() && rt::repeated(List<Int>(), highest).empty());
  REFUSES("index 3 is out of range for a list of 3", rt::at(items, 3));
  REFUSES("a list cannot have more than 16777216 items", rt::repeated(items, highest));
}

void floats_round_as_in_python() {
  EXPECT(rt::round_even(2.5) == 2 && rt::round_even(-3.5) == -4 && rt::truncate(-0x1p63) == lowest);
  EXPECT(converted(65519.0, DType::float16).real() == 65504 && converted(1e300, DType::bfloat16).real() == rt::inf);
  EXPECT(converted(-1, DType::uint8).integer() == 255 && converted(200.9, DType::int8).integer() == -56);
  EXPECT(text(1e-5) == "1e-05" && text(-rt::nan) == "nan" && exact_text(2) == "2.0");
  REFUSES("a float is out of the range of a 64-bit integer", rt::truncate(0x1p63));
  REFUSES("the constant is out of the range of int32", converted(rt::nan, DType::int32));
}

void sizes_simplify() {
  Builder ir;
  const Size n = ir.symbol("n", 6), m = ir.symbol("m", 4);
  EXPECT(sizes::floordiv(n * m + n, m + 1) == n && sizes::mod(4 * n + 6, 2) == 0);
  EXPECT(sizes::minimum(n, highest) == n && sizes::less_equal(sizes::floordiv(n, 2), n) == 1);
  EXPECT(text(sizes::floordiv(2 * n - 3, 4)) == "(n // 2) - 1" && example_of(n * n - m) == 32);
  REFUSES(overflow, n * highest + n);
  Builder other;
  REFUSES("the sizes belong to different programs", n + other.symbol("k"));
}

void the_builder_folds_and_shares() {
  Builder ir;
  const Value x = ir.input("x", DType::float32, {2});
  EXPECT(op::add(ir, x, 1) == op::add(ir, x, 1.0) && ir.program().nodes.size() == 1);
  EXPECT(ir.tensor(0.0, DType::float32) != ir.tensor(-0.0, DType::float32));
  EXPECT(op::div(ir, ir.tensor(-7, DType::int64), 2) == ir.tensor(-3, DType::int64));
  EXPECT(op::div(ir, ir.tensor(lowest, DType::int64), -1)->node != nullptr);
  REFUSES("add: `b` is int64, but `a` is float32", op::add(ir, x, ir.tensor(1, DType::int64)));
  REFUSES("no subgraph is open", ir.close_graph({}));
}

}  // namespace

int main() {
  integers_round_down_and_refuse_overflow();
  lists_clamp_slices_and_check_indices();
  floats_round_as_in_python();
  sizes_simplify();
  the_builder_folds_and_shares();
  return failures != 0;
}
