// The extension module: a builder and its table with the methods that `popgen.ir.backend.Backend` calls.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "handles.h"
#include "popgen/lowering.h"
#include "popgen/printer.h"
#include "popgen/runtime.h"
#include "popgen/specified.h"

namespace popgen::python {
namespace {

using namespace nb::literals;
using Any = nb::handle;

struct Session {
  // A Python object as an argument of type `T`.
  template <class T>
  decltype(auto) as(Any object) const {
    if constexpr (rt::is_optional<T>) {
      return object.is_none() ? T() : T(as<typename T::value_type>(object));
    } else if constexpr (rt::is_list<T>) {
      T items;
      for (const Any item : object) items.push_back(as<typename T::value_type>(item));
      return items;
    } else if constexpr (rt::is_tuple<T>) {
      return T(as<std::tuple_element_t<0, T>>(object[0]), as<std::tuple_element_t<1, T>>(object[1]));
    } else if constexpr (std::same_as<T, Graph>) {
      return handles.boxed(object).graph();
    } else if constexpr (std::same_as<T, Size>) {
      const Scalar scalar = handles.boxed(object).scalar();
      if (!scalar.is_integral() && !scalar.is_symbolic()) refuse("a size must be an integer");
      return scalar.size();
    } else if constexpr (std::is_arithmetic_v<T> || std::same_as<T, std::string>) {
      return nb::cast<T>(object);
    } else {
      return unboxing::unboxed<T>(handles.boxed(object));
    }
  }

  template <class T>
  nb::object out(const T& result) {
    return handles.object(Boxed(result));
  }

  // An element of a constant may be an integer of any width, which a float dtype can hold.
  Scalar element(Any object, DType dtype) const {
    if (!PyLong_CheckExact(object.ptr())) return as<Scalar>(object);
    std::int64_t number = 0;
    if (nb::try_cast(object, number)) return number;
    // Rounding could bring it back into the range of int64.
    return category(dtype) == Category::integer ? rt::inf : nb::cast<double>(nb::float_(object));
  }

  nb::object lower(std::string_view name, Any arguments, int origin, Any meta_kernel) {
    List<Boxed> given;
    given.reserve(8);
    for (const Any argument : arguments) given.push_back(handles.boxed(argument));
    const auto ask = [&] {
      List<MetaOutput> outputs;
      for (const Any output : meta_kernel()) {
        outputs.push_back({as<DType>(output[0]), as<std::optional<Shape>>(output[1])});
      }
      return outputs;
    };
    // Only a lowering reads the kernel, and each call sets it anew, so it may dangle between calls.
    const MetaKernel kernel = ask;
    ir.meta_kernel = meta_kernel.is_none() ? nullptr : &kernel;
    ir.origin = origin;
    const nb::object result = handles.object(table.lower(ir, name, std::move(given)));
    nb::list writes;
    for (const auto& [position, written] : ir.writes) writes.append(nb::make_tuple(position.value(), out(written)));
    return nb::make_tuple(result, writes);
  }

  Builder ir;
  Table table;
  Handles handles{ir.program()};
};

template <class>
using AnyFor = Any;

// A method of the builder as one of the session.
template <class Result, class... Parameters>
auto forwarded(Result (Builder::*method)(Parameters...)) {
  return [method](Session& self, AnyFor<Parameters>... given) {
    const auto call = [&]() -> Result { return (self.ir.*method)(self.as<std::remove_cvref_t<Parameters>>(given)...); };
    if constexpr (std::is_void_v<Result>) {
      call();
    } else {
      return self.out(call());
    }
  };
}

void translate(const std::exception_ptr& thrown, void* python_class) {
  try {
    std::rethrow_exception(thrown);
  } catch (const LoweringError& error) {
    PyErr_SetString(static_cast<PyObject*>(python_class), error.what());
  }
}

}  // namespace

NB_MODULE(popgen_native, module) {
  // A back end may be alive when the interpreter exits.
  nb::set_leak_warnings(false);
  nb::object error = nb::module_::import_("popgen.errors").attr("LoweringError");
  nb::register_exception_translator(translate, error.release().ptr());

  nb::class_<Session>(module, "Session")
      .def("__init__",
           [](Session* self, Any default_float) {
             new (self) Session();
             self->ir.default_float = self->as<DType>(default_float);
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
      .def("input", forwarded(&Builder::input))
      .def("weight", forwarded(&Builder::weight))
      .def("wrap", forwarded(&Builder::wrap))
      .def("item", forwarded(&Builder::item), "value"_a, "example"_a = nb::none(), "low"_a = -huge)
      .def("check", forwarded(&Builder::check))
      .def("open_graph", forwarded(&Builder::open_graph))
      .def("close_graph", forwarded(&Builder::close_graph))
      .def("reopen_graph", forwarded(&Builder::reopen_graph))
      .def("join_branches", forwarded(&Builder::join_branches), "flag"_a, "then"_a, "otherwise"_a, "taken"_a.none())
      .def("begin_loop", forwarded(&Builder::begin_loop), "carried"_a, "growing"_a = nb::tuple())
      .def("end_loop", forwarded(&Builder::end_loop), "count"_a.none(), "going"_a, "first"_a, "last"_a, "stacked"_a,
           "joined"_a)
      .def("begin_gradient", forwarded(&Builder::begin_gradient))
      .def("end_gradient", forwarded(&Builder::end_gradient))
      .def("constant",
           [](Session& self, Any elements, Any dtype, Any shape) {
             List<Scalar> numbers;
             for (const Any element : elements) numbers.push_back(self.element(element, self.as<DType>(dtype)));
             return self.out(self.ir.constant(std::move(numbers), self.as<DType>(dtype), self.as<Shape>(shape)));
           })
      .def("tensor",
           [](Session& self, Any scalar, Any dtype) {
             return self.out(self.ir.tensor(self.element(scalar, self.as<DType>(dtype)), self.as<DType>(dtype)));
           })
      .def("symbol",
           [](Session& self, std::string name, std::optional<std::int64_t> example, std::int64_t low,
              std::int64_t high) { return self.out(self.ir.symbol(std::move(name), example, {low, high})); },
           "name"_a, "example"_a.none(), "low"_a, "high"_a)
      .def("applied", [](Session& self, std::string name,
                         Any sizes) { return self.out(sizes::applied(name, self.as<Shape>(sizes))); })
      .def_prop_rw("origin", [](Session& self) { return self.ir.origin; },
                   [](Session& self, int origin) { self.ir.origin = origin; })
      .def_prop_rw("torch_release", [](Session& self) { return self.ir.torch_release.value(); },
                   [](Session& self, int release) { self.ir.torch_release = release; })
      .def_prop_rw("is_reached", [](Session& self) { return self.ir.is_reached; },
                   [](Session& self, bool is_reached) { self.ir.is_reached = is_reached; })
      .def("set_differentiating", [](Session& self, bool on) { self.ir.differentiating = on; })
      .def("text",
           [](Session& self, Any outputs) {
             self.ir.set_outputs(self.as<List<Value>>(outputs));
             return to_text(self.ir.program());
           })
      .def("finish", [](Session& self) { return self.handles.finish(); });
}

}  // namespace popgen::python
