// Builds the IR's operators that hold subgraphs.
#include <algorithm>
#include <unordered_set>

#include "popgen/builder.h"
#include "popgen/error.h"
#include "popgen/instances.h"
#include "popgen/size_table.h"

namespace popgen {
namespace {

void require_flag(std::string_view op, Value flag) {
  if (flag.dtype() != DType::bool_ || flag.rank() != 0) {
    refuse(joined({op, ": the condition is ", type_text(flag), ", but must be bool[]"}));
  }
}

// Tells which sizes are read from the values of some subgraphs, and so are unknown outside them.
class Inside {
 public:
  Inside(std::initializer_list<const Graph*> graphs) {
    for (const Graph* graph : graphs) {
      for (const Value value : graph->inputs) values_.insert(value->index);
      for (const Node* node : graph->nodes) {
        for (const Value value : node->outputs) values_.insert(value->index);
      }
    }
  }

  bool contains(Size size) const {
    if (size.is_fixed()) return false;
    const SizeTable& table = *size.sym()->table;
    for (const int index : table.symbols_in(size)) {
      if (const auto& source = table.atoms[index].source; source && values_.contains((*source)->index)) return true;
    }
    return false;
  }

 private:
  std::unordered_set<std::size_t> values_;
};

// Gives one new symbol for each key.
template <class Key>
class Symbols {
 public:
  Size of(Builder& ir, const Key& key, std::optional<std::int64_t> example = {}, Bounds bounds = {0, huge}) {
    for (const auto& [seen, symbol] : made_) {
      if (seen == key) return symbol;
    }
    return made_.emplace_back(key, ir.symbol("", example, bounds)).second;
  }

 private:
  std::vector<std::pair<Key, Size>> made_;
};

// An axis may change only where the body has a symbol of its own for it.
void require_carried(Value first, Value inner, Value last) {
  bool fits = first.dtype() == last.dtype() && first.rank() == last.rank() && first.rank() == inner.rank();
  for (std::size_t axis = 0; fits && axis < first.shape().size(); ++axis) {
    fits = first.shape()[axis] != inner.shape()[axis] || first.shape()[axis] == last.shape()[axis];
  }
  if (!fits) refuse("loop: a carried value changes from " + type_text(first) + " to " + type_text(last));
}

// `rounds` is empty where only the run tells their number. `axes` are those of the joined results.
List<Shape> loop_shapes(Builder& ir, const Graph& body, const List<Value>& first, std::optional<Size> rounds,
                        const List<Int>& axes) {
  const Inside inside{&body};
  Symbols<Size> grown, collected, totals;
  const auto outside = [&](Size size) { return inside.contains(size) ? collected.of(ir, size) : size; };
  List<Shape> shapes;
  for (std::size_t i = 0; i < first.size(); ++i) {
    Shape& shape = shapes.emplace_back(first[i].shape());
    for (std::size_t axis = 0; const Size inner : body.inputs[2 + i].shape()) {
      if (shape[axis] != inner) shape[axis] = grown.of(ir, inner);
      ++axis;
    }
  }
  const std::size_t begin = 1 + first.size(), end = body.outputs.size() - axes.size();
  const Size steps = begin == end ? 0 : rounds ? sizes::maximum(*rounds, 0) : ir.symbol("");
  for (std::size_t i = begin; i < end; ++i) {
    Shape& shape = shapes.emplace_back(1, steps);
    for (const Size size : body.outputs[i].shape()) shape.push_back(outside(size));
  }
  for (std::size_t i = 0; i < axes.size(); ++i) {
    Shape& shape = shapes.emplace_back();
    for (const Size size : body.outputs[end + i].shape()) {
      shape.push_back(Int(shape.size()) == axes[i] ? totals.of(ir, size) : outside(size));
    }
  }
  return shapes;
}

}  // namespace

std::tuple<Size, List<Value>> Builder::begin_loop(const List<Value>& carried, const List<List<Int>>& growing) {
  const auto covers = [](const List<Int>& groups, Value value) { return groups.size() == value.shape().size(); };
  if (!growing.empty() && !std::equal(growing.begin(), growing.end(), carried.begin(), carried.end(), covers)) {
    refuse("loop: each axis of each carried value needs a group, or -1");
  }
  Symbols<Int> symbols;
  List<Shape> shapes;
  for (std::size_t i = 0; i < carried.size(); ++i) {
    Shape& shape = shapes.emplace_back(carried[i].shape());
    for (std::size_t axis = 0; !growing.empty() && axis < shape.size(); ++axis) {
      if (growing[i][axis].value() >= 0) shape[axis] = symbols.of(*this, growing[i][axis]);
    }
  }
  open_graph();
  const Size index = item(input("", DType::int64, {}), std::nullopt, 0);
  input("", DType::bool_, {});
  List<Value> inside;
  for (std::size_t i = 0; i < carried.size(); ++i) inside.push_back(input("", carried[i].dtype(), shapes[i]));
  return {index, inside};
}

List<Value> Builder::end_loop(std::optional<Size> count, const List<Value>& going, const List<Value>& first,
                              const List<Value>& last, const List<Value>& stacked,
                              const List<std::tuple<Value, Int>>& pieces) {
  if (depth() == 0 || graph().inputs.size() != first.size() + 2 || last.size() != first.size()) {
    refuse("loop: the carried values do not match those of an open loop");
  }
  if (!going.empty() && going.size() != 2) refuse("loop: a condition is needed before the loop and after an iteration");
  for (const Value flag : going) require_flag("loop", flag);
  List<std::optional<Value>> inputs{going.empty() ? std::nullopt : std::optional(going[0])};
  List<Value> outputs{going.empty() ? graph().inputs[1] : going[1]};
  for (std::size_t i = 0; i < first.size(); ++i) {
    require_carried(first[i], graph().inputs[2 + i], last[i]);
    inputs.push_back(first[i]);
    outputs.push_back(last[i]);
  }
  for (const Value value : stacked) outputs.push_back(value);
  List<Int> axes;
  for (const auto& [piece, axis] : pieces) {
    if (axis < -piece.rank() || axis >= piece.rank()) {
      refuse("loop: " + type_text(piece) + " has no axis " + text(axis) + " to be joined along");
    }
    outputs.push_back(piece);
    axes.push_back(int_mod(axis, piece.rank()));
  }
  List<DType> dtypes;
  for (std::size_t i = 1; i < outputs.size(); ++i) dtypes.push_back(outputs[i].dtype());
  const Graph& body = close_graph(std::move(outputs));
  List<Attribute> attributes{{"count", count}, {"body", body}};
  if (!axes.empty()) attributes.push_back({"joined", axes});
  return emit("loop", std::move(inputs), std::move(attributes), dtypes,
              [&] { return loop_shapes(*this, body, first, going.empty() ? count : std::nullopt, axes); });
}

List<Value> Builder::join_branches(Value flag, const Graph& then, const Graph& otherwise, std::optional<bool> taken) {
  require_flag("if", flag);
  if (then.outputs.size() != otherwise.outputs.size()) refuse("if: the branches give different numbers of values");
  List<DType> dtypes;
  for (std::size_t i = 0; i < then.outputs.size(); ++i) {
    const Value a = then.outputs[i], b = otherwise.outputs[i];
    if (a.dtype() != b.dtype() || a.rank() != b.rank()) {
      refuse("if: one branch gives " + type_text(a) + ", the other " + type_text(b));
    }
    dtypes.push_back(a.dtype());
  }
  return emit("if", {flag}, {{"then_branch", then}, {"else_branch", otherwise}}, dtypes, [&] {
    const Inside inside{&then, &otherwise};
    Symbols<std::pair<Size, Size>> symbols;
    List<Shape> shapes;
    for (std::size_t i = 0; i < then.outputs.size(); ++i) {
      Shape& shape = shapes.emplace_back(then.outputs[i].shape());
      for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        const Size a = shape[axis], b = otherwise.outputs[i].shape()[axis];
        if (a == b && !inside.contains(a)) continue;
        const Bounds hull{std::max<std::int64_t>(std::min(bounds(a).low, bounds(b).low), 0),
                          std::max<std::int64_t>({bounds(a).high, bounds(b).high, 0})};
        shape[axis] = symbols.of(*this, {a, b}, taken ? example_of(*taken ? a : b) : std::nullopt, hull);
      }
    }
    return shapes;
  });
}

bool Builder::differentiates(const List<Value>& outputs) const {
  for (const Value value : outputs) {
    if (category(value.dtype()) >= Category::floating) return differentiating;
  }
  return false;
}

List<Value> Builder::begin_gradient(const List<Value>& outputs) {
  differentiating = false;
  open_graph();
  List<Value> gradients;
  for (const Value value : outputs) gradients.push_back(input("", value.dtype(), value.shape()));
  return gradients;
}

List<Value> Builder::end_gradient(const List<Value>& outputs, const List<std::optional<Value>>& arguments,
                                  const List<std::optional<Value>>& gradients) {
  if (arguments.size() != gradients.size()) {
    refuse("there are " + text(Int(gradients.size())) + " gradients for " + text(Int(arguments.size())) + " tensors");
  }
  List<std::optional<Value>> inputs(outputs.begin(), outputs.end());
  List<Value> flowing;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (!arguments[i] || !gradients[i]) continue;
    inputs.push_back(arguments[i]);
    flowing.push_back(*gradients[i]);
  }
  const Graph& backward = close_graph(std::move(flowing));
  differentiating = true;
  List<DType> dtypes;
  List<Shape> shapes;
  for (const Value value : outputs) {
    dtypes.push_back(value.dtype());
    shapes.push_back(value.shape());
  }
  return emit("custom_gradient", std::move(inputs), {{"backward", backward}}, dtypes, [&] { return shapes; });
}

}  // namespace popgen
