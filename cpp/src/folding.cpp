// Computes the elements of folded nodes.
#include "folding.h"

#include <algorithm>
#include <cmath>
#include <functional>

namespace popgen {
namespace {

// Nothing where the two languages could differ.
using Element = std::optional<Scalar>;
using Elementwise = Element (*)(const Scalar* operands);

Element if_fits(__int128 value) {
  const auto narrow = static_cast<std::int64_t>(value);
  return narrow == value ? Element(narrow) : std::nullopt;
}

template <class Operation>
Element arithmetic(const Scalar* x) {
  if (x[0].is_integral()) return if_fits(Operation()(__int128{x[0].integer()}, __int128{x[1].integer()}));
  return Operation()(x[0].real(), x[1].real());
}

template <class Operation>
Element compared(const Scalar* x) {
  return x[0].is_integral() ? Operation()(x[0].integer(), x[1].integer()) : Operation()(x[0].real(), x[1].real());
}

Element divided(const Scalar* x) { return x[1].real() == 0 ? std::nullopt : arithmetic<std::divides<>>(x); }

Element negated(const Scalar* x) { return x->is_integral() ? if_fits(-__int128{x->integer()}) : Scalar(-x->real()); }

Element root(const Scalar* x) { return x->real() >= 0 ? Element(std::sqrt(x->real())) : std::nullopt; }

constexpr std::pair<std::string_view, Elementwise> elementwise[] = {
    {"add", arithmetic<std::plus<>>},
    {"sub", arithmetic<std::minus<>>},
    {"mul", arithmetic<std::multiplies<>>},
    {"div", divided},
    {"neg", negated},
    {"sqrt", root},
    {"equal", compared<std::equal_to<>>},
    {"less", compared<std::less<>>},
    {"less_or_equal", compared<std::less_equal<>>},
    {"greater", compared<std::greater<>>},
    {"greater_or_equal", compared<std::greater_equal<>>},
    {"logical_not", [](const Scalar* x) -> Element { return x->real() == 0; }},
    {"logical_and", compared<std::logical_and<>>},
    {"logical_or", compared<std::logical_or<>>},
    {"where", [](const Scalar* x) -> Element { return x[0].real() != 0 ? x[1] : x[2]; }},
};

std::optional<List<Scalar>> mapped(Elementwise function, const List<Value>& inputs, const Shape& shape) {
  // A product that wraps matches no operand's length, as the true one would not.
  std::size_t count = 1;
  for (const Size size : shape) count *= static_cast<std::size_t>(size.fixed());
  if (category(inputs.back().dtype()) == Category::complex) return std::nullopt;
  for (const Value value : inputs) {
    if (value->data->size() != 1 && value->data->size() != count) return std::nullopt;
  }
  List<Scalar> elements, operands(inputs.size());
  for (std::size_t i = 0; i < count; ++i) {
    for (std::size_t j = 0; j < inputs.size(); ++j) operands[j] = (*inputs[j]->data)[i % inputs[j]->data->size()];
    const Element element = function(operands.data());
    if (!element || std::isnan(element->real())) return std::nullopt;
    elements.push_back(*element);
  }
  return elements;
}

}  // namespace

std::optional<List<Scalar>> fold(const Node& node, DType dtype, const Shape& shape) {
  List<Value> inputs;
  for (const auto& input : node.inputs) {
    if (!input || !(*input)->data) return std::nullopt;
    inputs.push_back(*input);
  }
  if (inputs.empty() || !std::all_of(shape.begin(), shape.end(), std::mem_fn(&Size::is_fixed))) return std::nullopt;
  const std::string_view op = node.op;
  if (op == "identity" || op == "reshape" || op == "squeeze" || op == "unsqueeze") return inputs[0]->data;
  if (op == "concat") {
    if (shape.size() != 1) return std::nullopt;
    List<Scalar> elements;
    for (const Value value : inputs) elements.insert(elements.end(), value->data->begin(), value->data->end());
    return elements;
  }
  for (const Value value : inputs) {
    if (value.dtype() == DType::uint64) return std::nullopt;
  }
  if (op == "cast") {
    if (category(inputs[0].dtype()) >= Category::floating && category(dtype) == Category::integer) {
      for (const Scalar element : *inputs[0]->data) {
        if (!(std::fabs(element.real()) < 0x1p63)) return std::nullopt;
      }
    }
    return inputs[0]->data;
  }
  for (const auto& [name, function] : elementwise) {
    if (name == op) return mapped(function, inputs, shape);
  }
  return std::nullopt;
}

}  // namespace popgen
