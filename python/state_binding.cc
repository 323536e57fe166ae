#include "frontend/capture/state_recording.h"
#include "pybind11/stl.h"
#include "python/bindings.h"
#include "python/trees.h"

namespace wick::python {
namespace {

using capture::StateValue;

capture::StateRecording States() {
  if (capture::Recorder::Current() == nullptr)
    throw py::value_error("nothing is being captured");
  return capture::StateRecording(*capture::Recorder::Current());
}

}  // namespace

void BindState(py::module_& module) {
  py::class_<StateValue>(module, "StateValue")
      .def(py::init([](py::handle plain, bool is_weight) {
        StateValue value = StateValue::Of(LeafFromPython(plain));
        if (!is_weight) value.weights.clear();
        return value;
      }))
      .def("copy", [](const StateValue& self) { return self; })
      .def("widen", &StateValue::Widen);
  module.def("take_over",
             [](const std::string& name, const at::Tensor& tensor) {
               States().TakeOver(name, tensor);
             });
  module.def(
      "declare_state", [](const std::string& name, const StateValue& value,
                          bool is_optional, py::handle start) {
        States().Declare(name, value, is_optional, LeafFromPython(start));
      });
  module.def("read_states", [](const py::dict& states) {
    std::vector<std::pair<std::string, c10::IValue>> examples;
    for (auto [name, value] : states) {
      examples.emplace_back(name.cast<std::string>(),
                            value.cast<const StateValue&>().example);
    }
    py::list values;
    for (const c10::IValue& value : States().Read(examples))
      values.append(LeafToPython(value));
    return values;
  });
  module.def("write_state", [](const std::string& name, py::handle value) {
    States().Write(name, LeafFromPython(value));
  });
  module.def("describe_state", [](py::handle value) {
    return States().Describe(LeafFromPython(value));
  });
}

}  // namespace wick::python
