#include "frontend/capture/path_merging.h"

#include <algorithm>
#include <utility>

#include "frontend/capture/node_comparison.h"

namespace wick::capture {
namespace {

using ir::Node;
using ir::NodeKind;
using ir::Operand;
using ir::Value;

Node& Next(const Run& run) { return *run.region->nodes().front(); }

bool AsksTheSame(const Node& a, const Node& b) {
  return a.kind() == NodeKind::kGuard && b.kind() == NodeKind::kGuard &&
         a.operand(0) == b.operand(0);
}

bool AllRaise(const std::vector<Run>& runs) {
  return std::ranges::all_of(
      runs, [](const Run& run) { return run.region->always_raises(); });
}

Value* EmitTest(Node& place, const ir::Origin& origin, std::string name,
                std::vector<Operand> operands) {
  Node* node = place.InsertBefore(NodeKind::kPrimitive, std::move(name),
                                  std::move(operands));
  node->origin = origin;
  return node->AddResult(ir::Type::Bool());
}

// Each run's outputs stand in its yield meanwhile, so that they follow replaced
// values. An absent one is a marker there.
constexpr const char* kAbsent = "absent";

class Merger {
 public:
  Merger(const std::vector<ir::Type>& types, CallAliases& aliases)
      : types_(types), aliases_(aliases) {}

  std::vector<Output> Merge(std::vector<Run> runs, Node& place) {
    while (Next(runs[0]).kind() != NodeKind::kYield) {
      Node& node = Next(runs[0]);
      const bool is_fork = std::ranges::any_of(runs, [&](const Run& run) {
        return AsksTheSame(node, Next(run)) &&
               node.operand(1) != Next(run).operand(1);
      });
      if (is_fork) return Fork(std::move(runs), place);
      std::erase_if(runs, [&](const Run& run) {
        return &Next(run) != &node && !Replace(Next(run), node);
      });
      node.MoveBefore(place);
    }
    std::vector<Output> outputs;
    for (const Operand& operand : Next(runs[0]).operands()) {
      outputs.push_back(operand == kAbsent ? Output() : Output(operand));
    }
    return outputs;
  }

 private:
  bool Replace(Node& copy, const Node& kept) {
    NodeComparison comparison;
    if (!comparison.Same(kept, copy)) return false;
    for (const auto& [from, to] : comparison.calls) Alias(from, to);
    for (size_t i = 0; i < copy.results().size(); ++i) {
      copy.result(i)->ReplaceAllUsesWith(kept.result(i));
    }
    copy.Erase();
    return true;
  }

  void Alias(const ir::ModuleCall* from, const ir::ModuleCall* to) {
    for (; from != to && from != nullptr && to != nullptr &&
           from->path == to->path;
         from = from->parent, to = to->parent) {
      aliases_.try_emplace(from, to);
    }
  }

  std::vector<Output> Fork(std::vector<Run> runs, Node& place) {
    const Node& guard = Next(runs[0]);
    const ir::Origin origin = guard.origin;
    std::erase_if(
        runs, [&](const Run& run) { return !AsksTheSame(guard, Next(run)); });
    const bool is_bool = guard.operand(1).As<bool>() != nullptr;
    const Operand answer = is_bool ? Operand(true) : guard.operand(1);
    const Operand condition =
        is_bool ? guard.operand(0)
                : EmitTest(place, origin, "eq", guard.operands());
    std::vector<Run> sides[2];
    for (Run& run : runs) {
      const bool is_taken = Next(run).operand(1) == answer;
      Alias(Next(run).origin.call, origin.call);
      // Another number must still be one of those that were seen.
      if (is_taken || is_bool) Next(run).Erase();
      sides[is_taken ? 0 : 1].push_back(std::move(run));
    }
    Node& fork = *place.InsertBefore(NodeKind::kIf, "", {condition});
    fork.origin = origin;
    // What follows a check stays where the check is, and keeps its values in
    // view.
    const bool raises[] = {AllRaise(sides[0]), AllRaise(sides[1])};
    if (raises[0] || raises[1]) {
      const int raising = raises[1] ? 1 : 0;
      Merge(std::move(sides[raising]), fork.region(raising).yield());
      return Merge(std::move(sides[1 - raising]), place);
    }
    const std::vector<Output> first =
        Merge(std::move(sides[0]), fork.region(0).yield());
    const std::vector<Output> second =
        Merge(std::move(sides[1]), fork.region(1).yield());
    std::vector<Output> outputs;
    outputs.reserve(types_.size());
    for (size_t i = 0; i < types_.size(); ++i) {
      outputs.push_back(Select(fork, first[i], second[i], types_[i], place));
    }
    return outputs;
  }

  static Output Select(Node& fork, const Output& first, const Output& second,
                       const ir::Type& type, Node& place) {
    if (first == second) return first;
    if (!first || !second) {
      const Operand& only = first ? *first : *second;
      bool is_outside = true;
      only.ForEachValue([&](Value* value) {
        is_outside &= value->region().owner() != &fork;
      });
      if (is_outside) return only;
    } else if (first->As<bool>() && second->As<bool>()) {
      if (*first == true) return fork.operand(0);
      return Operand(EmitTest(place, fork.origin, "not", fork.operands()));
    }
    for (const int side : {0, 1}) {
      Node& yield = fork.region(side).yield();
      yield.origin = fork.origin;
      std::vector<Operand> operands = yield.operands();
      operands.push_back(
          OrPlaceholder(side == 0 ? first : second, type, yield));
      yield.set_operands(std::move(operands));
    }
    return Operand(fork.AddResult(type));
  }

  const std::vector<ir::Type>& types_;
  CallAliases& aliases_;
};

}  // namespace

Operand OrPlaceholder(const Output& output, const ir::Type& type, Node& place) {
  if (output) return *output;
  Node* node = place.InsertBefore(NodeKind::kPrimitive, "placeholder", {});
  node->origin = place.origin;
  return node->AddResult(type);
}

std::vector<Output> MergeRuns(std::vector<Run> runs,
                              const std::vector<ir::Type>& types, Node& place,
                              CallAliases& aliases) {
  for (Run& run : runs) {
    std::vector<Operand> operands;
    operands.reserve(run.outputs.size());
    for (const Output& output : run.outputs)
      operands.push_back(output.value_or(kAbsent));
    run.region->yield().set_operands(std::move(operands));
  }
  return Merger(types, aliases).Merge(std::move(runs), place);
}

}  // namespace wick::capture
