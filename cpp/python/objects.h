// Makes Python objects quickly, since that is most of the time that lowering in C++ takes.
#pragma once

#include <nanobind/nanobind.h>
#include <structmember.h>

#include <array>

#include "popgen/error.h"

namespace popgen::python {

namespace nb = nanobind;

inline nb::object checked(PyObject* object) {
  if (!object) throw nb::python_error();
  return nb::steal(object);
}

// A list of `convert(item)` for each item.
template <class Items, class Convert>
nb::object list_of(const Items& items, Convert convert) {
  nb::object list = checked(PyList_New(items.size()));
  for (Py_ssize_t i = 0; const auto& item : items) PyList_SET_ITEM(list.ptr(), i++, convert(item).release().ptr());
  return list;
}

// A class with `__slots__`, whose instances are filled in without running its `__init__`.
template <std::size_t count>
class SlotClass {
 public:
  SlotClass(nb::object type, const std::array<const char*, count>& slots) : type(std::move(type)) {
    if (nb::len(nb::object(this->type.attr("__slots__"))) != count)
      refuse("the binding does not know all the slots of a class");
    for (std::size_t i = 0; i < count; ++i) {
      const nb::object descriptor = this->type.attr(slots[i]);
      if (!Py_IS_TYPE(descriptor.ptr(), &PyMemberDescr_Type)) refuse(std::string(slots[i]) + " is no slot");
      offsets_[i] = reinterpret_cast<PyMemberDescrObject*>(descriptor.ptr())->d_member->offset;
    }
  }

  // Takes a value for each slot, in the constructor's order.
  nb::object operator()(const std::array<nb::handle, count>& values) const {
    auto* raw = reinterpret_cast<PyTypeObject*>(type.ptr());
    nb::object instance = checked(raw->tp_alloc(raw, 0));
    for (std::size_t i = 0; i < count; ++i) {
      *reinterpret_cast<PyObject**>(reinterpret_cast<char*>(instance.ptr()) + offsets_[i]) = values[i].inc_ref().ptr();
    }
    return instance;
  }

  const nb::object type;

 private:
  std::array<Py_ssize_t, count> offsets_;
};

// Holds off the cycle collector, which would search a growing graph again and again and find no garbage.
class CollectorPause {
 public:
  CollectorPause() = default;
  CollectorPause(const CollectorPause&) = delete;
  ~CollectorPause() {
    if (was_enabled_) PyGC_Enable();
  }

 private:
  const bool was_enabled_ = PyGC_Disable();
};

}  // namespace popgen::python
