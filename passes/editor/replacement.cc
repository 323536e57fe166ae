#include "passes/editor/replacement.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"
#include "ir/alias_analysis.h"
#include "ir/diagnostic.h"
#include "ir/module_calls.h"
#include "ir/node_names.h"
#include "ir/size_symbols.h"
#include "ir/support/status_macros.h"
#include "ir/tree_forms.h"
#include "ir/user_metadata.h"
#include "passes/editor/conformance.h"
#include "passes/editor/places.h"

namespace wick::editing {
namespace {

using ir::ModuleCall;
using ir::Node;
using ir::NodeKind;
using ir::Operand;
using ir::Value;
namespace note = ir::call_note;

constexpr std::string_view kEditTheModel =
    "change the model and capture it again";

absl::Status Refuse(std::string_view what, const Node& where,
                    std::string_view why, std::string_view fix) {
  return absl::FailedPreconditionError(
      ir::Diagnostic(what, where.origin, why, fix));
}

std::string Quoted(const Node& node) {
  return absl::StrCat("'", ir::NodeNamer().Name(node), "'");
}

NodeSet WithContents(const std::vector<Node*>& nodes) {
  NodeSet all(nodes.begin(), nodes.end());
  for (const Node* node : nodes) {
    for (const auto& region : node->regions()) {
      for (const Node* inner : ir::CollectPreOrder(*region)) all.insert(inner);
    }
  }
  return all;
}

// Whether the code after it may take its condition for granted.
bool IsCheck(const Node& node) {
  return node.kind() == NodeKind::kGuard ||
         (node.kind() == NodeKind::kIf &&
          (node.region(0).always_raises() || node.region(1).always_raises()));
}

absl::Status CheckWrites(const NodeSet& leaving) {
  if (leaving.empty()) return absl::OkStatus();
  const Node* writer =
      FindObservedWrite((*leaving.begin())->parent().function(), leaving);
  if (writer == nullptr) return absl::OkStatus();
  return Refuse(
      absl::StrCat("the write of ", Quoted(*writer), " would be lost"), *writer,
      "it changes in place a tensor that later code, or the "
      "program's caller, can see",
      "put code that also writes in place there, or pass force=True");
}

absl::Status CheckRemovable(const Node& node) {
  const std::string what = absl::StrCat(Quoted(node), " cannot be removed");
  if (node.kind() == NodeKind::kYield) {
    return Refuse(what, node, "it ends its region",
                  "use replace_uses to change what is returned");
  }
  if (IsCheck(node) || node.kind() == NodeKind::kRaise) {
    return Refuse(what, node,
                  "the code after it was captured only for the calls that pass",
                  kEditTheModel);
  }
  return absl::OkStatus();
}

void MoveUses(const Value& value, Value& heir, Node& user) {
  for (size_t i = 0; i < user.operands().size(); ++i) {
    user.set_operand(i, user.operand(i).MapValues([&](Value* each) {
      return each == &value ? &heir : each;
    }));
  }
}

// Whether only the program's caller gets `value`, and no code that held it has
// looked at a size. The call `leaving` does not count.
bool MayChangeSizes(const Value& value, const NodeSet& nodes,
                    const ModuleCall* leaving) {
  const ir::Function& function = value.region().function();
  if (!value.type().is_tensor() || !value.node() || !value.node()->origin.call)
    return false;
  for (const Node* user : value.users()) {
    if (user != &function.body().yield() && !nodes.contains(user)) return false;
  }
  auto is_blind = [&](const ModuleCall* call) {
    for (; call != nullptr; call = call->parent) {
      const bool counts = leaving == nullptr || !ir::IsWithin(call, leaving);
      if (counts && !call->metadata.contains(note::kAnySizes)) return false;
    }
    return true;
  };
  return is_blind(value.node()->origin.call) &&
         std::ranges::all_of(function.calls, [&](const ModuleCall& call) {
           return std::ranges::count(call.leaves, &value,
                                     &ir::WeakValue::get) == 0 ||
                  is_blind(&call);
         });
}

bool WritesToInputs(const ir::Program& piece) {
  const ir::AliasAnalysis aliases(FunctionOf(piece));
  return std::ranges::any_of(
      FunctionOf(piece).body().arguments(),
      [&](const Value* input) { return aliases.IsWritten(input); });
}

// What a replacement takes out of a graph.
struct Excision {
  std::vector<Node*> nodes;     // In order, without those inside them.
  std::vector<Value*> results;  // What the rest of the graph reads of them.
  NodeSet staying;              // Nodes that go on reading those.
  const ModuleCall* call = nullptr;
};

absl::Status TakeOver(ir::Program& program, const Excision& old,
                      const Site& site, const Successor& successor) {
  const NodeSet leaving = WithContents(old.nodes);
  if (!successor.force && !WritesToInputs(successor.piece))
    WICK_RETURN_IF_ERROR(CheckWrites(leaving));
  ValueSet going;
  for (const Node* node : old.nodes)
    going.insert(node->results().begin(), node->results().end());
  for (const Value* input : successor.inputs) {
    if (going.contains(input) || !IsVisibleAt(*input, *site.place)) {
      return Refuse("an argument of the replacement is not defined there",
                    *site.place, "", "pass only values that come before it");
    }
  }
  WICK_ASSIGN_OR_RETURN(
      const std::vector<Operand> results,
      Splice(program, successor.piece, successor.inputs, site, successor.rule));
  ir::Function& function = site.place->parent().function();
  for (size_t i = 0; i < results.size(); ++i) {
    Value& value = *old.results[i];
    const size_t first =
        std::ranges::find(old.results, &value) - old.results.begin();
    if (first < i) {
      if (results[first] == results[i]) continue;
      return Refuse("the replacement gives two tensors where there was one",
                    *site.place, "its caller cannot tell their uses apart",
                    kEditTheModel);
    }
    const ir::Type type =
        MayChangeSizes(value, leaving, old.call)
            ? ir::MapSizes(value.type(),
                           [](auto&) { return ir::SizeExpr::Unknown(); })
            : value.type();
    WICK_ASSIGN_OR_RETURN(Value * heir, Conform(results[i], type, *site.place,
                                                site.origin, going));
    for (Node* user : value.users()) {
      if (!leaving.contains(user) && !old.staying.contains(user) &&
          IsVisibleAt(*heir, *user)) {
        MoveUses(value, *heir, *user);
      }
    }
    for (size_t r = 0; r < function.result_types.size(); ++r) {
      const std::vector<Operand>& returned = function.body().yield().operands();
      if (r < returned.size() && returned[r].value() == heir &&
          function.result_types[r].is_tensor()) {
        function.result_types[r] = heir->type();
      }
    }
    for (ModuleCall& call : function.calls) {
      for (ir::WeakValue& leaf : call.leaves) {
        if (leaf.get() == &value) leaf = ir::WeakValue(heir);
      }
    }
  }
  for (Node* node : std::views::reverse(old.nodes)) {
    if (node->HasUsedResults()) {
      return Refuse(absl::StrCat(Quoted(*node), " cannot be replaced"), *node,
                    "other code reads it before the replacement can run",
                    kEditTheModel);
    }
    node->Erase();
  }
  return absl::OkStatus();
}

// Whether code that takes one apart would find the same in the other.
bool NestAlike(const ir::Tree& a, const ir::Tree& b) {
  using enum ir::Tree::Kind;
  auto is_sequence = [](const ir::Tree& tree) {
    return tree.kind == kTuple || tree.kind == kList;
  };
  const bool same_kind = is_sequence(a) && is_sequence(b)
                             ? ir::IsRepeated(a) == ir::IsRepeated(b)
                             : a.kind == b.kind && a.keys == b.keys;
  return same_kind && a.kind != kOpaque &&
         (a.is_container() || a.constant == b.constant) &&
         std::ranges::equal(a.children, b.children, NestAlike);
}

// Finds the nodes of a call, and which of them can go.
class CallCutter {
 public:
  CallCutter(ir::Function& function, const ModuleCall& call)
      : function_(function), call_(call) {}

  absl::StatusOr<Excision> Run() {
    WICK_RETURN_IF_ERROR(Collect());
    Excision old{.call = &call_};
    for (size_t i = call_.arguments.CountLeaves(); i < call_.leaves.size();
         ++i) {
      Value* result = call_.leaves[i].get();
      if (result == nullptr || !members_.contains(result->node()))
        return Obstacle("its result cannot be told from other values");
      old.results.push_back(result);
    }
    if (!ir::HasSignature(call_)) {
      old.results = TensorsThatLeave();
      if (old.results.size() != 1)
        return Obstacle("the program does not record what it returns");
    }
    for (Node* node : std::views::reverse(outermost_)) {
      WICK_ASSIGN_OR_RETURN(const bool must_stay, MustStay(*node, old));
      if (!must_stay) {
        old.nodes.push_back(node);
        continue;
      }
      for (const Node* each : WithContents({node})) {
        if (!WrittenBy(*each).empty())
          return Obstacle("later code relies on a check that it makes");
        old.staying.insert(each);
      }
    }
    std::ranges::reverse(old.nodes);
    return old;
  }

  Node& last() const { return *last_; }

  absl::Status Obstacle(std::string_view why) const {
    return absl::FailedPreconditionError(ir::Diagnostic(
        absl::StrCat("this call of '", call_.path, "' cannot be replaced"),
        last_ ? last_->origin : ir::Origin(), why,
        "replace its nodes, edit before running passes, or change the model "
        "and capture it again"));
  }

 private:
  absl::Status Collect() {
    bool is_scattered = false;
    for (Node* node : ir::CollectPreOrder(function_.body())) {
      const bool is_inner = members_.contains(node->parent().owner());
      const bool is_neutral =
          node->kind() == NodeKind::kParam || node->kind() == NodeKind::kYield;
      const bool is_own = ir::IsWithin(node->origin.call, &call_);
      is_scattered |= is_inner && !is_own && !is_neutral;
      if (!is_inner && (is_neutral || !is_own)) continue;
      members_.insert(node);
      if (is_inner) continue;
      outermost_.push_back(node);
      is_scattered |= node->kind() == NodeKind::kRaise;
      // Guards on the inputs have been moved to the function's start.
      if (IsBookkeeping(*node) &&
          (!last_ || &last_->parent() != &node->parent()))
        continue;
      is_scattered |= last_ && &last_->parent() != &node->parent();
      last_ = node;
    }
    if (last_ == nullptr) return Obstacle("it has left no nodes");
    // Without a record of its result, a pass's fusions would go unnoticed.
    const bool is_doubtful =
        !ir::HasSignature(call_) &&
        function_.calls.front().metadata.contains(note::kRewritten);
    if (is_scattered || is_doubtful || call_.metadata.contains(note::kFused) ||
        call_.metadata.contains(note::kUnfinished)) {
      return Obstacle("its work is mixed with that of other modules");
    }
    if (call_.metadata.contains(note::kChangesArguments))
      return Obstacle("it changes an object that it is given");
    return absl::OkStatus();
  }

  std::vector<Value*> TensorsThatLeave() const {
    auto is_outside = [&](const Node* user) {
      return !members_.contains(user);
    };
    std::vector<Value*> tensors;
    for (const Node* node : outermost_) {
      for (Value* result : node->results()) {
        if (result->type().holds_tensors() &&
            std::ranges::any_of(result->users(), is_outside)) {
          tensors.push_back(result);
        }
      }
    }
    return tensors;
  }

  // No fact follows from a bool that comes straight out of a tensor.
  bool ChecksOwnData(const Node& check) const {
    const Value* condition = check.operand(0).value();
    return condition != nullptr && members_.contains(condition->node()) &&
           condition->node()->kind() == NodeKind::kOperator &&
           condition->type().kind() == ir::Type::Kind::kBool &&
           std::ranges::all_of(condition->users(), [&](const Node* user) {
             return members_.contains(user);
           });
  }

  absl::StatusOr<bool> MustStay(const Node& node, const Excision& old) const {
    bool is_needed = IsCheck(node) && !ChecksOwnData(node);
    for (Value* result : node.results()) {
      const bool is_result = std::ranges::count(old.results, result) > 0;
      for (const Node* user : result->users()) {
        is_needed |= old.staying.contains(user);
        if (members_.contains(user) || is_result) continue;
        if (result->type().holds_tensors()) {
          return Obstacle(absl::StrCat(Quoted(*user), " uses the result of ",
                                       Quoted(node),
                                       ", which the call does not return"));
        }
        is_needed = true;
      }
    }
    return is_needed;
  }

  ir::Function& function_;
  const ModuleCall& call_;
  NodeSet members_;
  std::vector<Node*> outermost_;
  Node* last_ = nullptr;
};

// A call's record goes on naming what crosses its boundary.
void UpdateLeaves(const Value& value, Value& heir,
                  const std::vector<Node*>& moved, bool heir_is_older) {
  for (ModuleCall& call : value.region().function().calls) {
    auto is_inside = [&](const Node* node) {
      return node != nullptr &&
             (call.parent == nullptr || ir::IsWithin(node->origin.call, &call));
    };
    const size_t taken = call.arguments.CountLeaves();
    for (size_t i = 0; i < call.leaves.size(); ++i) {
      if (call.leaves[i].get() != &value) continue;
      auto is_reader = [&](const Node* user) {
        return !IsBookkeeping(*user) && is_inside(user) == (i < taken);
      };
      const bool follows = i < taken ? !is_inside(heir.node()) &&
                                           std::ranges::any_of(moved, is_inside)
                                     : is_inside(heir.node()) || heir_is_older;
      if (follows && std::ranges::none_of(value.users(), is_reader))
        call.leaves[i] = ir::WeakValue(&heir);
    }
  }
}

}  // namespace

absl::Status Redirect(Value& value, Value& heir,
                      const std::vector<Node*>& users) {
  const bool heir_is_older = IsVisibleAt(heir, PlaceAfter(value));
  Node& place = PlaceAfter(heir_is_older ? value : heir);
  const bool is_total = value.node() && users.size() == value.users().size();
  const ir::Origin origin{users.front()->origin.location, CallAround(place)};
  WICK_ASSIGN_OR_RETURN(Value * fitted,
                        Conform(&heir, value.type(), place, origin,
                                is_total ? ValueSet{&value} : ValueSet()));
  for (Node* user : users) MoveUses(value, *fitted, *user);
  UpdateLeaves(value, *fitted, users, heir_is_older && fitted == &heir);
  // Its symbols may have passed to the heir.
  if (is_total && fitted != &heir) {
    value.set_type(ir::MapSizes(value.type(), [](const ir::SizeExpr& size) {
      return size.constant() ? size : ir::SizeExpr::Unknown();
    }));
  }
  return absl::OkStatus();
}

absl::Status Erase(const std::vector<Node*>& nodes, bool force) {
  if (nodes.empty()) return absl::OkStatus();
  const ir::Function& function = nodes.front()->parent().function();
  const NodeSet leaving = WithContents(nodes);
  for (const Node* node : nodes) {
    if (leaving.contains(node->parent().owner())) continue;
    if (&node->parent().function() != &function)
      return absl::InvalidArgumentError("these nodes are in several functions");
    WICK_RETURN_IF_ERROR(CheckRemovable(*node));
    for (const Value* result : node->results()) {
      for (const Node* user : result->users()) {
        if (leaving.contains(user)) continue;
        return Refuse(absl::StrCat(Quoted(*node), " is still in use"), *user,
                      absl::StrCat(Quoted(*user), " reads it"),
                      "call replace_uses first, or erase that node too");
      }
    }
    if (node->kind() == NodeKind::kWriteState && !force) {
      return Refuse(
          absl::StrCat("the write to '", node->name(), "' would be lost"),
          *node, "later calls read that state", "pass force=True");
    }
  }
  if (!force) WICK_RETURN_IF_ERROR(CheckWrites(leaving));
  std::vector<Node*> ordered = ir::CollectPreOrder(function.body());
  std::erase_if(ordered, [&](const Node* node) {
    return !leaving.contains(node) || leaving.contains(node->parent().owner());
  });
  for (Node* node : std::views::reverse(ordered)) node->Erase();
  return absl::OkStatus();
}

absl::Status ReplaceNode(ir::Program& program, Node& node,
                         const Successor& successor) {
  WICK_RETURN_IF_ERROR(CheckRemovable(node));
  const std::string what = absl::StrCat(Quoted(node), " cannot be replaced");
  const bool makes_numbers = std::ranges::any_of(
      node.results(),
      [](const Value* result) { return result->type().is_number(); });
  if (node.kind() == NodeKind::kWriteState ||
      (node.primitive() && makes_numbers)) {
    return Refuse(what, node,
                  "it is Python's own work, from which capture has drawn "
                  "conclusions",
                  "use set_argument on the operator that reads it");
  }
  Excision old{{&node}, node.results()};
  // Capture takes a list of results apart at once.
  Node* next = old.results.size() == 1 ? node.result()->only_user() : nullptr;
  if (next != nullptr && next->primitive() == ir::Primitive::kUnpack &&
      &next->parent() == &node.parent()) {
    old = {{&node, next}, next->results()};
  }
  const ir::Tree& result = successor.piece.methods.at(0).result;
  const size_t count = result.CountLeaves();
  if (ir::HasChanges(result) || count != old.results.size()) {
    return Refuse(what, node,
                  absl::StrCat("it has ", old.results.size(),
                               " results, and the replacement gives ", count),
                  "return a tensor for each result");
  }
  return TakeOver(program, old,
                  {&node, node.origin, node.mode.grad,
                   ir::UserMetadataIn(node.metadata), successor.module_path},
                  successor);
}

absl::Status ReplaceCall(ir::Program& program, ir::Function& function,
                         const ModuleCall& call, const Successor& successor) {
  CallCutter cutter(function, call);
  WICK_ASSIGN_OR_RETURN(const Excision old, cutter.Run());
  const ir::Tree& result = successor.piece.methods.at(0).result;
  const ir::Tree expected = ir::HasSignature(call) ? call.result : ir::Tree();
  if (!NestAlike(expected, result)) {
    return absl::InvalidArgumentError(ir::Diagnostic(
        absl::StrCat("the replacement of '", call.path,
                     "' gives another kind of result"),
        cutter.last().origin,
        absl::StrCat("it gives ", result.ToString(), " where the call gave ",
                     expected.ToString()),
        "return the same nesting and the same constants"));
  }
  const bool is_off = call.metadata.contains(note::kNoGrad);
  WICK_RETURN_IF_ERROR(
      TakeOver(program, old,
               {NodeAfter(cutter.last()),
                {cutter.last().origin.location, call.parent},
                is_off ? ir::Mode::Grad::kOff : ir::Mode::Grad::kInherit,
                {},
                successor.module_path},
               successor));
  ir::RemoveCalls(function, [&](const ModuleCall& each) {
    return ir::IsWithin(&each, &call);
  });
  return absl::OkStatus();
}

}  // namespace wick::editing
