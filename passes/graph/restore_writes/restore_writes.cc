#include "passes/graph/restore_writes/restore_writes.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "ir/module_calls.h"
#include "passes/graph/restore_writes/assignments.h"
#include "passes/graph/restore_writes/state_walk.h"
#include "passes/manager/registry.h"

namespace wick {
namespace {

using ir::ModuleCall;
using ir::Node;
using ir::NodeKind;
using ir::Value;

// The calls that each value is a leaf of.
using Takers = absl::flat_hash_map<const Value*, std::vector<ModuleCall*>>;

void ReplaceIn(Node& user, Value* before, Value* after) {
  for (size_t i = 0; i < user.operands().size(); ++i) {
    user.set_operand(i, user.operand(i).MapValues([&](Value* value) {
      return value == before ? after : value;
    }));
  }
}

void Insert(const restoring::Read& read, const std::string& name,
            const ir::Type& declared, Takers& takers) {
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
  for (ModuleCall* call : takers[read.value]) {
    for (ir::WeakValue& leaf : call->leaves) {
      if (leaf.get() == read.value && ir::IsWithin(call, read.taker))
        leaf = ir::WeakValue(value);
    }
  }
}

// The path of the innermost module that holds the state.
std::string OwnerOf(std::string_view state,
                    const absl::flat_hash_set<std::string_view>& paths) {
  std::string_view path = state.substr(0, state.find('#'));
  do {
    const size_t dot = path.rfind('.');
    path = path.substr(0, dot == path.npos ? 0 : dot);
  } while (!path.empty() && !paths.contains(path));
  return std::string(path);
}

int DepthOf(const ModuleCall* call) {
  int depth = 0;
  for (; call != nullptr; call = call->parent) ++depth;
  return depth;
}

// Plans for all states, on the function as it is, and then changes it.
class Restoration {
 public:
  Restoration(const ir::Program& program, ir::Function& function)
      : program_(program), function_(function) {
    const restoring::Steps steps(function);
    absl::flat_hash_set<std::string_view> paths;
    for (const ir::ModuleInfo& module : program.modules)
      paths.insert(module.path);
    for (const auto& [name, state] : program.states) {
      if (!name.starts_with('#')) Plan(steps, name, OwnerOf(name, paths));
    }
  }

  // Where calls meet, their nodes stay in rows: the inner ones end first, and
  // begin last.
  bool Apply() {
    absl::flat_hash_map<const Node*, size_t> order;
    for (const Node* node : ir::CollectPreOrder(function_.body()))
      order.emplace(node, order.size());
    std::ranges::stable_sort(writes_, {}, [&](const Write& write) {
      return std::pair(order.at(write.place), -DepthOf(write.call));
    });
    std::ranges::stable_sort(reads_, {}, [](const auto& read) {
      return DepthOf(read.first.reader);
    });
    for (const auto& [place, call, value, name] : writes_) {
      place->InsertBefore(NodeKind::kWriteState, *name, {value})->origin = {
          value->node() ? value->node()->origin.location : nullptr, call};
    }
    Takers takers;
    for (ModuleCall& call : function_.calls) {
      for (const ir::WeakValue& leaf : call.leaves)
        takers[leaf.get()].push_back(&call);
    }
    for (const auto& [read, name] : reads_)
      Insert(read, *name, program_.states.at(*name).type, takers);
    for (Node* write : idle_writes_) write->Erase();
    restoring::RemoveIdleCarriers(function_, std::move(carriers_));
    return !reads_.empty() || !writes_.empty();
  }

 private:
  struct Write {
    Node* place;
    const ModuleCall* call;
    Value* value;
    const std::string* name;
  };

  void Plan(const restoring::Steps& steps, const std::string& name,
            const std::string& owner) {
    restoring::Assignments assignments =
        restoring::FindAssignments(program_, steps, name, owner);
    restoring::StateUses uses =
        restoring::FollowState(steps, name, assignments);
    if (!uses.is_sound) {
      assignments = {};
      uses = restoring::FollowState(steps, name, assignments);
    }
    for (const auto& [place, assigned] : assignments.before)
      writes_.push_back({place, assigned.first, assigned.second, &name});
    for (const restoring::Read& read : uses.reads)
      reads_.emplace_back(read, &name);
    std::ranges::copy(uses.idle_writes, std::back_inserter(idle_writes_));
    carriers_.merge(assignments.carriers);
  }

  const ir::Program& program_;
  ir::Function& function_;
  std::vector<Write> writes_;
  std::vector<std::pair<restoring::Read, const std::string*>> reads_;
  std::vector<Node*> idle_writes_;
  absl::flat_hash_set<const Value*> carriers_;
};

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
    if (program.states.empty() || function->calls.empty() ||
        function->calls.front().metadata.contains(ir::call_note::kOutlined)) {
      continue;
    }
    const bool has_moved = Restoration(program, *function).Apply();
    if (has_moved) RemoveUnusedReads(*function);
    changed |= has_moved;
  }
  return changed;
}

WICK_REGISTER_REGROUPING_PASS(
    "restore_writes", RestoreWrites,
    "Moves reads and writes of state to their modules.");

}  // namespace wick
