#include "passes/graph/outline_modules/call_runs.h"

#include <algorithm>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "ir/module_calls.h"
#include "ir/size_symbols.h"

namespace wick::outlining {
namespace {

using ir::ModuleCall;
using ir::Node;
using ir::NodeKind;

const ModuleCall* OutermostOf(const ModuleCall* call) {
  while (call != nullptr && call->parent != nullptr) call = call->parent;
  return call;
}

// The call that the whole function stands for, as seen from `call`.
const ModuleCall* OwnCallAround(const ir::Function& function,
                                const ModuleCall* call) {
  call = OutermostOf(call);
  return IsOwnCall(function, call) ? call : nullptr;
}

void LiftParams(ir::Function& function) {
  Node* start = nullptr;
  for (Node* node : ir::CollectPreOrder(function.body())) {
    if (node->kind() == NodeKind::kParam) {
      node->origin.call = OwnCallAround(function, node->origin.call);
      if (start != nullptr) node->MoveBefore(*start);
    } else if (start == nullptr) {
      start = node;
    }
  }
}

bool MayBeHoisted(const Node& node) {
  return node.kind() == NodeKind::kParam || node.kind() == NodeKind::kGuard ||
         (node.primitive() && node.primitive() < ir::Primitive::kList);
}

// Capture moves to the front the guards that need only the inputs.
void ReturnEarlyGuards(ir::Function& function) {
  const ir::Region& body = function.body();
  const auto late = std::ranges::find_if_not(
      body.nodes(), [](const Node* node) { return MayBeHoisted(*node); });
  const std::vector<Node*> early(body.nodes().begin(), late);
  absl::flat_hash_map<const ModuleCall*, Node*> starts;
  for (auto at = late; *at != &body.yield(); ++at) {
    for (const ModuleCall* call = (*at)->origin.call;
         call != nullptr && starts.try_emplace(call, *at).second;) {
      call = call->parent;
    }
  }
  for (Node* node : early) {
    const ModuleCall* call = node->origin.call;
    const ModuleCall* own = node->origin.call = OwnCallAround(function, call);
    if (node->kind() != NodeKind::kGuard) continue;
    while (call != own && !starts.contains(call)) call = call->parent;
    if (call == own) continue;
    // After a pass, the nodes between the two places may rely on it.
    if (own != nullptr && own->metadata.contains(ir::call_note::kRewritten)) {
      Node* copy =
          node->InsertBefore(node->kind(), node->name(), node->operands());
      copy->origin = node->origin;
      copy->metadata = node->metadata;
    }
    node->origin.call = call;
    // Not into the midst of a call that begins with the same node.
    Node* start = starts.at(call);
    node->MoveBefore(*start);
    for (const ModuleCall* outer = call->parent; outer; outer = outer->parent) {
      if (starts[outer] == start) starts[outer] = node;
    }
  }
}

// `copy` always is `kept`, so the symbols that they are born with are one too.
void Unite(ir::Function& function, ir::Value& copy, ir::Value& kept) {
  absl::flat_hash_map<std::string, ir::SizeExpr> heirs;
  for (int d = 0; d < copy.type().rank(); ++d) {
    const ir::SizeExpr &from = copy.type().sizes()[d],
                       &to = kept.type().sizes()[d];
    if (from.symbol() && to.symbol() && !from.SameAs(to))
      heirs[*from.symbol()] = to;
  }
  copy.ReplaceAllUsesWith(&kept);
  if (heirs.empty()) return;
  auto rename = [&](ir::Value* value) {
    value->set_type(ir::MapSizes(value->type(), [&](const ir::SizeExpr& size) {
      return ir::Substitute(size, [&](const std::string& name) {
        return heirs.contains(name) ? heirs.at(name)
                                    : ir::SizeExpr::Symbol(name);
      });
    }));
  };
  for (const Node* node : ir::CollectPreOrder(function.body())) {
    std::ranges::for_each(node->results(), rename);
    for (const auto& region : node->regions())
      std::ranges::for_each(region->arguments(), rename);
  }
}

// An object that holds one tensor twice, as a ModelOutput does, is joined with
// a result for each place.
void UniteEqualResults(ir::Function& function) {
  for (const Node* node : ir::CollectPostOrder(function.body())) {
    if (node->kind() != NodeKind::kIf) continue;
    const auto& thens = node->region(0).yield().operands();
    const auto& elses = node->region(1).yield().operands();
    for (size_t i = 0; i < std::min(thens.size(), elses.size()); ++i) {
      for (size_t j = 0; j < i; ++j) {
        if (thens[i] == thens[j] && elses[i] == elses[j] && thens[i].value() &&
            elses[i].value() && node->result(i)->type().is_tensor() &&
            node->result(i)->type().Accepts(node->result(j)->type())) {
          Unite(function, *node->result(i), *node->result(j));
          break;
        }
      }
    }
  }
}

void WidenCompounds(ir::Function& function) {
  for (Node* node : ir::CollectPostOrder(function.body())) {
    const ModuleCall* common = node->origin.call;
    for (const auto& region : node->regions()) {
      for (const Node* inner : region->nodes()) {
        if (inner == &region->yield() ||
            ir::IsWithin(inner->origin.call, common))
          continue;
        ir::NoteFusion(*node, *inner);
        common = ir::CommonCaller(common, inner->origin.call);
      }
    }
    node->origin.call = common;
    for (const auto& region : node->regions())
      region->yield().origin.call = common;
  }
}

class RunFinder {
 public:
  CallRuns Find(const ir::Function& function) {
    Visit(function.body(), nullptr);
    absl::erase_if(runs_, [&](const auto& entry) {
      const auto& [call, run] = entry;
      return IsOwnCall(function, call) || scattered_.contains(call) ||
             call->metadata.contains(ir::call_note::kUnfinished) ||
             run.last->kind() == NodeKind::kRaise;
    });
    return std::move(runs_);
  }

 private:
  void Visit(const ir::Region& region, const ModuleCall* around) {
    for (auto at = region.nodes().begin(); *at != &region.yield(); ++at) {
      Node* node = *at;
      ++order_;
      for (const ModuleCall* call = node->origin.call;
           call != around && call != nullptr; call = call->parent) {
        CallRun& run =
            runs_.try_emplace(call, CallRun{node, node, node, order_, at})
                .first->second;
        if (run.after != node) scattered_.insert(call);
        run.last = node;
        run.after = *std::next(at);
      }
      for (const auto& inner : node->regions())
        Visit(*inner, node->origin.call);
    }
  }

  CallRuns runs_;
  absl::flat_hash_set<const ModuleCall*> scattered_;
  int order_ = 0;
};

// Tells whether a value is defined before a node, and in view of it.
class Reach {
 public:
  explicit Reach(const ir::Function& function) {
    for (const Node* node : ir::CollectPreOrder(function.body()))
      order_.emplace(node, order_.size());
  }

  bool Has(const ir::Value* value, const Node* node) const {
    if (value == nullptr) return false;
    const ir::Region& home = value->region();
    for (; node != nullptr; node = node->parent().owner()) {
      const Node* owner = node->parent().owner();
      if (&node->parent() == &home)
        return !value->node() || order_.at(value->node()) < order_.at(node);
      if (owner != nullptr && owner->kind() == NodeKind::kLoop &&
          &owner->region(0) == &home) {
        return true;
      }
    }
    return false;
  }

 private:
  absl::flat_hash_map<const Node*, size_t> order_;
};

}  // namespace

std::vector<Node*> CallRun::Nodes() const {
  std::vector<Node*> nodes = {first};
  for (auto at = start; *at != last;) nodes.push_back(*++at);
  return nodes;
}

bool IsOwnCall(const ir::Function& function, const ModuleCall* call) {
  if (call == nullptr) return true;
  return call->parent == nullptr &&
         (call->path.empty() ||
          (call == &function.calls.front() &&
           call->metadata.contains(ir::call_note::kOutlined)));
}

void GatherCalls(ir::Function& function) {
  LiftParams(function);
  ReturnEarlyGuards(function);
  UniteEqualResults(function);
  WidenCompounds(function);
  Node& end = function.body().yield();
  end.origin.call = OwnCallAround(function, end.origin.call);
}

CallRuns FindRuns(const ir::Function& function) {
  return RunFinder().Find(function);
}

void DropLostSignatures(ir::Function& function, const CallRuns& runs) {
  const Reach reach(function);
  for (ModuleCall& call : function.calls) {
    if (IsOwnCall(function, &call)) continue;
    const auto run = runs.find(&call);
    bool is_whole =
        run != runs.end() && !call.metadata.contains(ir::call_note::kFused);
    const size_t taken = call.arguments.CountLeaves();
    for (size_t i = 0; is_whole && i < call.leaves.size(); ++i) {
      is_whole = reach.Has(call.leaves[i].get(),
                           i < taken ? run->second.first : run->second.after);
    }
    if (is_whole) continue;
    ir::DropSignature(call);
    if (run != runs.end()) call.metadata[ir::call_note::kFused] = true;
  }
}

}  // namespace wick::outlining
