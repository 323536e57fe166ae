#include "passes/graph/restore_writes/restore_writes.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "ir/in_place.h"
#include "ir/module_calls.h"
#include "passes/graph/restore_writes/assignments.h"
#include "passes/manager/registry.h"

namespace wick {
namespace {

using ir::ModuleCall;
using ir::Node;
using ir::NodeKind;
using ir::Value;

bool IsSubmodule(const ModuleCall* call) {
  return call != nullptr && (call->parent != nullptr || !call->path.empty());
}

bool IsMadeIn(const Value& value, const ModuleCall* call) {
  const Node* node = value.node() ? value.node() : value.region().owner();
  return node != nullptr && ir::IsWithin(node->origin.call, call);
}

// Whether `call` or one of its callers takes `value` as an argument.
bool IsPassedTo(const ModuleCall* call, const Value* value) {
  for (; IsSubmodule(call); call = call->parent) {
    for (int i = call->arguments.CountLeaves(); i-- > 0;) {
      if (call->leaves[i].get() == value) return true;
    }
  }
  return false;
}

// What is known of a state at one point.
struct Content {
  absl::flat_hash_set<const Value*> names;  // The values that it holds.
  bool is_as_before = true;  // Whether it holds what it would without the pass.
  bool is_reached = true;
};

// Follows one state through a function, with its assignments in place.
class StateWalk {
 public:
  struct Read {
    Node* place;
    Value* value;
    const ModuleCall* reader;
    const ModuleCall* taker;  // Null if it is for `place` alone.
  };

  StateWalk(const std::string& state, const restoring::Assignments& assignments)
      : state_(state), assignments_(assignments) {}

  // Returns whether the assignments leave the program's meaning as it is.
  bool Run(const ir::Function& function) {
    Content content;
    Walk(function.body(), content);
    return is_sound_ && (content.is_as_before || !content.is_reached);
  }

  std::vector<Read> reads;
  std::vector<Node*> idle_writes;

 private:
  void Walk(const ir::Region& region, Content& content) {
    const Node* owner = region.owner();
    const ModuleCall* previous = owner ? owner->origin.call : nullptr;
    for (Node* node : region.nodes()) {
      const auto assigned = assignments_.before.find(node);
      if (assigned != assignments_.before.end())
        content = {{assigned->second.second}, false, content.is_reached};
      const bool is_yield = node == &region.yield();
      const ModuleCall* call =
          is_yield ? (owner ? owner->origin.call : nullptr) : node->origin.call;
      if (!content.names.empty()) PlanReads(*node, call, previous, content);
      previous = call;
      Step(*node, content);
    }
  }

  void PlanReads(Node& node, const ModuleCall* call, const ModuleCall* previous,
                 const Content& content) {
    auto plan = [&](Value* value, const ModuleCall* reader,
                    const ModuleCall* taker) {
      if (content.names.contains(value) && IsSubmodule(reader) &&
          !IsMadeIn(*value, reader) && !IsPassedTo(reader, value) &&
          (reads.empty() || reads.back().place != &node ||
           reads.back().value != value)) {
        reads.push_back({&node, value, reader, taker});
      }
    };
    for (const ModuleCall* begun = call; !ir::IsWithin(previous, begun);
         begun = begun->parent) {
      for (int i = 0; i < begun->arguments.CountLeaves(); ++i)
        plan(begun->leaves[i].get(), begun->parent, begun);
    }
    node.ForEachInput([&](Value* value) { plan(value, call, nullptr); });
  }

  void Step(Node& node, Content& content) {
    const bool is_access = node.name() == state_;
    if (node.kind() == NodeKind::kReadState && is_access) {
      is_sound_ &= content.is_as_before;
      content.names.insert(node.result());
    } else if (node.kind() == NodeKind::kWriteState && is_access) {
      if (!content.is_as_before &&
          content.names.contains(node.operand(0).value()))
        idle_writes.push_back(&node);
      content = {{}, true, content.is_reached};
      if (const Value* value = node.operand(0).value()) content.names = {value};
    } else if (node.kind() == NodeKind::kCall) {
      is_sound_ &= content.is_as_before;
      content.names.clear();
    } else if (node.kind() == NodeKind::kRaise) {
      content.is_reached = false;
    } else if (node.kind() == NodeKind::kIf) {
      StepIf(node, content);
    } else if (node.kind() == NodeKind::kLoop) {
      StepLoop(node, content);
    } else if (node.results().size() == 1 && !node.operands().empty() &&
               content.names.contains(node.operand(0).value()) &&
               (node.primitive() == ir::Primitive::kUnwrap ||
                ir::BeforeWrite(*node.result()))) {
      content.names.insert(node.result());
    }
  }

  static void HandOn(const Node& source, const std::vector<Value*>& heirs,
                     Content& content) {
    std::vector<const Value*> gained;
    for (size_t i = 0; i < source.operands().size(); ++i) {
      if (content.names.contains(source.operand(i).value()))
        gained.push_back(heirs[i]);
      content.names.erase(heirs[i]);
    }
    content.names.insert(gained.begin(), gained.end());
  }

  static Content Common(Content a, const Content& b) {
    if (!a.is_reached || !b.is_reached) return a.is_reached ? a : b;
    absl::erase_if(a.names,
                   [&](const Value* name) { return !b.names.contains(name); });
    a.is_as_before &= b.is_as_before;
    return a;
  }

  void StepIf(const Node& node, Content& content) {
    Content sides[] = {content, content};
    for (const int side : {0, 1}) {
      Walk(node.region(side), sides[side]);
      HandOn(node.region(side).yield(), node.results(), sides[side]);
    }
    content = Common(sides[0], sides[1]);
  }

  void StepLoop(const Node& loop, Content& content) {
    const std::vector<Value*>& carried = loop.region(0).arguments();
    const size_t read_count = reads.size(), write_count = idle_writes.size();
    HandOn(loop, carried, content);
    while (true) {
      Content at_exit = content;
      Walk(loop.region(0), at_exit);
      Content next = at_exit;
      Walk(loop.region(1), next);
      HandOnToNextTurn(loop, next);
      next = Common(content, next);
      if (next.names.size() == content.names.size() &&
          next.is_as_before == content.is_as_before) {
        content = std::move(at_exit);
        break;
      }
      content = std::move(next);
      reads.resize(read_count);
      idle_writes.resize(write_count);
    }
    for (size_t i = 0; i < carried.size(); ++i) {
      if (content.names.contains(carried[i]))
        content.names.insert(loop.result(i));
    }
  }

  // All at once, since one carried value may go on in another's place.
  static void HandOnToNextTurn(const Node& loop, Content& content) {
    const Content before = content;
    const auto& next = loop.region(1).yield().operands();
    for (size_t i = 0; i < next.size(); ++i) {
      const Value* carried = loop.region(0).arguments()[i];
      content.names.erase(carried);
      if (before.names.contains(next[i].value())) content.names.insert(carried);
    }
  }

  const std::string& state_;
  const restoring::Assignments& assignments_;
  bool is_sound_ = true;
};

void ReplaceIn(Node& user, Value* before, Value* after) {
  for (size_t i = 0; i < user.operands().size(); ++i) {
    user.set_operand(i, user.operand(i).MapValues([&](Value* value) {
      return value == before ? after : value;
    }));
  }
}

void Insert(const StateWalk::Read& read, const std::string& name,
            const ir::Type& declared) {
  const ir::Origin origin = {read.place->origin.location, read.reader};
  const ir::Type& type = read.value->type();
  Node* node = read.place->InsertBefore(NodeKind::kReadState, name, {});
  node->origin = origin;
  if (declared.kind() == ir::Type::Kind::kOptional &&
      type.kind() != declared.kind()) {
    node = read.place->InsertBefore(NodeKind::kPrimitive, "unwrap",
                                    {node->AddResult(declared)});
    node->origin = origin;
  }
  Value* value = node->AddResult(type);
  value->set_name(name.substr(name.find_last_of(".#") + 1));
  if (read.taker == nullptr) return ReplaceIn(*read.place, read.value, value);
  for (Node* user : read.value->users()) {
    if (ir::IsWithin(user->origin.call, read.taker))
      ReplaceIn(*user, read.value, value);
  }
  for (ModuleCall& call : node->parent().function().calls) {
    for (ir::WeakValue& leaf : call.leaves) {
      if (leaf.get() == read.value && ir::IsWithin(&call, read.taker))
        leaf = ir::WeakValue(value);
    }
  }
}

bool Restore(const ir::Program& program, ir::Function& function,
             const std::string& name) {
  restoring::Assignments assignments =
      restoring::FindAssignments(program, function, name);
  std::optional<StateWalk> walk(std::in_place, name, assignments);
  if (!walk->Run(function)) {
    assignments = {};
    walk.emplace(name, assignments).Run(function);
  }
  for (Node* node : ir::CollectPreOrder(function.body())) {
    const auto assigned = assignments.before.find(node);
    if (assigned == assignments.before.end()) continue;
    const auto [call, value] = assigned->second;
    node->InsertBefore(NodeKind::kWriteState, name, {value})->origin = {
        value->node() ? value->node()->origin.location : nullptr, call};
  }
  for (const StateWalk::Read& read : walk->reads)
    Insert(read, name, program.states.at(name).type);
  for (Node* write : walk->idle_writes) write->Erase();
  restoring::RemoveIdleCarriers(function, assignments.carriers);
  return !walk->reads.empty() || !assignments.before.empty();
}

void RemoveUnusedReads(ir::Function& function) {
  absl::flat_hash_set<const Value*> leaves;
  for (const ModuleCall& call : function.calls) {
    for (const ir::WeakValue& leaf : call.leaves) leaves.insert(leaf.get());
  }
  auto is_read = [](const Value* value) {
    return value && value->node() &&
           value->node()->kind() == NodeKind::kReadState;
  };
  std::vector<Node*> nodes = ir::CollectPostOrder(function.body());
  std::ranges::reverse(nodes);
  for (Node* node : nodes) {
    const bool reads = node->primitive() == ir::Primitive::kUnwrap
                           ? is_read(node->operand(0).value())
                           : node->kind() == NodeKind::kReadState;
    if (reads && !node->HasUsedResults() && !leaves.contains(node->result()))
      node->Erase();
  }
}

}  // namespace

absl::StatusOr<bool> RestoreWrites(ir::Program& program) {
  bool changed = false;
  for (const auto& function : program.functions) {
    if (function->calls.empty() ||
        function->calls.front().metadata.contains(ir::call_note::kOutlined)) {
      continue;
    }
    bool has_moved = false;
    for (const auto& [name, state] : program.states) {
      if (!name.starts_with('#'))
        has_moved |= Restore(program, *function, name);
    }
    if (has_moved) RemoveUnusedReads(*function);
    changed |= has_moved;
  }
  return changed;
}

WICK_REGISTER_REGROUPING_PASS(
    "restore_writes", RestoreWrites,
    "Moves reads and writes of state to their modules.");

}  // namespace wick
