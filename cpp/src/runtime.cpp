// The primitives that read or change the builder.
#include "popgen/runtime.h"

namespace popgen::rt {

Size bounded_size(Builder& ir, std::optional<Int> example, Int low, Int high) {
  return ir.symbol("", as<std::optional<std::int64_t>>(example), {low.value(), high.value()});
}

std::optional<List<std::tuple<DType, std::optional<Shape>>>> meta_outputs(Builder& ir) {
  if (!ir.meta_kernel) return std::nullopt;
  List<std::tuple<DType, std::optional<Shape>>> outputs;
  for (const auto& [dtype, shape] : (*ir.meta_kernel)()) outputs.emplace_back(dtype, shape);
  return outputs;
}

List<NamedOperand> named(std::string_view name, const List<Scalar>& operands) {
  List<NamedOperand> result;
  for (const Scalar operand : operands) result.push_back({name, operand});
  return result;
}

None write(Builder& ir, Int position, Value value) {
  ir.writes.push_back({position, value});
  return {};
}

}  // namespace popgen::rt
