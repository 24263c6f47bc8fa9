// The state that generated code builds a graph in.
#pragma once

#include "popgen/graph.h"

namespace popgen {

class Driver;
struct Program;

inline constexpr std::size_t max_nodes = 2'000'000;

// A borrowed function without parameters. It is far cheaper to compile than `std::function`.
template <class Result>
class Callback {
 public:
  template <class Function>
    requires(!std::same_as<Function, Callback>)
  Callback(const Function& function)
      : function_(&function), call_([](const void* f) -> Result { return (*static_cast<const Function*>(f))(); }) {}

  Result operator()() const { return call_(function_); }

 private:
  const void* function_;
  Result (*call_)(const void*);
};

// What PyTorch's meta kernel says of one output. It has no shape unless all input sizes are fixed.
struct MetaOutput {
  DType dtype;
  std::optional<Shape> shape;
};
using MetaKernel = Callback<List<MetaOutput>>;

// An operand under the name that error messages give it.
struct NamedOperand {
  std::string_view name;
  std::optional<Scalar> operand;
};

// A lowering states that its operator writes `value` into the argument at `position`.
struct Write {
  Int position;
  Value value;
};

// Appends checked nodes to the innermost open graph, and shares equal ones.
//
// It owns the program, so values and sizes last as long as it does. They must not be passed to another builder.
class Builder {
 public:
  Builder();
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder();

  const Program& program() const;

  // A new symbolic size. With no name, it is called `u` and its number.
  Size symbol(std::string name, std::optional<std::int64_t> example = {}, Bounds bounds = {0, huge});
  // A new input of the open graph. Each symbol must be the whole size of an axis of some input.
  Value input(std::string name, DType dtype, Shape shape);
  // A stored tensor.
  Value weight(std::string name, DType dtype, Shape shape);
  Value constant(List<Scalar> elements, DType dtype, const Shape& shape, bool weak = false);
  // States the outputs of the main graph. Those without a name get one when it is printed.
  void set_outputs(List<Value> values, List<std::string> names = {});

  Value size_tensor(const Shape& sizes, const Shape& shape);
  // The only element of an integer or bool tensor, which the caller knows to be at least `low`.
  Size item(Value value, std::optional<std::int64_t> example = {}, std::int64_t low = -huge);
  // A number, or a 0-d value that stands for one, as a weak value.
  Value wrap(Scalar scalar);
  // Anything as a tensor of `dtype` that is not weak.
  Value tensor(Scalar scalar, DType dtype);

  // The one dtype of operands that must agree. Numbers take the dtype of the tensors among them.
  DType bind(std::string_view op, DTypeSet allowed, const List<NamedOperand>& operands) const;
  // The outputs of a node, new or shared. The last of `dtypes` serves all further outputs.
  // The names of `op` and of the attributes are not copied.
  List<Value> emit(std::string_view op, List<std::optional<Value>> inputs, List<Attribute> attributes,
                   const List<DType>& dtypes, Callback<List<Shape>> shapes, bool share = true);
  // Makes every run fail in which `condition` is 0.
  void check(Truth condition, const std::string& message);

  void open_graph();
  // Opens a closed subgraph again, from the graph in which it was first opened. No node may hold it yet.
  void reopen_graph(const Graph& graph);
  const Graph& close_graph(List<Value> outputs);
  // How many subgraphs are open.
  std::size_t depth() const;
  // Opens a loop's body. Returns the number of the iteration, and the carried values as the body sees them.
  // `growing` has a number for each axis of each carried value: -1 where the size stays, and else a group. The axes of
  // a group may change from one iteration to the next, but must always have one size between them.
  std::tuple<Size, List<Value>> begin_loop(const List<Value>& carried, const List<List<Int>>& growing = {});
  // Closes the body. `going` is empty, or holds the condition before the loop and after an iteration.
  // Returns the carried values after the loop, then each of `stacked` with a new first axis over the iterations, then
  // each of `pieces` concatenated along its axis, on which its size may differ in each iteration.
  List<Value> end_loop(std::optional<Size> count, const List<Value>& going, const List<Value>& first,
                       const List<Value>& last, const List<Value>& stacked,
                       const List<std::tuple<Value, Int>>& pieces = {});
  // The outputs of `then` where `flag` is true, else those of `otherwise`. `taken` is the flag's example.
  List<Value> join_branches(Value flag, const Graph& then, const Graph& otherwise, std::optional<bool> taken = {});

  // Whether a lowering with these outputs has to record its own gradient.
  bool differentiates(const List<Value>& outputs) const;
  // Opens the subgraph that computes a gradient. Returns the gradients of `outputs`, which are its inputs.
  List<Value> begin_gradient(const List<Value>& outputs);
  // Closes it. Returns copies of `outputs` whose gradients flow to `arguments` through that subgraph alone.
  List<Value> end_gradient(const List<Value>& outputs, const List<std::optional<Value>>& arguments,
                           const List<std::optional<Value>>& gradients);

  // A number of the caller's choice, which each new node records.
  int origin = -1;
  DType default_float = DType::float32;
  bool is_reached = true;  // Whether a run on the example inputs is known to get to what is being built.
  Int torch_release = 213;  // As 100 * major + minor. Some gradients differ between releases.
  bool differentiating = false;
  const MetaKernel* meta_kernel = nullptr;
  List<Write> writes;
  Driver* driver = nullptr;  // Set while `legalise` runs.

 private:
  friend Driver;
  struct State;

  Program& own_program();
  Graph& graph() const;
  // Makes a graph that has nodes the open one, until `close_graph`.
  void enter(Graph& graph);
  // From now on, no earlier node or constant stands for an equal one.
  void forget_shared();
  Value new_value(DType dtype, Shape shape);

  State* state_;
};

}  // namespace popgen
