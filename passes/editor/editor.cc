#include "passes/editor/editor.h"

#include <algorithm>
#include <set>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "ir/alteration.h"
#include "ir/diagnostic.h"
#include "ir/module_calls.h"
#include "ir/support/status_macros.h"
#include "ir/verifier.h"
#include "ir/weight_inputs.h"
#include "passes/editor/grafting.h"
#include "passes/editor/places.h"
#include "passes/editor/replacement.h"

namespace wick::editing {
namespace {

using ir::Node;
using ir::NodeKind;
using ir::Value;

// A node carries its id, so that a copy of the program can take its place.
constexpr const char* kId = "#id";

template <typename... Parts>
absl::Status Invalid(const Parts&... message) {
  return absl::InvalidArgumentError(absl::StrCat(message...));
}

std::vector<Node*> NodesOf(const ir::Program& program) {
  std::vector<Node*> all;
  for (const auto& function : program.functions) {
    const std::vector<Node*> nodes = ir::CollectPreOrder(function->body());
    all.insert(all.end(), nodes.begin(), nodes.end());
  }
  return all;
}

void Set(ir::Metadata& metadata, const std::string& key,
         const std::optional<ir::Operand>& value) {
  metadata.erase(key);
  if (value) metadata[key] = *value;
}

// Where the piece's module has been put, if it has one.
std::string Adopt(ir::Program& program, const Piece& piece,
                  const ir::ModuleCall* caller) {
  if (FindModule(*piece.program, kPieceModule) == nullptr) return "";
  return GraftChild(program, *piece.program, caller ? caller->path : "");
}

}  // namespace

Editor::Editor(const ir::Program& program, SizeRule rule)
    : program_(program.Clone()), rule_(std::move(rule)) {
  for (Node* node : NodesOf(program_)) node->metadata.erase(kId);
  Index();
}

void Editor::Index() {
  for (Entry& entry : entries_) entry.node = nullptr;
  ids_.clear();
  for (Node* node : NodesOf(program_)) {
    const auto [id, is_new] =
        node->metadata.try_emplace(kId, static_cast<int64_t>(entries_.size()));
    if (is_new) entries_.push_back({nullptr, namer_.Name(*node), edits_});
    ids_[node] = static_cast<NodeId>(*id->second.As<int64_t>());
    entries_[ids_[node]].node = node;
  }
}

absl::StatusOr<Node*> Editor::Find(NodeId id) const {
  if (id < 0 || id >= std::ssize(entries_))
    return Invalid("there is no such node");
  if (entries_[id].node != nullptr) return entries_[id].node;
  return Invalid("the node '", entries_[id].name,
                 "' has been erased or replaced");
}

absl::StatusOr<Value*> Editor::Find(ValueId id) const {
  WICK_ASSIGN_OR_RETURN(const Node* node, Find(id.first));
  const auto& values =
      id.second >= 0 ? node->results() : node->parent().arguments();
  const size_t index = id.second >= 0 ? id.second : -1 - id.second;
  if (index >= values.size()) return Invalid("there is no such value");
  return values[index];
}

absl::StatusOr<const ir::ModuleCall*> Editor::Find(const CallId& id) const {
  if (const ir::Function* function = program_.FindFunction(id.function)) {
    for (const ir::ModuleCall& call : function->calls) {
      if (call.path == id.path && call.index == id.index) return &call;
    }
  }
  return Invalid("that call of '", id.path, "' has been replaced");
}

ValueId Editor::IdOf(const Value& value) const {
  const Node* node = value.node();
  const auto& values = node ? node->results() : value.region().arguments();
  const int index =
      static_cast<int>(std::ranges::find(values, &value) - values.begin());
  return node ? ValueId(IdOf(*node), index)
              : ValueId(IdOf(value.region().yield()), -1 - index);
}

absl::Status Editor::Annotate(NodeId node, const std::string& key,
                              const std::optional<ir::Operand>& value) {
  WICK_ASSIGN_OR_RETURN(Node * found, Find(node));
  if (key == kId) return Invalid("that key is the editor's own");
  Set(found->metadata, key, value);
  return absl::OkStatus();
}

absl::Status Editor::AnnotateModule(const std::string& path,
                                    const std::string& key,
                                    const std::optional<ir::Operand>& value) {
  const auto module =
      std::ranges::find(program_.modules, path, &ir::ModuleInfo::path);
  if (module == program_.modules.end())
    return Invalid("there is no module '", path, "'");
  Set(module->metadata, key, value);
  return absl::OkStatus();
}

void Editor::AnnotateProgram(const std::string& key,
                             const std::optional<ir::Operand>& value) {
  Set(program_.metadata, key, value);
}

absl::Status Editor::CheckEditable() const {
  if (program_.frozen) {
    return Invalid(
        "this program is frozen, as by `optimize`, and its nodes rely on each "
        "other's layouts and on the weights' numbers; edit the program first, "
        "and then optimize it");
  }
  const bool has_calls = std::ranges::any_of(entries_, [](const Entry& entry) {
    return entry.node != nullptr && entry.node->kind() == NodeKind::kCall;
  });
  if (!has_calls) return absl::OkStatus();
  return Invalid(
      "this program's modules have functions of their own; edit the result of "
      "run_passes(\"flatten\")");
}

absl::Status Editor::Transact(absl::FunctionRef<absl::Status()> edit) {
  WICK_RETURN_IF_ERROR(CheckEditable());
  ir::Program before = program_.Clone();
  absl::Cleanup undo = [&] {
    program_ = std::move(before);
    --edits_;
    Index();
  };
  ++edits_;
  WICK_RETURN_IF_ERROR(edit());
  if (const absl::Status verdict = ir::Verify(program_); !verdict.ok())
    return Invalid("this edit would break the program: ", verdict.message());
  const std::vector<const Node*> writers = FindWritesToWeights(program_);
  if (!writers.empty() && writers.size() > FindWritesToWeights(before).size()) {
    return Invalid(
        ir::Diagnostic("after this edit, the program would write to a weight",
                       writers.back()->origin,
                       absl::StrCat(writers.back()->name(), " works in place"),
                       "give it a clone of the weight"));
  }
  std::move(undo).Cancel();
  Index();
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Value*>> Editor::Resolve(
    const std::vector<Input>& inputs, Node& place) {
  std::vector<Value*> values;
  for (const Input& input : inputs) {
    if (const auto* id = std::get_if<ValueId>(&input)) {
      WICK_ASSIGN_OR_RETURN(values.emplace_back(), Find(*id));
      if (IsVisibleAt(*values.back(), place)) continue;
      return Invalid(ir::Diagnostic(
          absl::StrCat("a value of '", NameOf(id->first),
                       "' is not defined where it would be used"),
          place.origin,
          "it comes later, or stands in another branch, loop or method",
          "choose a place after it, in its own region"));
    }
    const std::string& name = std::get<std::string>(input);
    if (!program_.weights.contains(name))
      return Invalid("there is no weight '", name, "'");
    Node* first = place.parent().function().body().nodes().front();
    Node* param = first->InsertBefore(NodeKind::kParam, name, {});
    param->origin = {place.origin.location, CallAround(*param)};
    values.push_back(param->AddResult(program_.weights.at(name).type));
  }
  return values;
}

absl::StatusOr<NodeId> Editor::FirstPlaceFor(
    const std::vector<ValueId>& values) const {
  const Node* place = nullptr;
  for (const ValueId& id : values) {
    WICK_ASSIGN_OR_RETURN(const Value* value, Find(id));
    if (!place || !IsVisibleAt(*value, *place)) place = &PlaceAfter(*value);
  }
  if (place != nullptr) return IdOf(*place);
  return Invalid("no argument says where this goes; give before= or after=");
}

absl::StatusOr<std::vector<ValueId>> Editor::Insert(const Piece& piece,
                                                    NodeId place, NodeId like) {
  std::vector<ir::Operand> results;
  WICK_RETURN_IF_ERROR(Transact([&]() -> absl::Status {
    WICK_ASSIGN_OR_RETURN(Node * next, Find(place));
    WICK_ASSIGN_OR_RETURN(const Node* model, Find(like));
    if (next->kind() == NodeKind::kYield && next->parent().always_raises())
      return Invalid("nothing runs after a raise");
    WICK_ASSIGN_OR_RETURN(const auto inputs, Resolve(piece.inputs, *next));
    Site site{next, {model->origin.location, CallAround(*next)}};
    site.grad = model->mode.grad;
    site.module_path = Adopt(program_, piece, site.origin.call);
    WICK_ASSIGN_OR_RETURN(
        results, Splice(program_, *piece.program, inputs, site, rule_));
    if (std::ranges::all_of(results, &ir::Operand::value))
      return absl::OkStatus();
    return Invalid("a result is a constant, and so no value of the graph");
  }));
  std::vector<ValueId> ids;
  ids.reserve(results.size());
  for (const ir::Operand& result : results)
    ids.push_back(IdOf(*result.value()));
  return ids;
}

std::vector<Node*> Editor::UsersToRedirect(const Value& value,
                                           const Value& heir) const {
  NodeSet makers;
  std::vector<const Node*> pending = {heir.node()};
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    if (node == nullptr || !makers.insert(node).second) continue;
    node->ForEachInput([&](Value* input) { pending.push_back(input->node()); });
    for (const auto& region : node->regions()) {
      pending.insert(pending.end(), region->nodes().begin(),
                     region->nodes().end());
    }
  }
  const int edit = heir.node() ? entries_[IdOf(*heir.node())].edit : 0;
  std::vector<Node*> users = value.users();
  std::erase_if(users, [&](const Node* user) {
    // A size is the same either way.
    return makers.contains(user) ||
           (edit > 0 && entries_[IdOf(*user)].edit == edit) ||
           (user->primitive() == ir::Primitive::kSize &&
            !IsVisibleAt(heir, *user));
  });
  return users;
}

absl::Status Editor::ReplaceUses(
    ValueId value, ValueId heir,
    const std::optional<std::vector<NodeId>>& users) {
  return Transact([&]() -> absl::Status {
    WICK_ASSIGN_OR_RETURN(Value * old, Find(value));
    WICK_ASSIGN_OR_RETURN(Value * fresh, Find(heir));
    if (!old->type().is_tensor()) {
      return Invalid("only tensors can be replaced in their uses, and this is ",
                     old->type().ToString(),
                     "; use set_argument on the operator that reads it");
    }
    if (old == fresh) return absl::OkStatus();
    std::vector<Node*> chosen;
    if (!users) chosen = UsersToRedirect(*old, *fresh);
    for (const NodeId id : users.value_or(std::vector<NodeId>())) {
      WICK_ASSIGN_OR_RETURN(Node * user, Find(id));
      if (std::ranges::count(old->users(), user) == 0)
        return Invalid("'", NameOf(id), "' does not use that value");
      if (std::ranges::count(chosen, user) == 0) chosen.push_back(user);
    }
    if (chosen.empty()) {
      if (!old->is_used()) return absl::OkStatus();
      return Invalid(
          "every user of that value comes before its replacement, which would "
          "make a cycle");
    }
    for (const Node* user : chosen) {
      if (IsVisibleAt(*fresh, *user)) continue;
      return Invalid(ir::Diagnostic(
          absl::StrCat("the replacement is not defined at '",
                       NameOf(IdOf(*user)), "'"),
          user->origin,
          "it comes later, or stands in another branch, loop or method",
          "insert it earlier, or choose the users with users="));
    }
    return Redirect(*old, *fresh, chosen);
  });
}

absl::Status Editor::SetOperand(NodeId node, size_t index, const Input& input) {
  return Transact([&]() -> absl::Status {
    WICK_ASSIGN_OR_RETURN(Node * user, Find(node));
    WICK_ASSIGN_OR_RETURN(const auto inputs, Resolve({input}, *user));
    const Value* old = index < user->operands().size()
                           ? user->operand(index).value()
                           : nullptr;
    if (old == nullptr || !old->type().SameTensorAs(inputs[0]->type())) {
      return Invalid("that argument of '", NameOf(node),
                     "' can only be set to a tensor of the type that it has");
    }
    user->set_operand(index, inputs[0]);
    return absl::OkStatus();
  });
}

absl::Status Editor::Erase(const std::vector<NodeId>& nodes, bool force) {
  WICK_RETURN_IF_ERROR(CheckEditable());
  std::vector<Node*> found;
  for (const NodeId id : nodes) {
    WICK_ASSIGN_OR_RETURN(found.emplace_back(), Find(id));
  }
  WICK_RETURN_IF_ERROR(editing::Erase(found, force));
  edits_ += !found.empty();
  Index();
  return absl::OkStatus();
}

absl::Status Editor::Replace(NodeId node, const Piece& piece, bool force,
                             bool keeps_id) {
  return Transact([&]() -> absl::Status {
    WICK_ASSIGN_OR_RETURN(Node * old, Find(node));
    WICK_ASSIGN_OR_RETURN(const auto inputs, Resolve(piece.inputs, *old));
    const std::string name = old->name();
    const ir::Metadata metadata = old->metadata;
    const ir::Region& region = old->parent();
    const std::string path = Adopt(program_, piece, old->origin.call);
    WICK_RETURN_IF_ERROR(ReplaceNode(
        program_, *old, {*piece.program, inputs, path, rule_, force}));
    const auto heir = std::ranges::find_if(region.nodes(), [&](Node* each) {
      return each->IsOperator(name) && !each->metadata.contains(kId);
    });
    if (keeps_id && heir != region.nodes().end()) (*heir)->metadata = metadata;
    return absl::OkStatus();
  });
}

absl::Status Editor::TakeOverCall(const CallId& id, const Piece& piece,
                                  const std::string& module_path, bool force) {
  WICK_ASSIGN_OR_RETURN(const ir::ModuleCall* call, Find(id));
  if (call->parent == nullptr)
    return Invalid("the model itself cannot be replaced");
  ir::Function& function = *program_.FindFunction(id.function);
  std::vector<Value*> inputs;
  for (const Input& input : piece.inputs) {
    const auto* value = std::get_if<ValueId>(&input);
    // Where the piece goes is not known yet, and ReplaceCall checks its values.
    if (value != nullptr) {
      WICK_ASSIGN_OR_RETURN(inputs.emplace_back(), Find(*value));
    } else {
      WICK_ASSIGN_OR_RETURN(const auto weight,
                            Resolve({input}, function.body().yield()));
      inputs.push_back(weight[0]);
    }
  }
  return editing::ReplaceCall(
      program_, function, *call,
      {*piece.program, inputs, module_path, rule_, force});
}

absl::Status Editor::ReplaceCall(const CallId& call, const Piece& piece,
                                 bool force) {
  return Transact([&]() -> absl::Status {
    WICK_ASSIGN_OR_RETURN(const ir::ModuleCall* found, Find(call));
    return TakeOverCall(call, piece, Adopt(program_, piece, found->parent),
                        force);
  });
}

absl::Status Editor::ReplaceModule(
    const std::string& path, const std::vector<std::pair<CallId, Piece>>& calls,
    bool force) {
  return Transact([&]() -> absl::Status {
    auto refuse = [&](const auto&... why) {
      return Invalid("the module '", path, "' cannot be replaced: ", why...);
    };
    if (path.empty()) return Invalid("the model itself cannot be replaced");
    if (calls.empty() || FindModule(program_, path) == nullptr ||
        FindModule(*calls[0].second.program, kPieceModule) == nullptr) {
      return refuse("the program never calls it");
    }
    for (const auto& [name, state] : program_.states) {
      if (ir::IsUnder(name, path))
        return refuse("it keeps the state '", name, "'");
    }
    for (const auto& function : program_.functions) {
      for (const ir::ModuleCall& call : function->calls) {
        if (call.path != path && ir::IsUnder(call.path, path) &&
            !(call.parent && ir::IsUnder(call.parent->path, path))) {
          return refuse("'", call.path, "' is also called from outside it");
        }
      }
    }
    const std::set<std::string> keyless =
        GraftOver(program_, *calls[0].second.program, path);
    // One call may take the last one's result, so the later ones go first.
    for (auto at = calls.rbegin(); at != calls.rend(); ++at) {
      WICK_RETURN_IF_ERROR(TakeOverCall(at->first, at->second, path, force));
      Index();
    }
    return DropWeights(program_, keyless, path);
  });
}

absl::Status Editor::AddWeight(const std::string& key, ir::WeightKey::Kind kind,
                               const ir::Weight& weight) {
  return Transact([&]() -> absl::Status {
    if (key.empty() || key.ends_with('.') || program_.weights.contains(key) ||
        program_.states.contains(key) || FindModule(program_, key) ||
        std::ranges::count(program_.keys, key, &ir::WeightKey::key) > 0) {
      return Invalid("the name '", key, "' is taken, or is no name");
    }
    const size_t dot = key.rfind('.');
    if (dot != key.npos && !FindModule(program_, key.substr(0, dot)))
      return Invalid("there is no module '", key.substr(0, dot), "'");
    program_.keys.push_back({key, kind, program_.AddWeight(key, weight)});
    return absl::OkStatus();
  });
}

absl::Status Editor::SetWeight(const std::string& name,
                               const ir::Weight& weight) {
  WICK_RETURN_IF_ERROR(CheckEditable());
  const auto old = program_.weights.find(name);
  if (old == program_.weights.end())
    return Invalid("there is no weight '", name, "'");
  if (ir::TakesWeights(program_) && old->second.data == nullptr) {
    return Invalid(
        "this program takes '", name,
        "' as an input, since it was captured with specialize=False");
  }
  if (!old->second.type.SameTensorAs(weight.type)) {
    return Invalid("the weight '", name, "' is ", old->second.type.ToString(),
                   ", not ", weight.type.ToString(),
                   "; for another shape, replace its module");
  }
  old->second = weight;
  ++edits_;
  return absl::OkStatus();
}

absl::StatusOr<ir::Program> Editor::Commit() const {
  ir::Program program = program_.Clone();
  for (Node* node : NodesOf(program)) node->metadata.erase(kId);
  if (edits_ > 0) {
    for (const auto& function : program.functions) {
      // Each module's calls are numbered as their nodes come.
      absl::flat_hash_map<const ir::ModuleCall*, size_t> starts;
      for (const Node* node : ir::CollectPreOrder(function->body())) {
        if (node->kind() == NodeKind::kParam || IsBookkeeping(*node)) continue;
        for (const auto* call = node->origin.call; call; call = call->parent)
          starts.try_emplace(call, starts.size());
      }
      std::vector<std::pair<size_t, ir::ModuleCall*>> order;
      order.reserve(function->calls.size());
      for (ir::ModuleCall& call : function->calls) {
        order.emplace_back(
            starts.try_emplace(&call, starts.size()).first->second, &call);
      }
      std::ranges::sort(order);
      absl::flat_hash_map<std::string, int> counts;
      for (const auto& [start, call] : order)
        call->index = counts[call->path]++;
    }
    ir::NoteRewrite(program);
    ir::NoteAlteration(program, "edit");
  }
  WICK_RETURN_IF_ERROR(ir::Verify(program));
  return program;
}

}  // namespace wick::editing
