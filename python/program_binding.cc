#include <memory>
#include <optional>
#include <set>

#include "frontend/capture/equivalence.h"
#include "frontend/capture/linking.h"
#include "frontend/pt2/load.h"
#include "ir/alias_analysis.h"
#include "ir/checkpoint/binding.h"
#include "ir/diagnostic.h"
#include "ir/effects.h"
#include "ir/explain.h"
#include "ir/file.h"
#include "ir/printer.h"
#include "ir/python_calls.h"
#include "ir/tensors.h"
#include "ir/weight_inputs.h"
#include "passes/manager/replay.h"
#include "pybind11/stl.h"
#include "python/bindings.h"
#include "python/calls.h"
#include "python/errors.h"
#include "python/matching_bindings.h"
#include "python/trees.h"
#include "runtime/arguments.h"
#include "runtime/module.h"

namespace wick::python {
namespace {

template <typename Work>
auto WithoutGil(Work work) {
  const py::gil_scoped_release release;
  return work();
}

ir::Operand ToMetadata(py::handle value, int depth = 0) {
  constexpr int kMaxDepth = 32;
  if (depth < kMaxDepth &&
      (PyList_Check(value.ptr()) || PyTuple_Check(value.ptr()))) {
    ir::Operand::List items;
    for (py::handle item : value) items.push_back(ToMetadata(item, depth + 1));
    return items;
  }
  if (std::optional<ir::Operand> constant = ToConstant(value)) return *constant;
  throw py::type_error(
      "metadata holds None, numbers, strings and lists of them, not " +
      py::repr(value).cast<std::string>());
}

absl::StatusOr<runtime::Stack> Bind(const ir::Method& method,
                                    const py::tuple& positional,
                                    const py::dict& keywords) {
  runtime::Arguments arguments;
  const FlattenOptions options{.opens_objects = true};
  arguments.positional = Flatten(positional, arguments.leaves, options);
  arguments.keywords = Flatten(keywords, arguments.leaves, options);
  return runtime::BindArguments(method, arguments);
}

class Program {
 public:
  explicit Program(ir::Program program)
      : program_(std::make_shared<ir::Program>(std::move(program))) {}

  const ir::Program& get() const { return *program_; }
  const std::shared_ptr<const ir::Program>& share() const { return program_; }

  // It keeps the GIL, so only one thread makes the module.
  Module& Prepare() {
    if (!module_) {
      Check(ir::RequireBound(*program_));
      module_ = Unwrap(Module::Create(program_, {.gradients = true}));
    }
    return *module_;
  }

  Program NewInstance() { return {program_, Unwrap(Prepare().NewInstance())}; }

  const ir::Method& MethodNamed(const std::string& name) const {
    const ir::Method* found = name.empty() && !program_->methods.empty()
                                  ? &program_->methods.front()
                                  : program_->FindMethod(name);
    if (found == nullptr)
      throw py::value_error("the program has no method '" + name + "'");
    return *found;
  }

  py::object Call(const std::string& name, const py::tuple& positional,
                  const py::dict& keywords, py::handle classes) {
    const Module& module = Prepare();
    const ir::Method& method = MethodNamed(name);
    const auto call = [&](runtime::Stack inputs) {
      return Unwrap(WithoutGil([&] {
                      return module.CallFlat(std::move(inputs), {name});
                    }),
                    "InputError");
    };
    return CallFromPython(method, positional, keywords, classes, call);
  }

  Program Run(const Pipeline& pipeline,
              const std::string& dump_directory) const {
    return Program(Unwrap(WithoutGil([&] {
      return RunPipelineWithReplay(*program_, pipeline, {dump_directory}, "");
    })));
  }

 private:
  Program(std::shared_ptr<const ir::Program> program, Module module)
      : program_(std::move(program)), module_(std::move(module)) {}

  std::shared_ptr<const ir::Program> program_;
  std::optional<Module> module_;
};

// These two need no module, and so no weights.
py::dict InputsOf(const Program& self, const std::string& name) {
  const ir::Method& method = self.MethodNamed(name);
  const auto& arguments =
      self.get().FindFunction(method.function)->body().arguments();
  const std::vector<std::string> paths = method.InputPaths();
  py::dict types;
  for (size_t i = 0; i < paths.size(); ++i)
    types[py::str(paths[i])] = arguments.at(i)->type().ToString();
  return types;
}

py::dict OutputsOf(const Program& self, const std::string& name) {
  const ir::Method& method = self.MethodNamed(name);
  const auto& results = self.get().FindFunction(method.function)->result_types;
  const std::vector<std::string> paths = method.OutputPaths();
  py::dict types;
  for (size_t i = 0; i < paths.size(); ++i)
    types[py::str(paths[i])] = results.at(i).ToString();
  return types;
}

void AllowAnyOrder(ir::Tree& tree) {
  tree.any_order = tree.kind == ir::Tree::Kind::kDict;
  for (ir::Tree& child : tree.children) AllowAnyOrder(child);
}

// Whether the first method takes arguments of this form.
bool Accepts(const Program& self, const py::tuple& positional,
             const py::dict& keywords) {
  const ir::Method& method = self.get().methods.at(0);
  const absl::StatusOr<runtime::Stack> inputs =
      Bind(method, positional, keywords);
  return inputs.ok() &&
         runtime::CheckInputs(method, *self.get().FindFunction(method.function),
                              {}, *inputs)
             .ok();
}

// What decides whether a failed call can be taken back.
struct CallEffects {
  bool has_guards = false;
  bool writes_outside = false;  // In place, to an input or a state.
  bool draws_random = false;
};

CallEffects EffectsOfCalls(const Program& self) {
  CallEffects found;
  for (const auto& function : self.get().functions) {
    const ir::AliasAnalysis aliases(*function);
    for (const ir::Value* argument : function->body().arguments())
      found.writes_outside |= aliases.IsWritten(argument);
    for (const ir::Node* node : ir::CollectPreOrder(function->body())) {
      found.draws_random |= ir::EffectsOf(*node).draws_random;
      found.has_guards |= node->kind() == ir::NodeKind::kGuard ||
                          node->primitive() == ir::Primitive::kUnpack;
      found.writes_outside |= node->kind() == ir::NodeKind::kReadState &&
                              aliases.IsWritten(node->result());
    }
  }
  return found;
}

py::dict WeightsOf(const Program& self) {
  py::dict weights;
  for (const auto& [name, weight] : self.get().weights) {
    if (weight.data) weights[py::str(name)] = ir::ToTensor(weight);
  }
  return weights;
}

// Only those that a node reads, and not those that a state starts from.
std::set<std::string> UsedWeightsOf(const Program& self) {
  std::set<std::string> names;
  for (const auto& function : self.get().functions) {
    for (const ir::Node* node : ir::CollectPreOrder(function->body())) {
      if (node->kind() == ir::NodeKind::kParam) names.insert(node->name());
    }
  }
  return names;
}

Program WithWeightsAsInputs(
    const Program& self,
    const std::vector<std::pair<std::string, std::vector<std::string>>>& keys) {
  std::vector<ir::WeightInput> inputs;
  inputs.reserve(keys.size());
  for (const auto& [weight, own] : keys) inputs.push_back({weight, own});
  ir::Program copy = self.get().Clone();
  ir::MakeWeightsInputs(copy, std::move(inputs));
  return Program(std::move(copy));
}

// For each: what it calls, why, the lines that say where, and its recipe.
py::list PythonCallsOf(const Program& self) {
  auto text = [](const std::string& bytes) {
    return py::bytes(bytes).attr("decode")("utf-8", "replace");
  };
  py::list calls;
  for (const ir::Node* call : ir::FindPythonCalls(self.get())) {
    calls.append(py::make_tuple(text(ir::CalleeOf(*call)),
                                text(ir::ReasonForPython(*call)),
                                text(ir::Diagnostic("", call->origin, "", "")),
                                text(ir::RecipeOf(*call))));
  }
  return calls;
}

}  // namespace

py::object WrapProgram(ir::Program program) {
  return py::cast(Program(std::move(program)));
}

std::shared_ptr<const ir::Program> ProgramOf(py::handle native) {
  return native.cast<const Program&>().share();
}

void BindProgram(py::module_& module) {
  BindCodeLog(module);
  BindWatch(module);
  py::class_<CallEffects>(module, "CallEffects")
      .def_readonly("has_guards", &CallEffects::has_guards)
      .def_readonly("writes_outside", &CallEffects::writes_outside)
      .def_readonly("draws_random", &CallEffects::draws_random);
  py::class_<Program>(module, "Program")
      .def("accepts", Accepts)
      .def("effects", EffectsOfCalls)
      .def("weights", WeightsOf)
      .def("used_weights", UsedWeightsOf)
      .def("with_weights_as_inputs", WithWeightsAsInputs)
      .def("weight_inputs",
           [](const Program& self) {
             return ir::TakesWeights(self.get())
                        ? py::cast(ir::KeysOfWeightInputs(self.get()))
                        : py::none();
           })
      .def("python_calls", PythonCallsOf)
      .def("is_frozen", [](const Program& self) { return self.get().frozen; })
      .def("prepare", [](Program& self) { self.Prepare(); })
      .def("call", &Program::Call)
      .def("new_instance", &Program::NewInstance)
      .def("methods",
           [](const Program& self) {
             py::list names;
             for (const ir::Method& method : self.get().methods)
               names.append(method.name);
             return names;
           })
      .def("inputs", InputsOf)
      .def("outputs", OutputsOf)
      .def("get_state",
           [](Program& self) {
             const Module& prepared = self.Prepare();
             py::dict state;
             for (const auto& [name, value] :
                  WithoutGil([&] { return prepared.GetState(); })) {
               state[py::str(name)] = LeafToPython(value);
             }
             return state;
           })
      .def("set_state",
           [](Program& self, const py::dict& state) {
             Module& prepared = self.Prepare();
             Keywords values;
             for (auto [name, value] : state)
               values.emplace_back(name.cast<std::string>(),
                                   LeafFromPython(value));
             Check(WithoutGil([&] { return prepared.SetState(values); }),
                   "InputError");
           })
      .def("reset_state",
           [](Program& self) {
             Module& prepared = self.Prepare();
             Check(WithoutGil([&] { return prepared.ResetState(); }), "Error");
           })
      .def("run_passes",
           [](const Program& self, const std::string& spec, bool is_path,
              const std::string& dump) {
             return self.Run(Unwrap(is_path ? Pipeline::Read(spec)
                                            : Pipeline::Resolve(spec),
                                    "PipelineError"),
                             dump);
           })
      .def("save",
           [](const Program& self, const std::string& path) {
             Check(WithoutGil([&] { return ir::Save(self.get(), path); }),
                   "FileError");
           })
      .def("text",
           [](const Program& self) { return py::bytes(ir::Print(self.get())); })
      .def("explain",
           [](const Program& self) {
             return py::bytes(ir::Explain(self.get()));
           })
      .def("metadata",
           [](const Program& self) {
             py::dict metadata;
             for (const auto& [key, value] : self.get().metadata) {
               metadata[py::str(key)] = ToPython(value);
             }
             return metadata;
           })
      .def("with_metadata",
           [](const Program& self, const py::dict& metadata) {
             ir::Program copy = self.get().Clone();
             for (auto [key, value] : metadata) {
               copy.metadata[key.cast<std::string>()] = ToMetadata(value);
             }
             return Program(std::move(copy));
           })
      .def("with_any_key_order", [](const Program& self) {
        ir::Program copy = self.get().Clone();
        for (ir::Parameter& parameter : copy.methods.at(0).parameters) {
          AllowAnyOrder(parameter.tree);
        }
        return Program(std::move(copy));
      });
  module.def("load", [](const std::string& path, bool allow_unsafe_operators) {
    auto program = WithoutGil([&] {
      return LoadProgram(path,
                         {.allow_unsafe_operators = allow_unsafe_operators});
    });
    const bool is_sound = absl::IsUnimplemented(program.status());
    return Program(Unwrap(std::move(program),
                          is_sound ? "UnsupportedFileError" : "FileError"));
  });
  module.def("link", [](const std::vector<const Program*>& programs) {
    std::vector<const ir::Program*> parts;
    parts.reserve(programs.size());
    for (const Program* program : programs) parts.push_back(&program->get());
    return Program(Unwrap(capture::Link(parts), "CaptureError"));
  });
  module.def("same_computation", [](const Program& a, const Program& b) {
    return capture::ComputeTheSame(a.get(), b.get());
  });
}

}  // namespace wick::python
