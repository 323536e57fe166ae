#include "passes/partition/assignment.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/container/flat_hash_set.h"

namespace wick::partitioning {
namespace {

using ir::ModuleCall;
using ir::Node;

// One target, or all those of a loop, with the node where it begins on each
// path that has it.
struct Step {
  std::vector<std::string> paths;
  std::vector<const Node*> starts;
};
using Steps = std::vector<Step>;

// A sequence that holds both in their order, with equal steps as one.
Steps Interleave(Steps first, Steps second) {
  Steps both;
  auto next = second.begin();
  for (Step& step : first) {
    const auto twin =
        std::ranges::find(next, second.end(), step.paths, &Step::paths);
    if (twin != second.end()) {
      std::move(next, twin, std::back_inserter(both));
      std::ranges::copy(twin->starts, std::back_inserter(step.starts));
      next = std::next(twin);
    }
    both.push_back(std::move(step));
  }
  std::move(next, second.end(), std::back_inserter(both));
  return both;
}

bool MayBeCut(const Node& node, const Targets& targets) {
  return node.kind() == ir::NodeKind::kIf &&
         TargetAround(node.origin.call, targets) == nullptr;
}

Steps StepsIn(const ir::Region& region, const Targets& targets,
              absl::flat_hash_set<const ModuleCall*>& begun) {
  Steps steps;
  for (const Node* node : region.nodes()) {
    if (node == &region.yield()) break;
    if (MayBeCut(*node, targets)) {
      // A call that forks may begin on both sides.
      auto begun_otherwise = begun;
      Steps taken = StepsIn(node->region(0), targets, begun);
      std::ranges::move(
          Interleave(std::move(taken),
                     StepsIn(node->region(1), targets, begun_otherwise)),
          std::back_inserter(steps));
      begun.merge(begun_otherwise);
      continue;
    }
    Step step{.starts = {node}};
    for (const ModuleCall* call : TargetsIn(*node, targets)) {
      if (begun.insert(call).second) step.paths.push_back(call->path);
    }
    if (!step.paths.empty()) steps.push_back(std::move(step));
  }
  return steps;
}

// Gives each node the piece of the latest start. Returns that of the last.
int Spread(const ir::Region& region, int piece, const Targets& targets,
           Assignment& assignment) {
  for (const Node* node : region.nodes()) {
    if (MayBeCut(*node, targets)) {
      piece = std::max(Spread(node->region(0), piece, targets, assignment),
                       Spread(node->region(1), piece, targets, assignment));
      for (const auto& side : node->regions())
        assignment.pieces[&side->yield()] = piece;
    }
    piece = assignment.pieces.try_emplace(node, piece).first->second;
  }
  return piece;
}

}  // namespace

const ModuleCall* TargetAround(const ModuleCall* call, const Targets& targets) {
  const ModuleCall* found = nullptr;
  for (; call != nullptr && !call->path.empty(); call = call->parent) {
    if (targets.contains(call->path)) found = call;
  }
  return found;
}

std::vector<const ModuleCall*> TargetsIn(const Node& node,
                                         const Targets& targets) {
  std::vector<const ModuleCall*> calls;
  auto add = [&](const Node* each) {
    const ModuleCall* call = TargetAround(each->origin.call, targets);
    if (call != nullptr && std::ranges::count(calls, call) == 0)
      calls.push_back(call);
  };
  add(&node);
  for (const auto& region : node.regions())
    std::ranges::for_each(ir::CollectPreOrder(*region), add);
  return calls;
}

int Assignment::PieceOf(const Node* node) const {
  while (!pieces.contains(node)) node = node->parent().owner();
  return pieces.at(node);
}

int Assignment::LastPieceUsing(const ir::Value& value) const {
  int last = -1;
  for (const Node* user : value.users()) last = std::max(last, PieceOf(user));
  return last;
}

Assignment Assign(const ir::Function& function, const Targets& targets,
                  int targets_per_piece) {
  Assignment assignment;
  assignment.targets.emplace_back();
  absl::flat_hash_set<const ModuleCall*> begun;
  int count = 0;
  for (const Step& step : StepsIn(function.body(), targets, begun)) {
    if (count++ % targets_per_piece == 0) assignment.targets.emplace_back();
    std::vector<std::string>& own = assignment.targets.back();
    for (const std::string& path : step.paths) {
      if (std::ranges::count(own, path) == 0) own.push_back(path);
    }
    for (const Node* start : step.starts)
      assignment.pieces[start] =
          static_cast<int>(assignment.targets.size()) - 1;
  }
  Spread(function.body(), 0, targets, assignment);
  return assignment;
}

}  // namespace wick::partitioning
