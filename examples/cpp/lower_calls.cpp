// Lowers `softmax(relu(linear(x.flatten(0, 1), weight, bias)), -1)` and prints the graph in ONNX's text syntax.
#include <iostream>
#include <popgen/popgen.h>

int main() {
  using popgen::DType, popgen::Value;

  const popgen::Table table;
  popgen::Builder ir;
  const popgen::Size batch = ir.symbol("batch"), seq = ir.symbol("seq");
  const Value x = ir.input("x", DType::float32, {batch, seq, 4});
  const Value weight = ir.weight("weight", DType::float32, {3, 4});
  const Value bias = ir.weight("bias", DType::float32, {3});

  try {
    // A call gives every argument of the overload's schema, in order.
    Value y = table.lower(ir, "aten::reshape.default", {x, popgen::Shape{batch * seq, 4}}).value();
    y = table.lower(ir, "aten::linear.default", {y, weight, bias}).value();
    y = table.lower(ir, "aten::relu.default", {y}).value();
    y = table.lower(ir, "aten::softmax.int", {y, -1, std::nullopt}).value();
    // IR operators can be built directly too.
    ir.set_outputs({y, popgen::op::log1p(ir, y)}, {"y", "log1p_y"});
    std::cout << popgen::to_text(ir.program());
  } catch (const popgen::LoweringError& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
