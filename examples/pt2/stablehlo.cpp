// The target's rewrites have made each choice. `hlo_X` is `stablehlo.X`, so all that is left is how things are spelled.
#include "stablehlo.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <utility>

using popgen::Boxed, popgen::DType, popgen::Node, popgen::Scalar, popgen::Shape, popgen::Value;
using std::string;

namespace {

template <class Items, class Spell>
string listed(const Items& items, Spell spell, const char* gap = ", ") {
  string text;
  bool is_first = true;
  for (const auto& item : items) text += (std::exchange(is_first, false) ? "" : gap) + spell(item);
  return text;
}

string number(popgen::Size size) {
  if (!size.is_fixed()) throw std::runtime_error("a size depends on data");
  return std::to_string(size.fixed());
}

string numbers(const Shape& sizes) { return listed(sizes, number); }

string type_of(DType dtype, const Shape& shape = {}) {
  if (category(dtype) == popgen::Category::complex) throw std::runtime_error("this program prints no complex numbers");
  const char* family = dtype == DType::bfloat16 ? "bf" : category(dtype) == popgen::Category::floating ? "f"
                       : popgen::is_unsigned(dtype) ? "ui" : "i";
  const string element = dtype == DType::bool_ ? "i1" : family + std::to_string(popgen::bits(dtype));
  return "tensor<" + listed(shape, [](popgen::Size size) { return number(size) + "x"; }, "") + element + ">";
}

string hexadecimal(std::string_view bytes) {
  string text(2 * bytes.size(), 0);
  for (std::size_t i = 0; i < text.size(); ++i) text[i] = "0123456789ABCDEF"[bytes[i / 2] >> (i % 2 ? 0 : 4) & 15];
  return text;
}

string in_quotes(std::string_view text) {
  const auto spell = [](char c) { return c < 32 || c > 126 || c == '"' || c == '\\' ? "\\" + hexadecimal({&c, 1}) : string{c}; };
  return '"' + listed(text, spell, "") + '"';
}

string literal(Scalar element, DType dtype) {
  if (dtype == DType::bool_) return element.integer() ? "true" : "false";
  if (dtype == DType::uint64) return std::to_string(std::uint64_t(element.integer()));
  if (category(dtype) != popgen::Category::floating) return std::to_string(element.integer());
  char text[32];
  if (const double x = element.real(); std::isfinite(x)) {
    std::snprintf(text, sizeof text, "%.17e", x);
  } else {  // Only its bits can spell it: the sign, an exponent of all ones, and for NaN the next bit.
    const int width = popgen::bits(dtype), exponent = width == 64 ? 11 : dtype == DType::float16 ? 5 : 8;
    const int ones = exponent + std::isnan(x);
    const auto bits = (std::uint64_t(x < 0) << ones | ((1ull << ones) - 1)) << (width - 1 - ones);
    std::snprintf(text, sizeof text, "0x%llX", bits);
  }
  return text;
}

// The attributes of a node. A few are gathered into one structure, and the rest are printed as they are.
class Attributes {
 public:
  explicit Attributes(const Node& node) {
    for (const auto& [name, value] : node.attributes) rest_[string(name)] = value;
    for (const char* shown_elsewhere : {"shape", "to", "body"}) rest_.erase(shown_elsewhere);
    if (node.op == "hlo_dot_general") {
      const string batch = "[" + numbers(axes(take("batch").scalar().integer())) + "]";
      const string left = inner(take("lhs_contracting_dimension")), right = inner(take("rhs_contracting_dimension"));
      add("dot_dimension_numbers", "#stablehlo.dot<lhs_batching_dimensions = " + batch +
                                       ", rhs_batching_dimensions = " + batch + ", lhs_contracting_dimensions = [" +
                                       left + "], rhs_contracting_dimensions = [" + right + "]>");
    } else if (node.op == "hlo_convolution") {
      const string space = numbers(axes(rest_.at("window_strides").items().size()));
      add("dimension_numbers", "#stablehlo.conv<[b, f, " + space + "]x[o, i, " + space + "]->[b, f, " + space + "]>");
      rest_["batch_group_count"] = 1;
    } else if (node.op == "hlo_gather") {
      rest_["collapsed_slice_dims"] = rest_.at("start_index_map");
      gather("dimension_numbers", "gather", {"offset_dims", "collapsed_slice_dims", "start_index_map"});
    } else if (node.op == "hlo_scatter") {
      rest_["scatter_dims_to_operand_dims"] = rest_.at("inserted_window_dims");
      gather("scatter_dimension_numbers", "scatter",
             {"update_window_dims", "inserted_window_dims", "scatter_dims_to_operand_dims"});
    } else if (node.op == "hlo_sort") {
      take("comparison_direction");
      add("is_stable", "true");
    } else if (node.op == "hlo_dynamic_slice") {
      rest_["slice_sizes"] = node.outputs[0].shape();
    } else if (node.op == "hlo_rng") {
      rest_["rng_distribution"] = "UNIFORM";
    }
    for (const auto& [name, value] : rest_) add(name, spelled(name, value));
  }

  string text;

 private:
  static Shape axes(std::size_t count) {
    std::vector<std::int64_t> found(count);
    std::iota(found.begin(), found.end(), 0);
    return {found.begin(), found.end()};
  }
  static string inner(const Boxed& value) {
    return value.kind() == Boxed::Kind::scalar ? number(value.scalar().size()) : listed(value.items(), inner);
  }
  static string spelled(const string& name, const Boxed& value) {
    if (value.kind() == Boxed::Kind::string) return "#stablehlo<" + name + " " + value.string() + ">";
    if (value.kind() == Boxed::Kind::scalar) return inner(value) + " : i64";
    const auto& items = value.items();
    if (name != "padding") return items.empty() ? "array<i64>" : "array<i64: " + inner(value) + ">";
    const auto pair = [&](popgen::Size i) {
      return "[" + inner(items[2 * i.fixed()]) + ", " + inner(items[2 * i.fixed() + 1]) + "]";
    };
    return "dense<[" + listed(axes(items.size() / 2), pair) + "]> : tensor<" + number(items.size() / 2) + "x2xi64>";
  }
  Boxed take(const string& name) {
    const Boxed value = rest_.at(name);
    rest_.erase(name);
    return value;
  }
  void add(const string& name, const string& value) { text += (text.empty() ? "" : ", ") + name + " = " + value; }
  void gather(const string& name, const string& kind, const std::vector<string>& lists) {
    const string fields = listed(lists, [&](const string& one) { return one + " = [" + inner(take(one)) + "]"; });
    add(name, "#stablehlo." + kind + "<" + fields + ", index_vector_dim = " + inner(take("index_vector_dim")) + ">");
  }

  std::map<string, Boxed> rest_;
};

struct Operand {
  string name, type;
};
using Operands = std::vector<Operand>;

string names(const Operands& all) { return listed(all, [](const Operand& one) { return one.name; }); }
string types(const Operands& all) { return listed(all, [](const Operand& one) { return one.type; }); }

const string flag = "tensor<i1>", code = "tensor<i32>";

string direction(const string& name) { return "comparison_direction = #stablehlo<comparison_direction " + name + ">"; }

class Printer {
 public:
  Printer(std::ostream& out, const std::function<string(Value)>& data) : out_(out), data_(data) {}

  Operand define(Value value) { return known_[value->index] = fresh(type_of(value.dtype(), value.shape())); }

  // A constant or a weight is printed where it is first used.
  Operand operand(Value value) {
    if (!known_.contains(value->index)) known_[value->index] = value->data ? constant(value) : weight(value);
    return known_[value->index];
  }

  // StableHLO cannot stop a run, so `failure` holds the number of the first check that failed, or 0.
  void check(const Node& node, int number) {
    known_[node.outputs[0]->index] = operand(node.inputs[0].value());
    const Operand own = one("select", {operand(node.inputs[1].value()), none(), dense(std::to_string(number), code)}, code);
    failure = failure ? one("select", {is_sound(), own, *failure}, code) : own;
  }

  // After a failed check, each float is NaN and all else the largest of its dtype.
  Operand result(Value value) {
    if (!failure) return operand(value);
    const DType dtype = value.dtype();
    const auto largest = ~0ull >> (64 - popgen::bits(dtype) + !popgen::is_unsigned(dtype));
    const bool is_float = category(dtype) == popgen::Category::floating;
    const string filler = is_float ? literal(double(NAN), dtype) : dtype == DType::bool_ ? "true" : std::to_string(largest);
    const Operand computed = operand(value);
    return one("select", {is_sound(), computed, dense(filler, computed.type)}, computed.type);
  }

  std::optional<Operand> failure;

  void print(const Node& node) {
    if (!node.op.starts_with("hlo_")) throw std::runtime_error("this program prints no `" + string(node.op) + "`");
    Operands operands, results;
    for (const auto& input : node.inputs) operands.push_back(operand(input.value()));
    for (const Value output : node.outputs) results.push_back(define(output));
    if (node.op == "hlo_rng") {
      const Shape& shape = node.outputs[0].shape();
      operands.push_back(dense(shape.empty() ? "" : "[" + numbers(shape) + "]", type_of(DType::int64, {shape.size()})));
    }
    const bool has_region = node.find("body") || node.op == "hlo_sort";
    out_ << "  " << operation(node.op.substr(4), operands, results, Attributes(node).text, has_region ? region(node) : "");
  }

 private:
  Operand fresh(const string& type) { return {"%" + std::to_string(count_++), type}; }

  static string operation(std::string_view name, const Operands& operands, const Operands& results,
                          const string& attributes = "", const string& region = "") {
    return names(results) + (results.empty() ? "" : " = ") + "\"stablehlo." + string(name) + "\"(" + names(operands) +
           ")" + region + " {" + attributes + "} : (" + types(operands) + ") -> (" + types(results) + ")\n";
  }

  Operand one(std::string_view name, const Operands& operands, const string& type, const string& attributes = "") {
    const Operand result = fresh(type);
    out_ << "  " << operation(name, operands, {result}, attributes);
    return result;
  }

  Operand dense(const string& elements, const string& type) {
    return one("constant", {}, type, "value = dense<" + elements + "> : " + type);
  }

  Operand none() { return dense("0", code); }
  Operand is_sound() { return one("compare", {*failure, none()}, flag, direction("EQ")); }

  Operand constant(Value value) {
    const string elements = listed(*value->data, [&](Scalar element) { return literal(element, value.dtype()); });
    const string type = type_of(value.dtype(), value.shape());
    if (value->data->size() <= 1) return dense(elements, type);
    return one("reshape", {dense("[" + elements + "]", type_of(value.dtype(), {value->data->size()}))}, type);
  }

  // Releases of MLIR differ in how they pack bools in hexadecimal, so those are stored as bytes.
  Operand weight(Value value) {
    const string bytes = data_(value), type = type_of(value.dtype(), value.shape());
    const string elements = bytes.empty() ? "" : "\"0x" + hexadecimal(bytes) + '"';
    if (value.dtype() != DType::bool_) return dense(elements, type);
    return one("convert", {dense(elements, type_of(DType::int8, value.shape()))}, type);
  }

  // It has two arguments for each result, and combines or compares the first two.
  string region(const Node& node) {
    Operands arguments;
    for (const Value output : node.outputs) {
      for (int i = 0; i < 2; ++i) arguments.push_back(fresh(type_of(output.dtype())));
    }
    const auto declared = [](const Operand& one) { return one.name + ": " + one.type; };
    string text = " ({\n  ^bb0(" + listed(arguments, declared) + "):\n    ";
    const auto step = [&](std::string_view name, const Operands& operands, const string& type, const string& given = "") {
      const Operand result = fresh(type);
      text += operation(name, operands, {result}, given) + "    ";
      return result;
    };
    const Operand a = arguments[0], b = arguments[1];
    Operand result = b;
    if (node.op == "hlo_sort") {
      result = step("compare", {a, b}, flag, direction(node.find("comparison_direction")->string()));
    } else if (const string& body = node.find("body")->string(); body == "GT" || body == "LT") {
      const Operands tests = {step("compare", {a, b}, flag, direction(body)), step("compare", {a, a}, flag, direction("NE"))};
      result = step("select", {step("or", tests, flag), a, b}, a.type);
    } else if (!body.empty()) {
      result = step(body, {a, b}, a.type);
    }
    return text + operation("return", {result}, {}) + "  })";
  }

  std::ostream& out_;
  const std::function<string(Value)>& data_;
  std::map<std::size_t, Operand> known_;
  std::size_t count_ = 0;
};

}  // namespace

void write_stablehlo(std::ostream& out, const popgen::Program& program, const std::function<string(Value)>& data,
                     const std::function<string(int)>& place) {
  const popgen::Graph& graph = program.graph();
  Printer printer(out, data);
  const auto named = [](const string& name) { return " {popgen.name = " + in_quotes(name) + "}"; };
  const auto input = [&](Value value) {
    const Operand operand = printer.define(value);
    return operand.name + ": " + operand.type + named(value->name);
  };
  std::size_t position = 0;
  const auto output = [&](Value value) {
    return type_of(value.dtype(), value.shape()) + named(program.output_names.at(position++));
  };
  std::vector<string> messages;
  for (const Node* node : graph.nodes) {
    if (node->op == "checked") messages.push_back(node->find("message")->string() + " (" + place(node->origin) + ")");
  }
  // A bool has no spare value that could show a failed check.
  const auto is_bool = [](Value value) { return value.dtype() == DType::bool_; };
  const bool reports = !messages.empty() && std::ranges::any_of(graph.outputs, is_bool);
  out << "func.func @main(" << listed(graph.inputs, input) << ") -> (" << listed(graph.outputs, output)
      << (reports ? ", " + code + named("popgen.failure") : "") << ") attributes {popgen.checks = ["
      << listed(messages, in_quotes) << "]} {\n";
  int checks = 0;
  for (const Node* node : graph.nodes) {
    try {
      node->op == "checked" ? printer.check(*node, ++checks) : printer.print(*node);
    } catch (const std::runtime_error& error) {
      throw std::runtime_error("cannot write " + place(node->origin) + ": " + error.what());
    }
  }
  Operands results;
  for (const Value value : graph.outputs) results.push_back(printer.result(value));
  if (reports) results.push_back(*printer.failure);
  out << "  \"func.return\"(" << names(results) << ") : (" << types(results) << ") -> ()\n}\n";
}
