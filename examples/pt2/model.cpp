#include "model.h"

#include <set>

using popgen::Boxed, popgen::List, popgen::Value;

namespace {

// A union is an object with one key.
std::pair<std::string, const Json&> variant(const Json& value) {
  if (!value.is_object() || value.size() != 1) throw std::runtime_error("the archive has a malformed argument");
  return {value.begin().key(), value.begin().value()};
}

// `torch.ops.aten.add.Tensor` as `aten::add.Tensor`.
std::string overload_of(const Json& call) {
  std::string name = call.at("target");
  if (!name.starts_with("torch.ops.")) return name;
  name.erase(0, std::string_view("torch.ops.").size());
  const std::size_t dot = name.find('.');
  return dot == std::string::npos ? name : name.replace(dot, 1, "::");
}

// JSON has no infinity or NaN, so those are strings.
double real(const Json& number) {
  return number.is_string() ? std::stod(number.get<std::string>()) : number.get<double>();
}

// With fixed sizes, the export has decided this one.
constexpr std::string_view decided = "aten::_assert_tensor_metadata.default";

// As `bernoulli_.float`, and not as `__and__.Tensor`.
bool is_in_place(std::string_view overload) {
  return overload.find("_.") != std::string::npos && overload.find("__.") == std::string::npos;
}

// Specs take each tensor to be dense and row-major, which shows only in these.
bool addresses_memory(std::string_view overload) {
  for (const char* start : {"as_strided", "resize", "sym_stride", "sym_storage_offset", "sym_is_contiguous"}) {
    if (overload.starts_with(std::string("aten::") + start)) return true;
  }
  return false;
}

}  // namespace

Model::Model(const std::filesystem::path& path) : archive_(path) {
  Json program = archive_.json("models/model.json");
  if (program.at("schema_version").at("major") != 8) throw std::runtime_error("the archive's schema is not version 8");
  const Json& signature = program.at("graph_module").at("signature");
  graph_ = std::move(program.at("graph_module").at("graph"));
  const Json& calls = graph_.at("nodes");
  for (const Json& input : signature.at("input_specs")) declare(input);

  std::string missing;
  std::set<std::string> seen;
  for (std::size_t i = 0; i < calls.size(); ++i) {
    const std::string name = overload_of(calls[i]);
    if (name != decided && !table_.find(name) && seen.insert(name).second) missing += "\n  " + place(i);
  }
  if (!missing.empty()) {
    throw std::runtime_error("these calls have no spec; `run_decompositions()` turns most into Core ATen:" + missing);
  }
  for (ir.origin = 0; ir.origin < std::ssize(calls); ++ir.origin) {
    try {
      lower(calls[ir.origin]);
    } catch (const std::runtime_error& error) {
      throw std::runtime_error("cannot lower " + place(ir.origin) + ": " + error.what());
    }
  }
  ir.origin = -1;

  List<Value> outputs;
  List<std::string> names;
  for (const Json& output : graph_.at("outputs")) {
    const Boxed found = argument(output);
    if (found.kind() == Boxed::Kind::none) continue;
    outputs.push_back(ir.tensor(found.scalar(), popgen::scalar_type(found.scalar())));
    names.push_back(output.contains("as_tensor") ? output["as_tensor"].at("name").get<std::string>() : "number");
  }
  ir.set_outputs(outputs, names);
}

std::string Model::place(int origin) const {
  if (origin < 0) return "the model";
  const Json& call = graph_.at("nodes").at(origin);
  const std::string trace = call.at("metadata").value("stack_trace", "");
  const std::size_t start = trace.rfind("File \"");
  if (start == std::string::npos) return overload_of(call);
  return overload_of(call) + " at " + trace.substr(start, trace.find('\n', start) - start);
}

void Model::declare(const Json& input) {
  const auto [kind, fields] = variant(input);
  if (kind == "constant_input") return;  // The graph holds its value.
  const bool is_stored = kind == "parameter" || kind == "buffer" || kind == "tensor_constant";
  if (!is_stored && (kind != "user_input" || !fields.at("arg").contains("as_tensor"))) {
    throw std::runtime_error("an input is neither a tensor nor a constant: " + input.dump());
  }
  const std::string name = (is_stored ? fields.at("arg") : fields.at("arg").at("as_tensor")).at("name");
  const Layout layout(graph_.at("tensor_values").at(name));
  values_[name] = is_stored ? ir.weight(fields.at(kind + "_name"), layout.dtype, layout.shape())
                            : ir.input(name, layout.dtype, layout.shape());
}

void Model::lower(const Json& call) {
  const std::string name = overload_of(call);
  if (name == decided) return;
  std::map<std::string, Boxed, std::less<>> given;
  for (const Json& input : call.at("inputs")) {
    const Json& value = input.at("arg");
    given[input.at("name").get<std::string>()] = argument(value);
    if (input.at("name") == "self" && addresses_memory(name)) {
      const Layout layout(graph_.at("tensor_values").at(value.at("as_tensor").at("name").get<std::string>()));
      if (!layout.is_dense()) throw std::runtime_error("it addresses the memory of a tensor that is not contiguous");
    }
  }
  const Boxed results = table_.lower(ir, name, popgen::ordered_arguments(*table_.find(name), given));
  if (!ir.writes.empty() || is_in_place(name)) {
    throw std::runtime_error("it writes into a tensor; `run_decompositions()` gives a graph with no writes");
  }
  const Json& outputs = call.at("outputs");
  if (results.kind() != Boxed::Kind::tuple) return name_results(outputs.at(0), results);
  for (std::size_t i = 0; i < outputs.size(); ++i) name_results(outputs[i], results.items().at(i));
}

void Model::name_results(const Json& names, const Boxed& results) {
  const auto [kind, fields] = variant(names);
  if (kind == "as_tensors") {
    for (std::size_t i = 0; i < fields.size(); ++i) values_[fields.at(i).at("name")] = results.items().at(i);
  } else if (kind != "as_none") {
    values_[fields.at(kind == "as_tensor" ? "name" : "as_name")] = results;
  }
}

// The archive says what PyTorch found each tensor to be, which checks the spec that built it.
Value Model::tensor(const std::string& name) const {
  const Layout layout(graph_.at("tensor_values").at(name));
  if (!values_.contains(name)) throw std::runtime_error("`" + name + "` is read before it is computed");
  const Value value = values_.at(name).value();
  if (value.dtype() != layout.dtype || value.shape() != layout.shape()) {
    throw std::runtime_error("`" + name + "` has another dtype or shape than PyTorch gave it");
  }
  return value;
}

Boxed Model::argument(const Json& given) const {
  const auto [kind, value] = variant(given);
  if (kind == "as_none" || kind == "as_device" || kind == "as_layout" || kind == "as_memory_format") return {};
  if (kind == "as_tensor") return tensor(value.at("name"));
  if (kind == "as_int") return value.get<std::int64_t>();
  if (kind == "as_float") return real(value);
  if (kind == "as_bool") return value.get<bool>();
  if (kind == "as_string") return value.get<std::string>();
  if (kind == "as_scalar_type") return dtype_of(value);
  if (kind == "as_name" && values_.contains(value)) return values_.at(value);
  // These hold another union.
  if (kind == "as_optional_tensor" || kind == "as_sym_int" || kind == "as_sym_float" || kind == "as_sym_bool") {
    return argument(value);
  }
  if (!value.is_array()) throw std::runtime_error("this program takes no argument of the kind `" + kind + "`");
  List<Boxed> items;
  for (const Json& item : value) items.push_back(argument({{kind.substr(0, kind.size() - 1), item}}));
  return Boxed(Boxed::Kind::list, items);
}
