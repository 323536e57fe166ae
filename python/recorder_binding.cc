#include <map>
#include <memory>

#include "ATen/core/dispatch/Dispatcher.h"
#include "frontend/capture/recorder.h"
#include "frontend/capture/traced_number.h"
#include "frontend/capture/traced_tensor.h"
#include "ir/diagnostic.h"
#include "ir/module_calls.h"
#include "ir/operators.h"
#include "ir/tensors.h"
#include "pybind11/stl.h"
#include "python/bindings.h"
#include "python/errors.h"
#include "python/trees.h"
#include "torch/csrc/autograd/python_variable.h"
#include "torch/csrc/utils/python_symnode.h"

namespace wick::python {
namespace {

using capture::Recorder;
using capture::TracedNumber;
using capture::TracedTensor;
using Location = std::shared_ptr<const ir::SourceLocation>;

// From a `Location` of wick._locations.
Location ToLocation(py::handle place) {
  auto [file, line, column, end, function, text] = place.cast<
      std::tuple<std::string, int, int, int, std::string, std::string>>();
  return std::make_shared<const ir::SourceLocation>(file, line, column, end,
                                                    function, text);
}

// Operators run with the GIL released, so each method takes it.
class PythonHost final : public capture::Host {
 public:
  PythonHost(py::object locate, py::object ask, py::object request_state,
             py::object tensor_class)
      : locate_(std::move(locate)),
        ask_(std::move(ask)),
        request_state_(std::move(request_state)),
        tensor_class_(std::move(tensor_class)) {}

  Location Locate() override {
    const py::gil_scoped_acquire gil;
    py::object place = locate_();
    auto& [kept_alive, location] = locations_[place.ptr()];
    if (!location) location = ToLocation(kept_alive = std::move(place));
    return location;
  }

  capture::Answer Ask(const capture::Question& question) override {
    const py::gil_scoped_acquire gil;
    const py::tuple answer = ask_(ToPython(question.example),
                                  question.varies_in_loop, question.is_count);
    return {ToConstant(answer[0]).value(), answer[1].cast<std::string>()};
  }

  void Present(const at::Tensor& traced) override {
    const py::gil_scoped_acquire gil;
    // The object then lives as long as the tensor, and is what Python gets for
    // it.
    PyObject* object = THPVariable_Wrap(
        traced, reinterpret_cast<PyTypeObject*>(tensor_class_.ptr()));
    if (object == nullptr) throw py::error_already_set();
    Py_DECREF(object);
  }

  c10::SymNode NumberBehind(const at::Tensor& wrapped) override {
    const py::gil_scoped_acquire gil;
    const py::object number =
        py::getattr(py::cast(wrapped), "_wrapped_number", py::none());
    return number.is_none() ? nullptr
                            : number.attr("node").cast<c10::SymNode>();
  }

  c10::SymNode Unwrap(c10::SymNode node) override {
    auto* wrapper = dynamic_cast<torch::impl::PythonSymNodeImpl*>(node.get());
    if (wrapper == nullptr) return node;
    const py::gil_scoped_acquire gil;
    const py::handle inner = wrapper->getPyObj();
    return py::isinstance<c10::SymNodeImpl>(inner) ? inner.cast<c10::SymNode>()
                                                   : node;
  }

  bool RequestState(const std::vector<at::Tensor>& tensors) override {
    const py::gil_scoped_acquire gil;
    return request_state_(tensors).cast<bool>();
  }

 private:
  py::object locate_;
  py::object ask_;
  py::object request_state_;
  py::object tensor_class_;
  std::map<PyObject*, std::pair<py::object, Location>> locations_;
};

capture::Number ToNumber(py::handle object) {
  if (std::optional<ir::Operand> constant = ToConstant(object)) {
    return capture::Number::Constant(*constant);
  }
  return TracedNumber::Of(object.attr("node").cast<c10::SymNode>()).number();
}

void BindTracedValues(py::module_& module) {
  module.def("is_traced_node", [](py::handle node) {
    return py::isinstance<c10::SymNodeImpl>(node) &&
           dynamic_cast<TracedNumber*>(node.cast<c10::SymNode>().get()) !=
               nullptr;
  });
  module.def(
      "apply", [](std::string_view primitive, py::handle a, py::handle b) {
        return LeafToPython(TracedNumber::ToIValue(
            TracedNumber(ToNumber(a))
                .Apply(ir::PrimitiveNamed(primitive).value(), ToNumber(b))));
      });
  module.def("fix", [](py::handle number) {
    return ToPython(TracedNumber(ToNumber(number)).Fix());
  });
  module.def("example_of", [](py::handle value) {
    if (!THPVariable_Check(value.ptr()))
      return ToPython(ToNumber(value).example);
    const TracedTensor* traced =
        TracedTensor::Of(THPVariable_Unpack(value.ptr()));
    return py::cast(traced ? traced->example()
                           : THPVariable_Unpack(value.ptr()));
  });
  // Not through the dispatcher, since `torch.tensor([x])` hides itself from the
  // recorder.
  module.def("item", [](const at::Tensor& tensor) {
    if (Recorder::Current() == nullptr) return LeafToPython(tensor.item());
    std::vector<c10::IValue> stack = {tensor};
    Recorder::Current()->Record(*ir::FindOperator("aten.item.default")->handle,
                                stack);
    return LeafToPython(stack[0]);
  });
  module.def("twin_of", [](const at::Tensor& tensor) {
    return Recorder::Current()->TwinOf(tensor);
  });
  module.def("known", [](py::handle number) {
    const capture::Number traced = ToNumber(number);
    if (traced.operand.is_constant()) return ToPython(traced.operand);
    const ir::Operand simplest = Recorder::Current()->trace().Simplest(traced);
    return simplest.is_constant() ? ToPython(simplest) : py::none();
  });
  // Defining __getitem__ made the class a sequence, which a tensor is not.
  module.def("clear_sequence_slots", [](const py::type& type) {
    PySequenceMethods& slots =
        *reinterpret_cast<PyTypeObject*>(type.ptr())->tp_as_sequence;
    slots.sq_item = nullptr;
    slots.sq_ass_item = nullptr;
  });
  module.def("refuse", [](std::string_view what, std::string_view why,
                          std::string_view fix) {
    if (Recorder::Current() != nullptr)
      Recorder::Current()->trace().Refuse(what, why, fix);
  });
  module.def(
      "diagnostic",
      [](std::string_view what, py::handle place, std::string_view why,
         std::string_view fix, const std::optional<std::string>& module_path) {
        const ir::ModuleCall call{module_path.value_or("")};
        return ir::Diagnostic(
            what, {ToLocation(place), module_path ? &call : nullptr}, why, fix);
      },
      py::arg("what"), py::arg("where"), py::arg("why"), py::arg("fix"),
      py::arg("module_path") = py::none());
  module.def("is_recording", [] {
    return Recorder::Current() != nullptr &&
           !Recorder::Current()->session().is_paused &&
           !c10::impl::tls_is_dispatch_key_excluded(capture::kRecordingKey);
  });
}

ir::Operand ToNote(py::handle value) {
  if (!PyList_Check(value.ptr()))
    return ToConstant(value).value_or(ir::Operand());
  ir::Operand::List items;
  for (py::handle item : value) items.push_back(ToNote(item));
  return items;
}

ir::Metadata ToMetadata(const py::dict& notes) {
  ir::Metadata metadata;
  for (auto [key, value] : notes)
    metadata[key.cast<std::string>()] = ToNote(value);
  return metadata;
}

// What a module takes or gives, as it was at one moment.
struct Passed {
  explicit Passed(py::object passed) : object(std::move(passed)) {
    tree = Flatten(object, leaves, {.numbers_are_leaves = false});
  }

  bool HasChanged() const {
    auto is_flat = [](const ir::Tree& part) {
      return std::ranges::none_of(part.children, &ir::Tree::is_container);
    };
    if (std::ranges::all_of(tree.children, is_flat)) return false;
    const Passed now(object);
    // A number's or a list's value is made anew each time.
    auto is_same = [](const c10::IValue& a, const c10::IValue& b) {
      if (!a.isList() || !b.isList())
        return a.isSymInt() || a.isSymFloat() || a.isSymBool() || a.is(b);
      return std::ranges::equal(a.toListRef(), b.toListRef(), &c10::IValue::is);
    };
    return now.tree != tree || !std::ranges::equal(now.leaves, leaves, is_same);
  }

  py::object object;
  ir::Tree tree;
  std::vector<c10::IValue> leaves;
};

struct PythonRecorder {
  PythonRecorder(std::string name, py::object locate, py::object ask,
                 py::object request_state, py::object tensor_class,
                 bool refuses_leftovers)
      : host(std::move(locate), std::move(ask), std::move(request_state),
             std::move(tensor_class)),
        recorder(host, std::move(name), refuses_leftovers) {}

  void AddParameter(std::string name, std::string_view kind,
                    std::optional<ir::Tree> tree, bool has_default,
                    py::handle default_value) {
    ir::Parameter parameter{
        std::move(name), ir::ParameterKindNamed(kind).value(),
        ir::Tree::Of(ir::Tree::Kind::kOpaque),
        has_default ? ToConstant(default_value) : std::nullopt};
    if (tree) {
      parameter.tree = *std::move(tree);
    } else if (parameter.default_value) {
      parameter.tree = ir::Tree::Constant(*parameter.default_value);
    }
    method.parameters.push_back(std::move(parameter));
  }

  void Enter(const std::string& path, py::object arguments) {
    Passed passed(std::move(arguments));
    recorder.EnterModule(path, passed.tree, passed.leaves);
    open_calls.push_back(std::move(passed));
  }

  void Exit(py::object result, const py::dict& notes) {
    const Passed before = std::move(open_calls.back());
    open_calls.pop_back();
    ir::Metadata metadata = ToMetadata(notes);
    if (metadata.contains(ir::call_note::kUnfinished)) {
      return recorder.ExitModule(ir::Tree::Of(ir::Tree::Kind::kOpaque), {},
                                 std::move(metadata));
    }
    if (before.HasChanged()) metadata[ir::call_note::kChangesArguments] = true;
    Passed passed(std::move(result));
    recorder.ExitModule(std::move(passed.tree), passed.leaves,
                        std::move(metadata));
  }

  py::object Finish(py::handle result) {
    std::vector<c10::IValue> leaves;
    method.result = Flatten(result, leaves);
    return WrapProgram(
        Unwrap(recorder.Finish(std::move(method), leaves), "CaptureError"));
  }

  PythonHost host;
  Recorder recorder;
  ir::Method method;
  std::vector<Passed> open_calls;
};

}  // namespace

void BindRecorder(py::module_& module) {
  BindTracedValues(module);
  BindControlFlow(module);
  BindState(module);
  using capture::OperatorLog;
  py::class_<OperatorLog>(module, "OperatorLog")
      .def(py::init<>())
      .def("__enter__", &OperatorLog::Start)
      .def("__exit__", [](OperatorLog& self, const py::args&) { self.Stop(); })
      .def("mark", &OperatorLog::Mark)
      .def("roll_back", &OperatorLog::RollBack)
      .def("find_departure", &OperatorLog::FindDeparture);
  module.def(
      "current_log", [] { return &Recorder::Current()->log(); },
      py::return_value_policy::reference);
  py::class_<PythonRecorder>(module, "Recorder")
      .def(py::init<std::string, py::object, py::object, py::object, py::object,
                    bool>())
      .def(
          "add_module",
          [](PythonRecorder& self, std::string path, std::string type,
             bool training, std::optional<std::string> same_as,
             const py::dict& notes) {
            self.recorder.AddModule({std::move(path), std::move(type), training,
                                     std::move(same_as), ToMetadata(notes)});
          })
      .def("add_weight",
           [](PythonRecorder& self, const std::string& key,
              std::string_view kind, const at::Tensor& tensor) {
             self.recorder.AddWeight(key, ir::WeightKeyKindNamed(kind).value(),
                                     tensor);
           })
      .def(
          "name_constant",
          [](PythonRecorder& self, std::string name, const at::Tensor& tensor) {
            self.recorder.NameConstant(std::move(name), tensor);
          })
      .def("add_parameter", &PythonRecorder::AddParameter)
      .def("add_input",
           [](PythonRecorder& self, const std::string& path,
              py::handle example) {
             self.recorder.AddInput(path, LeafFromPython(example));
           })
      .def("supply_input",
           [](PythonRecorder& self, size_t index, py::handle example) {
             return LeafToPython(
                 self.recorder.SupplyInput(index, LeafFromPython(example)));
           })
      .def("escapes",
           [](PythonRecorder& self) { return self.recorder.trace().escapes(); })
      .def("enter", &PythonRecorder::Enter)
      .def("exit", &PythonRecorder::Exit)
      .def("note_modes_read",
           [](PythonRecorder& self, const py::list& paths) {
             for (ir::ModuleCall& call :
                  self.recorder.trace().function().calls) {
               if (call.parent == nullptr)
                 call.metadata[ir::call_note::kModesRead] = ToNote(paths);
             }
           })
      .def("finish", &PythonRecorder::Finish)
      .def("take_log",
           [](PythonRecorder& self) { return std::move(self.recorder.log()); })
      .def("stop",
           [](PythonRecorder& self) {
             self.open_calls.clear();
             self.recorder.Stop();
           })
      .def(
          "refusal",
          [](PythonRecorder& self) {
            return std::string(self.recorder.trace().path()->refusal.message());
          })
      .def("count_leftovers", [](PythonRecorder& self) {
        return self.recorder.session().varying_values.load();
      });
}

}  // namespace wick::python
