#include <exception>
#include <memory>
#include <optional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "pybind11/stl.h"
#include "python/bindings.h"
#include "python/calls.h"
#include "python/errors.h"
#include "python/trees.h"
#include "runtime/tree/boundary_checks.h"
#include "runtime/tree/engine.h"
#include "runtime/tree/python_code.h"

namespace wick::python {
namespace {

using runtime::Arguments;
using runtime::Stack;
using tree::Site;

template <typename Work>
auto WithoutGil(Work work) {
  const py::gil_scoped_release release;
  return work();
}

Arguments FlattenAll(const py::tuple& positional, const py::dict& keywords) {
  Arguments arguments;
  arguments.positional = Flatten(positional, arguments.leaves);
  arguments.keywords = Flatten(keywords, arguments.leaves);
  return arguments;
}

std::vector<py::object> ToObjects(const Stack& leaves) {
  std::vector<py::object> objects;
  objects.reserve(leaves.size());
  for (const c10::IValue& leaf : leaves) objects.push_back(LeafToPython(leaf));
  return objects;
}

Stack ToLeaves(const py::list& objects) {
  Stack leaves;
  for (py::handle object : objects) leaves.push_back(LeafFromPython(object));
  return leaves;
}

// The modules of one call that go through Python, each to a function of an
// invocation. An exception from one comes out of the call as it is.
class Detours {
 public:
  explicit Detours(const py::dict& functions);

  const tree::Interceptors& get() const { return interceptors_; }

  template <typename Work>
  Stack Run(Work work) {
    absl::StatusOr<Stack> leaves = WithoutGil(work);
    if (!leaves.ok() && raised_)
      std::rethrow_exception(std::exchange(raised_, nullptr));
    return Unwrap(std::move(leaves), "InputError");
  }

 private:
  tree::Interceptors interceptors_;
  // Those of an outer call also run during an inner one.
  static thread_local std::exception_ptr raised_;
};

thread_local std::exception_ptr Detours::raised_;

struct PythonInvocation {
  tree::Invocation& get() const {
    if (invocation == nullptr) throw std::runtime_error("that call is over");
    return *invocation;
  }

  tree::Invocation* invocation;
};

Detours::Detours(const py::dict& functions) {
  for (auto [module, function] : functions) {
    tree::Interceptor& interceptor = interceptors_[module.cast<int>()];
    if (function.is_none()) continue;
    // `functions` outlives the call, and a handle can be copied without the
    // GIL.
    interceptor =
        [function](tree::Invocation& invocation) -> absl::StatusOr<Arguments> {
      const py::gil_scoped_acquire gil;
      const auto lent = std::make_shared<PythonInvocation>(&invocation);
      const absl::Cleanup take_back = [&] { lent->invocation = nullptr; };
      try {
        return FlattenAll(py::make_tuple(function(lent)), {});
      } catch (const py::error_already_set&) {
        raised_ = std::current_exception();
        return absl::UnknownError("a module has raised an exception");
      }
    };
  }
}

class Tree {
 public:
  Tree(std::unique_ptr<tree::Engine> engine, py::object classes)
      : engine_(std::move(engine)), classes_(std::move(classes)) {}

  tree::Engine& engine() const { return *engine_; }
  const tree::Layout& layout() const { return engine_->layout(); }
  const Site& site(int index) const { return layout().sites.at(index); }
  int IndexOf(const Site& site) const {
    return static_cast<int>(&site - layout().sites.data());
  }
  const ir::Method& method(const std::string& name) const {
    return *Unwrap(engine_->FindMethod(name));
  }

  tree::BoundaryChecks ChecksOf(int index, bool with_sizes) const {
    return {site(index), engine_->devices(), nullptr, with_sizes};
  }

  Tree Clone(const py::function& copy) const {
    auto copy_tensor = [&](const at::Tensor& tensor) {
      const py::gil_scoped_acquire gil;
      return copy(tensor).cast<at::Tensor>();
    };
    return {WithoutGil([&] { return engine_->Clone(copy_tensor); }), classes_};
  }

  py::object Nest(const ir::Tree& tree,
                  const std::vector<py::object>& leaves) const {
    return Unflatten(tree, leaves, classes_);
  }

  py::object CallWith(const std::string& name, const py::tuple& positional,
                      const py::dict& keywords, FlatCall call) const {
    return CallFromPython(method(name), positional, keywords, classes_, call);
  }

  py::object CallModel(const std::string& name, const py::tuple& positional,
                       const py::dict& keywords, const py::dict& functions,
                       bool checks_inputs) const {
    const ir::Method& called = method(name);
    return CallWith(name, positional, keywords, [&](Stack inputs) {
      Detours detours(functions);
      return detours.Run([&] {
        return engine_->CallModel(called, std::move(inputs), detours.get(), {},
                                  checks_inputs);
      });
    });
  }

  py::object CallAlone(int module, const py::tuple& positional,
                       const py::dict& keywords,
                       const py::dict& functions) const {
    const Arguments arguments = FlattenAll(positional, keywords);
    const Site& chosen =
        *Unwrap(engine_->Choose(module, arguments), "InputError");
    Detours detours(functions);
    return Nest(chosen.result, ToObjects(detours.Run([&] {
                  return engine_->CallAlone(chosen, arguments, detours.get(),
                                            {});
                })));
  }

 private:
  std::unique_ptr<tree::Engine> engine_;
  py::object classes_;
};

py::object Text(const std::string& bytes) {
  return py::bytes(bytes).attr("decode")("utf-8", "replace");
}

// The metadata under which capture lists the names that a module has.
constexpr const char* kAttributeNames = "attributes";

py::list DescribeModules(const Tree& self) {
  py::list modules;
  for (const tree::ModuleLayout& module : self.layout().modules) {
    const auto container =
        module.info->metadata.find(ir::module_note::kContainer);
    py::list attributes;
    for (const int index : module.attributes) {
      const tree::Attribute& attribute = self.layout().attributes[index];
      attributes.append(py::make_tuple(
          index, attribute.name, attribute.kind ? NameOf(*attribute.kind) : "",
          !attribute.states.empty(), attribute.is_used_elsewhere));
    }
    modules.append(py::make_tuple(
        module.info->path, module.info->class_name, module.info->training,
        module.reads_mode,
        container == module.info->metadata.end() ? py::none()
                                                 : ToPython(container->second),
        module.children, attributes, module.sites,
        ToPython(ir::ListIn(module.info->metadata, kAttributeNames))));
  }
  return modules;
}

py::list DescribeParameters(const Tree& self, const std::string& name) {
  py::list parameters;
  for (const ir::Parameter& parameter : self.method(name).parameters) {
    parameters.append(py::make_tuple(
        parameter.name, NameOf(parameter.kind), parameter.tree,
        parameter.default_value.has_value() ||
            parameter.tree.kind == ir::Tree::Kind::kOpaque,
        ToPython(parameter.default_value.value_or(ir::Operand()))));
  }
  return parameters;
}

// How the example has nested its positional and keyword arguments, if known.
std::optional<ir::Tree> ExampleOf(const Tree& self, const std::string& name) {
  const auto& calls =
      self.layout().program->FindFunction(self.method(name).function)->calls;
  if (calls.empty() || !ir::HasSignature(calls.front())) return std::nullopt;
  return calls.front().arguments;
}

// For each size of each result: a constant, or an operand and its dimension.
// None if that does not say all that the program knows of the results.
py::object ExpectedSizes(const Tree& self, int index) {
  const Site& site = self.site(index);
  if (!site.exit_facts.bounds.empty() || !site.exit_facts.numbers.empty())
    return py::none();
  absl::flat_hash_map<std::string, std::pair<int, int>> places;
  for (int i = 0; i < site.arguments.CountLeaves(); ++i) {
    const ir::Type type =
        ir::TypeOf(site.node->operand(i)).value_or(ir::Type());
    for (int d = 0; d < type.rank(); ++d)
      places.try_emplace(type.sizes()[d].ToString(), i, d);
  }
  py::list results;
  for (int i = 0; i < site.result.CountLeaves(); ++i) {
    const ir::Type& type = site.node->result(i)->type();
    if (!type.is_tensor()) return py::none();
    py::list sizes;
    for (const ir::SizeExpr& size : type.sizes()) {
      const auto place = places.find(size.ToString());
      if (!size.constant() && (!size.is_known() || place == places.end()))
        return py::none();
      sizes.append(size.constant() ? py::cast(size.offset())
                                   : py::cast(place->second));
    }
    results.append(sizes);
  }
  return results;
}

// What generated code needs, which runs the graphs by itself.
void BindSites(py::class_<Tree>& tree) {
  tree.def("runnable_code",
           [](const Tree& self) {
             return Text(tree::RunnableCode(self.layout()));
           })
      .def("function_of",
           [](const Tree& self, const std::string& name) {
             return self.layout().function_named.at(self.method(name).function);
           })
      .def("site",
           [](const Tree& self, int index) {
             const Site& site = self.site(index);
             return py::make_tuple(
                 site.module, site.callee, site.arguments.CountLeaves(),
                 site.result.CountLeaves(), site.checks_entry, site.checks_exit,
                 site.call->metadata.contains(ir::call_note::kNoGrad),
                 site.call->metadata.contains(ir::call_note::kAutocast));
           })
      .def("expected_sizes", ExpectedSizes)
      .def("call_with",
           [](const Tree& self, const std::string& name,
              const py::tuple& positional, const py::dict& keywords,
              const py::function& run) {
             return self.CallWith(name, positional, keywords,
                                  [&](const Stack& inputs) {
                                    return ToLeaves(run(ToObjects(inputs)));
                                  });
           })
      .def("choose",
           [](const Tree& self, int module, const py::tuple& positional,
              const py::dict& keywords) {
             return self.IndexOf(*Unwrap(
                 self.engine().Choose(module, FlattenAll(positional, keywords)),
                 "InputError"));
           })
      .def("bind_arguments",
           [](const Tree& self, int index, const py::tuple& positional,
              const py::dict& keywords) {
             return ToObjects(
                 Unwrap(tree::BindArguments(self.site(index),
                                            FlattenAll(positional, keywords)),
                        "InputError"));
           })
      .def("bind_result",
           [](const Tree& self, int index, const py::object& result) {
             return ToObjects(Unwrap(
                 tree::BindResult(self.site(index),
                                  FlattenAll(py::make_tuple(result), {})),
                 "InputError"));
           })
      .def("accepts",
           [](const Tree& self, int index, const py::tuple& positional,
              const py::dict& keywords) {
             return tree::BindArguments(self.site(index),
                                        FlattenAll(positional, keywords))
                 .ok();
           })
      .def("relies_on_sizes",
           [](const Tree& self) {
             return std::ranges::any_of(
                 self.layout().sites, [](const Site& site) {
                   return site.checks_entry || site.checks_exit;
                 });
           })
      .def(
          "check_entry",
          [](const Tree& self, int index, const py::list& operands,
             bool with_sizes) {
            Check(
                self.ChecksOf(index, with_sizes).CheckEntry(ToLeaves(operands)),
                "InputError");
          })
      .def("check_exit",
           [](const Tree& self, int index, const py::list& operands,
              const py::list& results, bool with_sizes) {
             Check(self.ChecksOf(index, with_sizes)
                       .CheckExit(ToLeaves(operands), ToLeaves(results)),
                   "InputError");
           });
}

void BindInvocation(py::module_& module) {
  py::class_<PythonInvocation, std::shared_ptr<PythonInvocation>>(module,
                                                                  "Invocation")
      .def("arguments",
           [](const PythonInvocation& self, const Tree& tree) {
             return tree.Nest(self.get().site().arguments,
                              ToObjects(self.get().inputs()));
           })
      .def("accepts",
           [](const PythonInvocation& self, const py::tuple& positional,
              const py::dict& keywords) {
             return tree::BindArguments(self.get().site(),
                                        FlattenAll(positional, keywords))
                 .ok();
           })
      .def("check_unchanged",
           [](const PythonInvocation& self, const py::tuple& positional,
              const py::dict& keywords) {
             Check(self.get().CheckUnchanged(FlattenAll(positional, keywords)));
           })
      .def("proceed", [](const PythonInvocation& self, const Tree& tree,
                         const py::tuple& positional, const py::dict& keywords,
                         const py::dict& functions) {
        tree::Invocation& invocation = self.get();
        const Arguments arguments = FlattenAll(positional, keywords);
        Detours detours(functions);
        return tree.Nest(invocation.site().result, ToObjects(detours.Run([&] {
                           return invocation.Proceed(arguments, detours.get());
                         })));
      });
}

}  // namespace

void BindModuleTree(py::module_& module) {
  BindInvocation(module);
  py::class_<Tree> tree(module, "ModuleTree");
  BindSites(tree);
  tree.def(py::init([](py::handle program, py::object classes,
                       std::optional<c10::Device> device) {
        return Tree(
            Unwrap(tree::Engine::Create(ProgramOf(program),
                                        {.device = device, .gradients = true})),
            std::move(classes));
      }))
      .def("clone", &Tree::Clone)
      .def("modules", DescribeModules)
      .def("parameters", DescribeParameters)
      .def("example", ExampleOf)
      .def("call_model", &Tree::CallModel)
      .def("call_alone", &Tree::CallAlone)
      .def("nest_arguments",
           [](const Tree& self, int index,
              const std::vector<py::object>& leaves) {
             return self.Nest(self.site(index).arguments, leaves);
           })
      .def("nest_result",
           [](const Tree& self, int index,
              const std::vector<py::object>& leaves) {
             return self.Nest(self.site(index).result, leaves);
           })
      .def("has_hidden_state",
           [](const Tree& self) {
             return std::ranges::any_of(
                 self.layout().attributes, [](const auto& attribute) {
                   return !attribute.states.empty() && attribute.name.empty();
                 });
           })
      .def("get",
           [](const Tree& self, int attribute) {
             return LeafToPython(
                 WithoutGil([&] { return self.engine().Get(attribute); }));
           })
      .def("set",
           [](const Tree& self, int attribute, py::handle value) {
             const c10::IValue leaf = LeafFromPython(value);
             Check(WithoutGil(
                 [&] { return self.engine().Set(attribute, leaf); }));
           })
      .def("check_hook",
           [](const Tree& self, int index) {
             Check(self.engine().CheckHook(index));
           })
      .def("check_replacement",
           [](const Tree& self, int index) {
             Check(self.engine().CheckReplacement(index));
           })
      .def("readable_code", [](const Tree& self, int index, bool with_devices) {
        return Text(tree::ReadableCode(self.layout(), index, with_devices));
      });
}

}  // namespace wick::python
