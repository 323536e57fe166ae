#include "frontend/capture/control_flow.h"
#include "frontend/capture/list_recording.h"
#include "frontend/capture/skipped_products.h"
#include "frontend/capture/traced_number.h"
#include "frontend/capture/traced_tensor.h"
#include "ir/tensors.h"
#include "pybind11/stl.h"
#include "python/bindings.h"
#include "python/trees.h"

namespace wick::python {
namespace {

using capture::Column;
using capture::Path;
using capture::PathPtr;
using capture::Recorder;
using Paths = std::vector<PathPtr>;

Recorder& CurrentRecorder() {
  if (Recorder::Current() == nullptr)
    throw py::value_error("nothing is being captured");
  return *Recorder::Current();
}

capture::ControlFlow Flow() { return capture::ControlFlow(CurrentRecorder()); }

// `...` stands where a path has no value.
Column ToColumn(py::handle values) {
  Column column;
  for (py::handle value : values) {
    column.emplace_back();
    if (!value.is(py::ellipsis())) column.back() = LeafFromPython(value);
  }
  return column;
}

std::vector<Column> ToColumns(py::handle table) {
  std::vector<Column> columns;
  for (py::handle values : table) columns.push_back(ToColumn(values));
  return columns;
}

std::vector<c10::IValue> ToLeaves(py::handle values) {
  std::vector<c10::IValue> leaves;
  for (py::handle value : values) leaves.push_back(LeafFromPython(value));
  return leaves;
}

py::list ToList(const std::vector<c10::IValue>& leaves) {
  py::list objects;
  for (const c10::IValue& leaf : leaves) objects.append(LeafToPython(leaf));
  return objects;
}

capture::Number ToNumber(py::handle object) {
  Recorder& recorder = CurrentRecorder();
  const capture::Leaf leaf =
      recorder.TakeLeaf(LeafFromPython(object), *recorder.trace().path());
  return {leaf.operand, ir::ToConstant(leaf.example).value()};
}

void BindPaths(py::module_& module) {
  py::class_<Path, PathPtr>(module, "Path")
      .def_readonly("is_supposed", &Path::is_supposed)
      .def_readonly("is_logged", &Path::is_logged)
      .def_property_readonly(
          "refusal",
          [](const Path& self) { return std::string(self.refusal.message()); })
      .def_property_readonly("caught_error", [](const Path& self) {
        return std::string(self.caught_error.message());
      });
  module.def("open_path", [] { return CurrentRecorder().trace().path(); });
  module.def("begin_path", [](int tag, bool is_first) {
    return Flow().BeginPath(tag, is_first);
  });
  module.def("end_path", [] { Flow().EndPath(); });
  module.def("abandon", [](const Paths& paths) { Flow().Abandon(paths); });
  module.def("join", [](const Paths& paths, const Paths& raising,
                        py::handle columns, const std::string& reason) {
    return ToList(Flow().Join(paths, raising, ToColumns(columns), reason));
  });
  module.def("record_raise", [](const std::string& name,
                                const std::string& base, py::handle parts) {
    Flow().Raise(name, base, ToLeaves(parts));
  });
  module.def("require", [](py::handle condition, const std::string& name,
                           const std::string& message) {
    Flow().Require(ToNumber(condition), name, message);
  });
  module.def("learn_at_least", [](py::handle number, int64_t low) {
    CurrentRecorder().trace().LearnAtLeast(
        ir::IntValueOf(ToNumber(number).operand), low);
  });
  // Only for a result of a branch, or what a loop carries.
  module.def("set_name", [](py::handle leaf, const std::string& name) {
    Recorder& recorder = CurrentRecorder();
    ir::Value* value =
        recorder.TakeLeaf(LeafFromPython(leaf), *recorder.trace().path())
            .operand.value();
    if (value != nullptr && value->name().empty() &&
        (value->node() == nullptr || !value->node()->regions().empty())) {
      value->set_name(name);
    }
  });
  module.def("set_paused", [](bool is_paused) {
    CurrentRecorder().session().is_paused = is_paused;
  });
}

void BindLoops(py::module_& module) {
  module.def("describe_columns", [](const Paths& paths, py::handle columns) {
    return Flow().Describe(paths, ToColumns(columns));
  });
  module.def("begin_loop", [](int tag, const Paths& paths, py::handle columns) {
    return ToList(Flow().BeginLoop(tag, paths, ToColumns(columns)));
  });
  module.def("begin_body", [](py::handle condition) {
    return Flow().BeginBody(ToNumber(condition));
  });
  module.def("finish_loop", [](const PathPtr& body, const Paths& paths,
                               py::handle columns, py::handle examples) {
    return ToList(
        Flow().FinishLoop(body, paths, ToColumns(columns), ToColumn(examples)));
  });
}

void BindLists(py::module_& module) {
  module.def("apply_to_list",
             [](std::string_view primitive, const py::args& arguments) {
               return LeafToPython(capture::RecordListPrimitive(
                   CurrentRecorder(), ir::PrimitiveNamed(primitive).value(),
                   ToLeaves(arguments)));
             });
  module.def("add_list_input", [](const std::string& path, py::handle item) {
    capture::AddListInput(CurrentRecorder(), path,
                          LeafFromPython(item).toTensor());
  });
  module.def("supply_list_input", [](size_t index, py::handle example) {
    return LeafToPython(capture::SupplyListInput(CurrentRecorder(), index,
                                                 LeafFromPython(example)));
  });
  module.def("keep_lists_whole", [](bool keeps) {
    return std::exchange(CurrentRecorder().keeps_lists_whole, keeps);
  });
  // Returns the keys that the last call left unused.
  module.def("hide_arguments",
             [](std::string base_name, const py::dict& values) {
               auto& hidden = CurrentRecorder().hidden_arguments;
               py::list unused;
               for (const auto& [key, value] : std::exchange(hidden.values, {}))
                 unused.append(key);
               hidden.base_name = std::move(base_name);
               for (auto [key, value] : values) {
                 hidden.values[key.cast<std::variant<size_t, std::string>>()] =
                     LeafFromPython(value);
               }
               return unused;
             });
  module.def("is_traced_list", [](py::handle list) {
    return capture::TracedList::Behind(LeafFromPython(list)) != nullptr;
  });
  // While nothing is recorded: a leaf or a list of them, as the example has it.
  module.def("plain", [](py::handle value) {
    return LeafToPython(capture::ExampleOf(LeafFromPython(value)));
  });
  // A list that a loop appends to may be held anywhere, so it must change in
  // place.
  module.def("set_list_class", [](const py::list& list, const py::type& type) {
    auto* wanted = reinterpret_cast<PyTypeObject*>(type.ptr());
    PyTypeObject* old = Py_TYPE(list.ptr());
    for (PyTypeObject* each : {old, wanted}) {
      if (!PyType_IsSubtype(each, &PyList_Type) || each->tp_dictoffset != 0 ||
          each->tp_basicsize != PyList_Type.tp_basicsize) {
        throw py::type_error("the class must have the layout of a list");
      }
    }
    if (wanted != &PyList_Type) Py_INCREF(wanted);
    Py_SET_TYPE(list.ptr(), wanted);
    if (old != &PyList_Type) Py_DECREF(old);
  });
}

void BindSkipping(py::module_& module) {
  module.def("start_skipping_products", [](int64_t least_work,
                                           py::object give_up) {
    capture::StartSkippingProducts(least_work, [give_up = std::move(give_up)] {
      const py::gil_scoped_acquire gil;
      give_up();
    });
  });
  module.def("stop_skipping_products", capture::StopSkippingProducts);
  module.def("has_skipped_product",
             [] { return capture::HasSkippedProduct(); });
  module.def("set_has_skipped_product",
             [](bool has) { capture::HasSkippedProduct() = has; });
}

}  // namespace

void BindControlFlow(py::module_& module) {
  BindPaths(module);
  BindLoops(module);
  BindLists(module);
  BindSkipping(module);
}

}  // namespace wick::python
