// Hands Python a method in the terms of PyTorch's graphs.

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "frontend/fx/lowering.h"
#include "pybind11/stl.h"
#include "python/bindings.h"
#include "python/errors.h"
#include "python/graph_bindings.h"
#include "python/handles.h"

namespace wick::python {

namespace py = pybind11;

void BindLowering(py::module_& module) {
  using Self = Handle<fx::Lowered>;
  py::class_<Self>(module, "Lowered")
      .def(py::init([](py::handle native, const std::string& method,
                       std::optional<fx::Lengths> inputs,
                       std::optional<fx::Lengths> results) {
        return Self{std::make_shared<fx::Lowered>(
            Unwrap(fx::Lower(*ProgramOf(native), method,
                             {std::move(inputs), std::move(results)}),
                   "CaptureError"))};
      }))
      .def_property_readonly(
          "function",
          [](const Self& self) { return self.To(self->function.get()); })
      .def_property_readonly(
          "start", [](const Self& self) { return self.To(self->start.get()); })
      .def_property_readonly("buffers",
                             [](const Self& self) { return self->buffers; })
      .def("closure", [](const Self& self, const Handle<ir::Node>& node) {
        const fx::Closure& closure = self->closures.at(node.part.get());
        py::list values;
        for (const ir::Value* value : closure.values)
          values.append(self.To(value));
        return py::make_tuple(values, closure.written);
      });
}

}  // namespace wick::python
