#include "python/diversion_binding.h"

#include <stdexcept>
#include <utility>

namespace wick::python {
namespace {

namespace py = pybind11;

// The GIL guards it.
struct Diversion {
  PyTypeObject* type = nullptr;
  ternaryfunc original = nullptr;
  py::object handler;
  py::object exempt;
};

Diversion& TheDiversion() {
  static Diversion& diversion = *new Diversion();
  return diversion;
}

PyObject* Call(PyObject* self, PyObject* args, PyObject* kwargs) {
  const Diversion& diversion = TheDiversion();
  if (PySet_Contains(diversion.exempt.ptr(), self) == 1) {
    return diversion.original(self, args, kwargs);
  }
  const auto bound = py::reinterpret_steal<py::object>(
      PyMethod_New(diversion.handler.ptr(), self));
  return bound ? PyObject_Call(bound.ptr(), args, kwargs) : nullptr;
}

void DivertCalls(const py::type& type, py::function handler, py::set exempt) {
  Diversion& diversion = TheDiversion();
  if (diversion.type != nullptr) {
    throw std::logic_error("calls are diverted already");
  }
  diversion.type = reinterpret_cast<PyTypeObject*>(type.ptr());
  diversion.handler = std::move(handler);
  diversion.exempt = std::move(exempt);
  diversion.original = std::exchange(diversion.type->tp_call, &Call);
}

void EndDiversion() {
  Diversion& diversion = TheDiversion();
  if (diversion.type != nullptr) diversion.type->tp_call = diversion.original;
  diversion = {};
}

}  // namespace

void BindDiversion(py::module_& module) {
  module.def("divert_calls", &DivertCalls);
  module.def("end_diversion", &EndDiversion);
}

}  // namespace wick::python
