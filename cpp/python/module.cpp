// The extension module: a builder and its table behind the interface of `popgen.ir.backend.Backend`.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "handles.h"
#include "popgen/lowering.h"
#include "popgen/printer.h"
#include "popgen/runtime.h"

namespace popgen::python {
namespace {

using namespace nb::literals;
using Example = std::optional<std::int64_t>;

Size size_function(std::string_view function, Size a, Size b) {
  constexpr std::pair<std::string_view, Size (*)(Size, Size)> functions[] = {
      {"add", operator+},      {"sub", operator-},
      {"mul", operator*},      {"floordiv", sizes::floordiv},
      {"mod", sizes::mod},     {"min", sizes::minimum},
      {"max", sizes::maximum}, {"equal", sizes::equal},
      {"less", sizes::less},   {"less_equal", sizes::less_equal},
  };
  for (const auto& [name, apply] : functions) {
    if (name == function) return apply(a, b);
  }
  refuse(joined({"there is no function `", function, "` of sizes"}));
}

Size as_size(const Boxed& boxed) {
  const Scalar scalar = boxed.scalar();
  if (!scalar.is_integral() && scalar.tag() != Scalar::Tag::symbolic) refuse("a size must be an integer");
  return scalar.size();
}

struct Session {
  Boxed box(nb::handle object) const { return handles.boxed(object); }
  Value value(nb::handle object) const { return box(object).value(); }
  Size size(nb::handle object) const { return as_size(box(object)); }
  DType dtype(nb::handle object) const { return box(object).dtype(); }
  nb::object out(const Boxed& boxed) { return handles.object(boxed); }

  List<Value> values(nb::handle objects) const {
    List<Value> result;
    for (const nb::handle object : objects) result.push_back(value(object));
    return result;
  }

  List<std::optional<Value>> optional_values(nb::handle objects) const {
    List<std::optional<Value>> result;
    for (const nb::handle object : objects)
      result.push_back(object.is_none() ? std::nullopt : std::optional(value(object)));
    return result;
  }

  Shape shape(nb::handle objects) const {
    Shape result;
    for (const nb::handle object : objects) result.push_back(size(object));
    return result;
  }

  // An element of a constant may be an integer of any width, which a float dtype can hold.
  Scalar element(nb::handle object, DType dtype) const {
    if (!PyLong_CheckExact(object.ptr())) return box(object).scalar();
    std::int64_t number = 0;
    if (nb::try_cast(object, number)) return number;
    // Rounding could bring it back into the range of int64.
    return category(dtype) == Category::integer ? rt::inf : nb::cast<double>(nb::float_(object));
  }

  nb::object lower(std::string_view name, nb::handle arguments, int origin, nb::handle meta_kernel) {
    List<Boxed> given;
    given.reserve(8);
    for (const nb::handle argument : arguments) given.push_back(box(argument));
    const auto ask = [&] {
      List<MetaOutput> outputs;
      for (const nb::handle output : meta_kernel()) {
        const nb::object sizes = output[1];
        outputs.push_back({dtype(output[0]), sizes.is_none() ? std::nullopt : std::optional(shape(sizes))});
      }
      return outputs;
    };
    // Only a lowering reads the kernel, and each call sets it anew, so it may dangle between calls.
    const MetaKernel kernel = ask;
    ir.meta_kernel = meta_kernel.is_none() ? nullptr : &kernel;
    ir.origin = origin;
    const nb::object result = out(table.lower(ir, name, std::move(given)));
    nb::list writes;
    for (const auto& [position, written] : ir.writes) writes.append(nb::make_tuple(position.value(), out(written)));
    return nb::make_tuple(result, writes);
  }

  Builder ir;
  Table table;
  Handles handles{ir.program()};
};

void translate(const std::exception_ptr& thrown, void* python_class) {
  try {
    std::rethrow_exception(thrown);
  } catch (const LoweringError& error) {
    PyErr_SetString(static_cast<PyObject*>(python_class), error.what());
  }
}

}  // namespace

NB_MODULE(popgen_native, module) {
  using Any = nb::handle;
  // A back end may be alive when the interpreter exits.
  nb::set_leak_warnings(false);
  nb::object error = nb::module_::import_("popgen.errors").attr("LoweringError");
  nb::register_exception_translator(translate, error.release().ptr());

  nb::class_<Session>(module, "Session")
      .def("__init__",
           [](Session* self, Any default_float) {
             new (self) Session();
             self->ir.default_float = self->dtype(default_float);
           })
      .def("add_package",
           [](Session& self, std::uintptr_t entry_point) {
             List<Lowerings> files;
             reinterpret_cast<void (*)(List<Lowerings>*)>(entry_point)(&files);
             for (const Lowerings rows : files) self.table.add(rows);
           })
      .def("parameters",
           [](Session& self) {
             nb::dict rows;
             for (const Lowering* row : self.table.rows()) rows[nb::cast(row->name)] = row->parameters;
             return rows;
           })
      .def("lower", &Session::lower, "name"_a, "arguments"_a, "origin"_a = -1, "meta_kernel"_a = nb::none())
      .def("input",
           [](Session& self, std::string name, Any dtype, Any shape) {
             return self.out(self.ir.input(std::move(name), self.dtype(dtype), self.shape(shape)));
           })
      .def("weight",
           [](Session& self, std::string name, Any dtype, Any shape) {
             return self.out(self.ir.weight(std::move(name), self.dtype(dtype), self.shape(shape)));
           })
      .def("constant",
           [](Session& self, Any elements, Any dtype, Any shape) {
             List<Scalar> numbers;
             for (const Any element : elements) numbers.push_back(self.element(element, self.dtype(dtype)));
             return self.out(self.ir.constant(std::move(numbers), self.dtype(dtype), self.shape(shape)));
           })
      .def("tensor",
           [](Session& self, Any scalar, Any dtype) {
             return self.out(self.ir.tensor(self.element(scalar, self.dtype(dtype)), self.dtype(dtype)));
           })
      .def("wrap", [](Session& self, Any scalar) { return self.out(self.ir.wrap(self.box(scalar).scalar())); })
      .def(
          "symbol",
          [](Session& self, std::string name, Example example, std::int64_t low, std::int64_t high) {
            return self.out(self.ir.symbol(std::move(name), example, {low, high}));
          },
          "name"_a, "example"_a.none(), "low"_a, "high"_a)
      .def(
          "item",
          [](Session& self, Any value, Example example, std::int64_t low) {
            return self.out(self.ir.item(self.value(value), example, low));
          },
          "value"_a, "example"_a.none(), "low"_a)
      .def("size", [](Session& self, std::string_view function, Any a,
                      Any b) { return self.out(size_function(function, self.size(a), self.size(b))); })
      .def("check",
           [](Session& self, Any condition, const std::string& message, int origin) {
             self.ir.origin = origin;
             self.ir.check(self.size(condition), message);
           })
      .def("open_graph", [](Session& self) { self.ir.open_graph(); })
      .def("close_graph",
           [](Session& self, Any outputs) { return self.out(self.ir.close_graph(self.values(outputs))); })
      .def("reopen_graph", [](Session& self, Any graph) { self.ir.reopen_graph(self.box(graph).graph()); })
      .def(
          "join_branches",
          [](Session& self, Any flag, Any then, Any otherwise, int origin, std::optional<bool> taken) {
            self.ir.origin = origin;
            return self.out(
                self.ir.join_branches(self.value(flag), self.box(then).graph(), self.box(otherwise).graph(), taken));
          },
          "flag"_a, "then"_a, "otherwise"_a, "origin"_a, "taken"_a.none())
      .def("begin_loop",
           [](Session& self, Any carried, Any growing) {
             List<List<Int>> groups;
             for (const Any row : growing) {
               groups.emplace_back();
               for (const Any group : row) groups.back().push_back(nb::cast<std::int64_t>(group));
             }
             return self.out(self.ir.begin_loop(self.values(carried), groups));
           })
      .def(
          "end_loop",
          [](Session& self, Any count, Any going, Any first, Any last, Any stacked, int origin, Any joined) {
            self.ir.origin = origin;
            List<std::tuple<Value, Int>> pieces;
            for (const Any pair : joined) pieces.push_back({self.value(pair[0]), nb::cast<std::int64_t>(pair[1])});
            return self.out(self.ir.end_loop(count.is_none() ? std::nullopt : std::optional(self.size(count)),
                                             self.values(going), self.values(first), self.values(last),
                                             self.values(stacked), pieces));
          },
          "count"_a.none(), "going"_a, "first"_a, "last"_a, "stacked"_a, "origin"_a, "joined"_a)
      .def("set_torch_release", [](Session& self, std::int64_t release) { self.ir.torch_release = release; })
      .def("set_differentiating",
           [](Session& self, bool differentiating) { self.ir.differentiating = differentiating; })
      .def("begin_gradient",
           [](Session& self, Any outputs) { return self.out(self.ir.begin_gradient(self.values(outputs))); })
      .def("end_gradient",
           [](Session& self, Any outputs, Any arguments, Any gradients, int origin) {
             self.ir.origin = origin;
             return self.out(self.ir.end_gradient(self.values(outputs), self.optional_values(arguments),
                                                  self.optional_values(gradients)));
           })
      .def("text",
           [](Session& self, Any outputs) {
             self.ir.set_outputs(self.values(outputs));
             return to_text(self.ir.program());
           })
      .def("finish", [](Session& self) { return self.handles.finish(); });
}

}  // namespace popgen::python
