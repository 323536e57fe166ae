#include "python/gradient_binding.h"

#include "frontend/capture/backward_linking.h"
#include "pybind11/stl.h"
#include "python/bindings.h"
#include "python/errors.h"
#include "python/trees.h"
#include "runtime/module.h"

namespace wick::python {
namespace {

using Names = std::map<std::string, std::string>;

// Each of `backwards` is a program and its shared weights, or else a reason.
py::object WithBackwards(py::handle native, const py::dict& backwards,
                         const Names& lost_in_files) {
  ir::Program program = ProgramOf(native)->Clone();
  for (const auto& [weight, why] : lost_in_files)
    capture::MarkLostInFiles(program, weight, why);
  for (const auto& [key, outcome] : backwards) {
    capture::Backward backward;
    if (py::isinstance<py::str>(outcome)) {
      backward.why_missing = outcome.cast<std::string>();
    } else {
      const auto [own, shared] = outcome.cast<std::pair<py::object, Names>>();
      backward = {ProgramOf(own).get(), shared};
    }
    capture::LinkBackward(program, key.cast<std::string>(), backward);
  }
  return WrapProgram(std::move(program));
}

py::dict ParametersOf(py::handle native) {
  const Module module =
      Unwrap(Module::Create(ProgramOf(native), {.gradients = true}));
  py::dict parameters;
  for (const auto& [key, tensor] : Unwrap(module.NamedParameters()))
    parameters[py::str(key)] = LeafToPython(tensor);
  return parameters;
}

}  // namespace

void BindGradients(py::module_& module) {
  module.def("keys_of_backwards", [](py::handle native) {
    return capture::KeysOfBackwards(*ProgramOf(native));
  });
  module.def("with_backwards", WithBackwards);
  module.def("refuses_gradients", [](py::handle native) {
    return capture::RefusesGradients(*ProgramOf(native));
  });
  module.def("parameters_of", ParametersOf);
}

}  // namespace wick::python
