// Lets Python walk and edit a copy of a program, by the ids of its nodes.

#include "python/editor_binding.h"

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "frontend/capture/shape_rules.h"
#include "ir/layers.h"
#include "ir/live_weight.h"
#include "ir/module_calls.h"
#include "ir/module_patterns.h"
#include "ir/operators.h"
#include "ir/printer.h"
#include "ir/size_symbols.h"
#include "ir/tensors.h"
#include "ir/verifier.h"
#include "passes/editor/editor.h"
#include "passes/editor/places.h"
#include "passes/manager/added_passes.h"
#include "pybind11/stl.h"
#include "python/bindings.h"
#include "python/errors.h"
#include "python/handles.h"
#include "python/trees.h"

namespace wick::python {
namespace {

using editing::Editor;
using editing::NodeId;
using editing::ValueId;
using CallKey = std::tuple<std::string, std::string, int>;
// A `_C.Program`, its inputs, and the folders whose lines are not the user's.
using PieceParts = std::tuple<py::object, std::vector<editing::Input>,
                              std::vector<std::string>>;

constexpr const char* kError = "EditError";

py::object Text(const std::string& bytes) {
  return py::bytes(bytes).attr("decode")("utf-8", "replace");
}

editing::CallId ToCall(const CallKey& key) {
  return std::make_from_tuple<editing::CallId>(key);
}

const ir::Node& At(const Editor& self, NodeId id) {
  return *Unwrap(self.Find(id), kError);
}
const ir::Value& At(const Editor& self, ValueId id) {
  return *Unwrap(self.Find(id), kError);
}

template <typename Parts>
py::list IdsOf(const Editor& self, const Parts& parts) {
  py::list ids;
  for (const auto* part : parts) ids.append(self.IdOf(*part));
  return ids;
}

Handle<ir::Type> Wrap(const ir::Type& type) {
  return {std::make_shared<ir::Type>(type)};
}

// A value becomes its id, which is a tuple as no constant is.
py::object Wrap(const Editor& self, const ir::Operand& operand) {
  if (operand.value()) return py::cast(self.IdOf(*operand.value()));
  if (const auto* text = operand.As<std::string>()) return Text(*text);
  const auto* items = operand.As<ir::Operand::List>();
  if (items == nullptr) return ToPython(operand);
  py::list list;
  for (const ir::Operand& item : *items) list.append(Wrap(self, item));
  return list;
}

py::dict Wrap(const Editor& self, const ir::Metadata& metadata) {
  py::dict entries;
  for (const auto& [key, value] : metadata)
    entries[Text(key)] = Wrap(self, value);
  return entries;
}

// The caller has limited its depth.
ir::Operand ToNote(py::handle value) {
  if (PyList_Check(value.ptr())) {
    ir::Operand::List items;
    for (py::handle item : value) items.push_back(ToNote(item));
    return items;
  }
  if (std::optional<ir::Operand> constant = ToConstant(value)) return *constant;
  throw py::value_error("metadata cannot hold " +
                        py::repr(value).cast<std::string>());
}

std::optional<ir::Operand> ToEntry(py::handle value) {
  return value.is_none() ? std::nullopt : std::optional(ToNote(value));
}

// By the schema's names and with its defaults, or else by position.
py::dict ArgumentsOf(const Editor& self, NodeId id) {
  const ir::Node& node = At(self, id);
  const ir::OperatorSchema* schema = node.kind() == ir::NodeKind::kOperator
                                         ? ir::FindOperator(node.name())
                                         : nullptr;
  py::dict arguments;
  for (size_t i = 0; schema == nullptr && i < node.operands().size(); ++i)
    arguments[py::int_(i)] = Wrap(self, node.operand(i));
  for (size_t i = 0; schema != nullptr && i < schema->arguments.size(); ++i) {
    const std::string& name = schema->arguments[i].name;
    arguments[py::str(name)] = Wrap(self, ir::ArgumentOf(node, name));
  }
  return arguments;
}

// Its short operator name, category, name in the IR, and function.
py::tuple Describe(const Editor& self, NodeId id) {
  const ir::Node& node = At(self, id);
  return py::make_tuple(Text(ir::ShortOperatorName(node)),
                        ir::NameOf(ir::CategoryOf(node)),
                        Text((node.primitive() ? "prim." : "") + node.name()),
                        Text(node.parent().function().name()));
}

py::object LocationOf(const Editor& self, NodeId id) {
  const auto& location = At(self, id).origin.location;
  if (location == nullptr) return py::none();
  return py::make_tuple(Text(location->file), location->line,
                        Text(location->text));
}

// A region is named by its yield.
py::list RegionsOf(const Editor& self, NodeId id) {
  py::list yields;
  for (const auto& region : At(self, id).regions())
    yields.append(self.IdOf(region->yield()));
  return yields;
}

py::list ModulesOf(const Editor& self) {
  py::list modules;
  for (const ir::ModuleInfo& module : self.program().modules) {
    modules.append(py::make_tuple(Text(module.path), Text(module.class_name),
                                  Text(module.same_as.value_or(module.path))));
  }
  return modules;
}

py::list LayersOf(const Editor& self, const ir::Function& function,
                  const std::set<std::string>& leaves) {
  py::list layers;
  for (const ir::Layer& layer :
       ir::GroupIntoLayers(self.program(), function, leaves)) {
    std::optional<CallKey> call;
    if (layer.call)
      call.emplace(function.name(), layer.call->path, layer.call->index);
    layers.append(py::make_tuple(
        Text(layer.name), Text(layer.op), ir::NameOf(layer.category), call,
        IdsOf(self, layer.nodes), layer.weights, IdsOf(self, layer.inputs),
        IdsOf(self, layer.outputs), layer.sources, layer.users, layer.parent));
  }
  return layers;
}

std::vector<CallKey> CallsOf(const Editor& self, const std::string& path) {
  std::vector<CallKey> calls;
  for (const auto& function : self.program().functions) {
    // In the order of their nodes, since an edit appends its records.
    std::vector<const ir::ModuleCall*> found;
    auto add = [&](const ir::ModuleCall* call) {
      if (call->path != path || std::ranges::count(found, call) > 0) return;
      found.push_back(call);
      calls.emplace_back(function->name(), path, call->index);
    };
    for (const ir::Node* node : ir::CollectPreOrder(function->body())) {
      if (node->kind() == ir::NodeKind::kParam || editing::IsBookkeeping(*node))
        continue;
      for (const auto* call = node->origin.call; call; call = call->parent)
        add(call);
    }
    for (const ir::ModuleCall& call : function->calls) add(&call);
  }
  return calls;
}

// The tree of its arguments, their values, and the caller's autocast.
py::tuple SignatureOf(const Editor& self, const CallKey& key) {
  const ir::ModuleCall& call = *Unwrap(self.Find(ToCall(key)), kError);
  py::list leaves;
  for (int i = 0; i < call.arguments.CountLeaves(); ++i)
    leaves.append(call.leaves[i].get() ? Wrap(self, call.leaves[i].get())
                                       : py::none());
  const auto dtype = call.metadata.find(ir::call_note::kAutocast);
  return py::make_tuple(
      py::cast(call.arguments, py::return_value_policy::copy), leaves,
      dtype == call.metadata.end() ? py::none() : Wrap(self, dtype->second));
}

// Null for numbers that only a file holds so far.
std::optional<at::Tensor> LiveTensorOf(const ir::Weight& weight) {
  const auto* plain = dynamic_cast<const ir::LiveWeight*>(weight.data.get());
  if (weight.data == nullptr || (plain && !plain->live())) return std::nullopt;
  return ir::ToTensor(weight);
}

// A tensor that `known` has already must stay one weight.
void ShareWeights(ir::Program& piece, const ir::Program& known) {
  for (auto& [name, weight] : piece.weights) {
    const std::optional<at::Tensor> ours = LiveTensorOf(weight);
    for (const auto& [unused, other] : known.weights) {
      if (!ours || !other.type.SameTensorAs(weight.type)) continue;
      const std::optional<at::Tensor> theirs = LiveTensorOf(other);
      if (theirs && theirs->is_same(*ours)) weight.data = other.data;
    }
  }
}

editing::Piece ToPiece(const Editor& self, const PieceParts& parts,
                       const ir::Program* sibling = nullptr) {
  const auto& [native, inputs, folders] = parts;
  auto piece = std::make_shared<ir::Program>(ProgramOf(native)->Clone());
  if (sibling != nullptr) ShareWeights(*piece, *sibling);
  ShareWeights(*piece, self.program());
  for (ir::Node* node :
       ir::CollectPreOrder(editing::FunctionOf(*piece).body())) {
    auto& location = node->origin.location;
    for (const std::string& folder : folders) {
      if (location && location->file.starts_with(folder)) location = nullptr;
    }
  }
  return {std::move(piece), inputs};
}

// Each size of a tensor, or an int's value, where `symbols` settle it.
std::vector<std::optional<int64_t>> SizesAt(
    const Handle<ir::Type>& type,
    const std::map<std::string, int64_t>& symbols) {
  std::vector<std::optional<int64_t>> sizes;
  ir::MapSizes(*type, [&](const ir::SizeExpr& size) {
    const ir::SizeExpr value = ir::Substitute(size, [&](const auto& name) {
      return symbols.contains(name) ? ir::SizeExpr(symbols.at(name))
                                    : ir::SizeExpr::Unknown();
    });
    sizes.push_back(value.constant());
    return size;
  });
  return sizes;
}

void BindReading(py::class_<Editor>& graph) {
  graph.def("describe", Describe)
      .def("arguments", ArgumentsOf)
      .def("location", LocationOf)
      .def("regions", RegionsOf)
      .def("modules", ModulesOf)
      .def("calls_of", CallsOf)
      .def("signature", SignatureOf)
      .def("name",
           [](const Editor& self, NodeId id) { return Text(self.NameOf(id)); })
      .def("is_alive",
           [](const Editor& self, NodeId id) { return self.Find(id).ok(); })
      .def("functions",
           [](const Editor& self) {
             py::dict yields;
             for (const auto& function : self.program().functions)
               yields[Text(function->name())] =
                   self.IdOf(function->body().yield());
             return yields;
           })
      .def("first_function",
           [](const Editor& self) {
             return Text(self.program().methods.at(0).function);
           })
      .def("nodes_in",
           [](const Editor& self, NodeId id, bool at_any_depth) {
             const ir::Region& region = At(self, id).parent();
             return at_any_depth ? IdsOf(self, ir::CollectPreOrder(region))
                                 : IdsOf(self, region.nodes());
           })
      .def("region_inputs",
           [](const Editor& self, NodeId id) {
             return IdsOf(self, At(self, id).parent().arguments());
           })
      .def("owner",
           [](const Editor& self, NodeId id) {
             const ir::Node* owner = At(self, id).parent().owner();
             return owner ? std::optional(self.IdOf(*owner)) : std::nullopt;
           })
      .def("next",
           [](const Editor& self, NodeId id) {
             const ir::Node* next = editing::NodeAfter(At(self, id));
             return next ? std::optional(self.IdOf(*next)) : std::nullopt;
           })
      .def("results",
           [](const Editor& self, NodeId id) {
             return IdsOf(self, At(self, id).results());
           })
      .def("module_stack",
           [](const Editor& self, NodeId id) {
             py::list paths;
             for (const auto* call = At(self, id).origin.call; call != nullptr;
                  call = call->parent) {
               paths.append(Text(call->path));
             }
             return paths;
           })
      .def("autocast",
           [](const Editor& self, NodeId id) {
             const std::optional<ir::DType> dtype = At(self, id).mode.autocast;
             return dtype ? ToPython(*dtype) : py::none();
           })
      .def("metadata",
           [](const Editor& self, NodeId id) {
             return Wrap(self, At(self, id).metadata);
           })
      .def("module_metadata",
           [](const Editor& self, const std::string& path) {
             const auto& modules = self.program().modules;
             const auto found =
                 std::ranges::find(modules, path, &ir::ModuleInfo::path);
             return found == modules.end() ? py::dict()
                                           : Wrap(self, found->metadata);
           })
      .def("program_metadata",
           [](const Editor& self) {
             return Wrap(self, self.program().metadata);
           })
      .def("type", [](const Editor& self,
                      ValueId id) { return Wrap(At(self, id).type()); })
      .def("hint", [](const Editor& self,
                      ValueId id) { return Text(At(self, id).name()); })
      .def("users",
           [](const Editor& self, ValueId id) {
             return IdsOf(self, At(self, id).users());
           })
      .def("select_modules",
           [](const Editor& self, const std::vector<std::string>& patterns,
              bool may_miss) {
             return Unwrap(
                 ir::SelectModules(self.program(), patterns, may_miss), kError);
           })
      .def("layers",
           [](const Editor& self, const std::set<std::string>& leaves) {
             py::dict layers;
             for (const auto& function : self.program().functions)
               layers[Text(function->name())] =
                   LayersOf(self, *function, leaves);
             return layers;
           })
      .def("weight_keys",
           [](const Editor& self) {
             std::map<std::string,
                      std::vector<std::pair<std::string, std::string>>>
                 keys;
             for (const auto& [name, weight] : self.program().weights)
               keys[name];
             for (const ir::WeightKey& key : self.program().keys)
               keys[key.weight].emplace_back(key.key, ir::NameOf(key.kind));
             return keys;
           })
      .def("weight_type",
           [](const Editor& self, const std::string& name) {
             const auto found = self.program().weights.find(name);
             if (found != self.program().weights.end())
               return py::cast(Wrap(found->second.type));
             return py::object(py::none());
           })
      .def("weight",
           [](const Editor& self, const std::string& name) {
             const ir::Weight& weight = self.program().weights.at(name);
             if (weight.data == nullptr) return py::object(py::none());
             return py::cast(ir::ToTensor(weight));
           })
      .def("verify", [](const Editor& self) {
        Check(ir::Verify(self.program()), kError);
      });
}

void BindEditing(py::class_<Editor>& graph) {
  graph
      .def("annotate",
           [](Editor& self, NodeId id, const std::string& key,
              py::handle value) {
             Check(self.Annotate(id, key, ToEntry(value)), kError);
           })
      .def("annotate_module",
           [](Editor& self, const std::string& path, const std::string& key,
              py::handle value) {
             Check(self.AnnotateModule(path, key, ToEntry(value)), kError);
           })
      .def("annotate_program",
           [](Editor& self, const std::string& key, py::handle value) {
             self.AnnotateProgram(key, ToEntry(value));
           })
      .def("first_place_for",
           [](const Editor& self, const std::vector<ValueId>& values) {
             return Unwrap(self.FirstPlaceFor(values), kError);
           })
      .def(
          "insert",
          [](Editor& self, const PieceParts& parts, NodeId place, NodeId like) {
            const editing::Piece piece = ToPiece(self, parts);
            return std::pair(piece.program->methods.at(0).result,
                             Unwrap(self.Insert(piece, place, like), kError));
          })
      .def("replace_uses",
           [](Editor& self, ValueId value, ValueId heir,
              const std::optional<std::vector<NodeId>>& users) {
             Check(self.ReplaceUses(value, heir, users), kError);
           })
      .def("set_operand",
           [](Editor& self, NodeId id, size_t index,
              const editing::Input& input) {
             Check(self.SetOperand(id, index, input), kError);
           })
      .def("erase", [](Editor& self, const std::vector<NodeId>& ids,
                       bool force) { Check(self.Erase(ids, force), kError); })
      .def("replace",
           [](Editor& self, NodeId id, const PieceParts& parts, bool force,
              bool keeps_id) {
             Check(self.Replace(id, ToPiece(self, parts), force, keeps_id),
                   kError);
           })
      .def("replace_call",
           [](Editor& self, const CallKey& call, const PieceParts& parts,
              bool force) {
             Check(self.ReplaceCall(ToCall(call), ToPiece(self, parts), force),
                   kError);
           })
      .def("replace_module",
           [](Editor& self, const std::string& path,
              const std::vector<std::pair<CallKey, PieceParts>>& calls,
              bool force) {
             std::vector<std::pair<editing::CallId, editing::Piece>> pieces;
             pieces.reserve(calls.size());
             for (const auto& [call, parts] : calls) {
               const ir::Program* first =
                   pieces.empty() ? nullptr : pieces[0].second.program.get();
               pieces.emplace_back(ToCall(call), ToPiece(self, parts, first));
             }
             Check(self.ReplaceModule(path, pieces, force), kError);
           })
      .def("add_weight",
           [](Editor& self, const std::string& key, const std::string& kind,
              const at::Tensor& tensor) {
             Check(self.AddWeight(key, ir::WeightKeyKindNamed(kind).value(),
                                  Unwrap(ir::ShareWeight(tensor), kError)),
                   kError);
           })
      .def("set_weight",
           [](Editor& self, const std::string& name, const at::Tensor& tensor) {
             Check(
                 self.SetWeight(name, Unwrap(ir::ShareWeight(tensor), kError)),
                 kError);
           })
      .def("commit", [](const Editor& self) {
        return WrapProgram(Unwrap(self.Commit(), kError));
      });
}

bool Differ(const ir::Program& a, const ir::Program& b) {
  auto same_numbers = [](const auto& ours, const auto& theirs) {
    return ours.second.data == theirs.second.data;
  };
  return !std::ranges::equal(a.weights, b.weights, same_numbers) ||
         ir::Print(a) != ir::Print(b);
}

// It holds no Python object, since it outlives the interpreter.
absl::StatusOr<bool> RunInPython(const std::string& name, ir::Program& program,
                                 const ir::Metadata& options) {
  std::shared_ptr<const ir::Program> result;
  {
    const py::gil_scoped_acquire gil;
    try {
      py::dict given;
      for (const auto& [key, value] : options)
        given[py::str(key)] = ToPython(value);
      const py::object outcome =
          py::module_::import("wick._passes")
              .attr("run")(name, WrapProgram(program.Clone()), given);
      if (py::isinstance<py::str>(outcome))
        return absl::UnknownError(outcome.cast<std::string>());
      result = ProgramOf(outcome);
    } catch (const std::exception& error) {
      return absl::UnknownError(error.what());
    }
  }
  if (!Differ(program, *result)) return false;
  program = result->Clone();
  return true;
}

void AddPythonPass(
    const std::string& name, const std::string& summary,
    const std::vector<std::tuple<std::string, int, bool>>& options) {
  PassDefinition pass{name, summary};
  pass.options.reserve(options.size());
  for (const auto& [option, kind, is_repeated] : options) {
    pass.options.push_back(
        {option, static_cast<PassDefinition::Option::Kind>(kind), is_repeated});
  }
  pass.run = [name](ir::Program& program, const ir::Metadata& given) {
    return RunInPython(name, program, given);
  };
  Check(AddPass(pass), "PipelineError");
}

std::map<std::string, std::string> GraphPasses() {
  std::map<std::string, std::string> summaries;
  for (const auto& [name, pass] : RegisteredPasses()) {
    if (pass.WorksOn<ir::Program>()) summaries[name] = pass.summary;
  }
  for (const auto& [name, added] : AddedPasses())
    summaries[name] = added->pass.summary;
  return summaries;
}

}  // namespace

void BindEditor(py::module_& module) {
  py::class_<Editor> graph(module, "Graph");
  graph.def(py::init([](py::handle native) {
    return std::make_unique<Editor>(
        *ProgramOf(native),
        [](const ir::Node& node, int rank, const ir::Facts& facts) {
          return capture::InferSizes(node, {rank}, facts);
        });
  }));
  BindReading(graph);
  BindEditing(graph);
  module.def("sizes_at", SizesAt);
  module.def("add_pass", AddPythonPass);
  module.def("graph_passes", GraphPasses);
}

}  // namespace wick::python
