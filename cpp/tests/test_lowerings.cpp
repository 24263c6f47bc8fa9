// Calls every lowering with seeded arguments, most of them wrong. Each call must give a printable graph or a refusal.
#include <iostream>
#include <random>

#include "../src/parameters.h"
#include "popgen/popgen.h"

using namespace popgen;

namespace {

constexpr int calls_per_lowering = 8;

class Arguments {
 public:
  Arguments(Builder& ir, std::mt19937& random) : ir_(ir), random_(random), n_(ir.symbol("n", 3)) {
    ir.input("sized", DType::float32, {n_});
    dtype_ = pick({DType::float32, DType::float32, DType::float32, DType::int64, DType::bool_, DType::complex64});
    shape_ = Shape(pick({0, 1, 2, 2, 3, 4}), pick<Size>({2, 3, n_}));
  }

  Boxed of(std::string_view kind) {
    if (kind.ends_with('?')) return random_() % 2 ? Boxed() : of(kind.substr(0, kind.size() - 1));
    if (kind.ends_with(']')) {
      List<Boxed> items(pick({0, 1, 1, 2, 2, 3}));
      for (Boxed& item : items) item = of(kind.substr(0, kind.size() - 2));
      return items;
    }
    if (kind == "tensor" && random_() % 4) return ir_.input("x", dtype_, shape_);
    if (kind == "tensor") return ir_.input("i", DType::int64, Shape(random_() % 3, 2));
    if (kind == "bool") return random_() % 2 == 0;
    if (kind == "string") return pick({"none", "mean", "sum", "constant", "floor", "tanh", "L", ""});
    if (kind == "dtype") return dtype_table[random_() % std::size(dtype_table)].dtype;
    if (kind == "float" || (kind == "scalar" && random_() % 2)) return pick({0.0, 0.5, 1.0, -2.5, rt::inf, rt::nan});
    if (kind != "int" && random_() % 8 == 0) return n_;
    using Limits = std::numeric_limits<std::int64_t>;
    return random_() % 16 ? pick<std::int64_t>({0, 0, 1, 1, 1, 2, 3, -1, -2}) : pick({Limits::min(), Limits::max()});
  }

 private:
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[random_() % choices.size()];
  }

  Builder& ir_;
  std::mt19937& random_;
  Size n_;
  DType dtype_;
  Shape shape_;
};

}  // namespace

int main() {
  const Table table;
  std::size_t lowered = 0, refused = 0;
  for (const Lowering* row : table.rows()) {
    std::seed_seq seed(row->name.begin(), row->name.end());
    std::mt19937 random(seed);
    for (int call = 0; call < calls_per_lowering; ++call) {
      Builder ir;
      ir.differentiating = call % 2;
      Arguments source(ir, random);
      List<Boxed> arguments;
      for (const Parameter& parameter : parse_parameters(row->parameters))
        arguments.push_back(source.of(parameter.kind));
      try {
        table.lower(ir, row->name, arguments);
        lowered += !to_text(ir.program()).empty();
      } catch (const LoweringError&) {
        ++refused;
      }
      if (ir.depth() != 0) {
        std::cerr << row->name << " leaves a subgraph open\n";
        return 1;
      }
    }
  }
  std::cout << lowered << " calls lowered, " << refused << " refused\n";
  // Were nearly all calls refused, the bodies of the lowerings would go untested.
  return lowered * 4 < refused || refused == 0;
}
