// What a rewrite can ask and do about the node that it is offered.
#include "popgen/site.h"

#include <algorithm>
#include <utility>

#include "driver.h"
#include "popgen/specified.h"

namespace popgen::rt {
namespace {

using Inputs = List<std::optional<Value>>;

// The last operand may be a list.
bool is_data(std::string_view letters, std::size_t position) {
  return !letters.empty() && letters[std::min(position, letters.size() - 1)] == 'T';
}

const Signature& signature(Builder& ir) { return *ir.driver->signature(ir.driver->node().op); }

template <class Map>
const auto& named(Builder& ir, const char* kind, const std::string& name, const Map& known) {
  const auto found = known.find(name);
  if (found == known.end()) {
    const std::string_view rule = ir.driver->rule().name;
    throw FaultyRule{{-1, joined({"the rule `", rule, "` asks for no known ", kind, ", `", name, "`"})}};
  }
  return found->second;
}

const auto& chosen(Builder& ir, const std::string& name) {
  const auto& given = ir.driver->settings.options;
  return named(ir, "option", name, given.contains(name) ? given : ir.driver->target.options);
}

// Fills a Mersenne Twister as Python's `random.Random(0)` does, so that both drivers draw the same numbers.
struct ZeroSeed {
  using result_type = std::uint32_t;

  template <class Words>
  void generate(Words words, Words end) const {
    std::vector<std::uint32_t> state(end - words, 19650218);
    const auto spread = [&](std::size_t i) { return state[i - 1] ^ state[i - 1] >> 30; };
    for (std::uint32_t i = 1; i < state.size(); ++i) state[i] = 1812433253u * spread(i) + i;
    for (std::uint32_t i = 1, step = 0; step < 2 * state.size() - 1; ++step) {
      state[i] = step < state.size() ? state[i] ^ spread(i) * 1664525u : (state[i] ^ spread(i) * 1566083941u) - i;
      if (++i == state.size()) state[0] = state[std::exchange(i, 1) - 1];
    }
    state[0] = 0x80000000;
    std::copy(state.begin(), state.end(), words);
  }
};

}  // namespace

std::string node_operator(Builder& ir) { return std::string(ir.driver->node().op); }

DType node_dtype(Builder& ir) { return ir.driver->dtype_of(ir.driver->node()).value_or(DType::bool_); }

Inputs node_inputs(Builder& ir) { return ir.driver->node().inputs; }

List<Value> node_outputs(Builder& ir) { return ir.driver->node().outputs; }

Value node_output(Builder& ir) { return ir.driver->node().outputs[0]; }

bool takes_data(Builder& ir, Int position) { return is_data(signature(ir).data_inputs, position.value()); }

bool gives_data(Builder& ir, Int position) { return is_data(signature(ir).data_outputs, position.value()); }

None check_copy(Builder& ir, const Inputs& inputs, const List<DType>& dtypes) {
  const Rewrite& rule = ir.driver->rule();
  const std::string misfit = rule.is_ours ? "" : faults::wrong_copy(ir, inputs, dtypes);
  if (misfit.empty()) return {};
  throw FaultyRule{{ir.origin, joined({"the rule `", rule.name, "` builds `", node_operator(ir), "` again ", misfit})}};
}

Value append_copy(Builder& ir, const Inputs& inputs) {
  const Node& node = ir.driver->node();
  const Node copy{node.op, inputs, node.attributes, node.origin};
  const Value output = node.outputs[0];
  const bool follows = gives_data(ir, 0) && output.dtype() == node_dtype(ir);
  const DType dtype = follows ? ir.driver->dtype_of(copy).value_or(output.dtype()) : output.dtype();
  return ir.driver->append(copy, dtype, output.shape());
}

List<Value> emit_copy(Builder& ir, const Inputs& inputs, const List<DType>& dtypes, const List<Shape>& shapes) {
  const Node& node = ir.driver->node();
  return ir.emit(node.op, inputs, node.attributes, dtypes, [&] { return shapes; }, !signature(ir).is_random);
}

std::string maker(std::optional<Value> value) {
  return value && (*value)->node ? std::string((*value)->node->op) : "";
}

Inputs inputs_of(Value value) { return value->node ? value->node->inputs : Inputs(); }

List<Value> outputs_of(Value value) { return value->node ? value->node->outputs : List<Value>(); }

bool is_weight(Builder& ir, Value value) { return !value->node && std::ranges::count(ir.program().weights, value) > 0; }

// A C++ program holds the data of its weights itself, so the nodes stay.
Value stored(Builder&, Value value) { return value; }

Int uses(Builder& ir, Value value) { return ir.driver->uses(value); }

bool fact(Builder& ir, const std::string& name, Value value) {
  return named(ir, "fact", name, ir.driver->settings.facts)(value);
}

Boxed held(const Node& node, std::string_view place) {
  if (place[0] > '9') {
    const Boxed* attribute = node.find(place);
    return attribute ? *attribute : Boxed();
  }
  const auto first = node.inputs.begin() + std::stoi(std::string(place));
  return place.ends_with(':') ? Boxed(Inputs(first, node.inputs.end())) : Boxed(*first);
}

bool is_legal(Builder& ir, const std::string& op, DType dtype) {
  return ir.driver->target.is_legal(op, dtype, ir.driver->settings.opset);
}

Int opset(Builder& ir) { return ir.driver->settings.opset; }

bool option(Builder& ir, const std::string& name) { return std::get<bool>(chosen(ir, name)); }

Int integer_option(Builder& ir, const std::string& name) { return std::get<std::int64_t>(chosen(ir, name)); }

std::string string_option(Builder& ir, const std::string& name) { return std::get<std::string>(chosen(ir, name)); }

double fixed_random(Builder& ir) {
  auto& random = ir.driver->random;
  if (ZeroSeed seed; !random) random.emplace(seed);
  const double high = (*random)() >> 5, low = (*random)() >> 6;
  return (high * 0x1p26 + low) * 0x1p-53;
}

None note(Builder& ir, const std::string& text) {
  ir.driver->notes.push_back({ir.origin, text});
  return {};
}

}  // namespace popgen::rt
