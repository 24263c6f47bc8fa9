// The primitives that only a rewrite can use. `popgen/passes/rewriting/site.py` has the twin of each.
#pragma once

#include "popgen/instances.h"

namespace popgen::rt {

// The node

std::string node_operator(Builder& ir);
DType node_dtype(Builder& ir);
List<std::optional<Value>> node_inputs(Builder& ir);
List<Value> node_outputs(Builder& ir);
Value node_output(Builder& ir);
Value kept(Builder& ir, const std::optional<List<std::optional<Value>>>& inputs);
List<Value> rebuilt(Builder& ir, const List<std::optional<Value>>& inputs, const List<DType>& dtypes);
List<Value> computed_in(Builder& ir, DType dtype);

// Looking back

std::string maker(Builder& ir, std::optional<Value> value);
List<std::optional<Value>> inputs_of(Builder& ir, Value value);
List<Value> outputs_of(Builder& ir, Value value);
bool is_weight(Builder& ir, Value value);
Value stored(Builder& ir, Value value);
List<double> numbers(Builder& ir, Value value);
double rounded(Builder& ir, double number, DType dtype);
Int uses(Builder& ir, Value value);
bool fact(Builder& ir, const std::string& name, Value value);
std::optional<List<Value>> listed(Builder& ir, std::optional<Value> value);

// What a node holds at a place: `0` for an input, `1:` for all inputs from there on, or the name of an attribute.
Boxed held(const Node& node, std::string_view place);

// That of the node that gives `value`.
template <class T>
T operand(std::optional<Value> value, std::string_view place) {
  return unboxing::unboxed<T>(held(*(*value)->node, place));
}

// The target

bool is_legal(Builder& ir, const std::string& op, DType dtype);
Int opset(Builder& ir);
bool option(Builder& ir, const std::string& name);
Int integer_option(Builder& ir, const std::string& name);
std::string string_option(Builder& ir, const std::string& name);
double fixed_random(Builder& ir);
None note(Builder& ir, const std::string& text);

}  // namespace popgen::rt
