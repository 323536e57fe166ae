#include "passes/graph/fold_if/fold_if.h"

#include <algorithm>

#include "ir/fact_walk.h"
#include "ir/region_edits.h"
#include "passes/manager/registry.h"

namespace wick {
namespace {

using ir::Node;
using ir::NodeKind;
using ir::Operand;
using ir::Region;
using ir::Value;

bool IsEmpty(const Region& region) { return region.nodes().size() == 1; }

class Folder {
 public:
  explicit Folder(const ir::Program& program) : program_(program) {}

  bool Fold(Node& node, const ir::Facts& facts) const {
    if (node.kind() == NodeKind::kIf) {
      return TakeSide(node, facts) || SplitOffCheck(node) || BypassIf(node) ||
             EraseIfIdle(node);
    }
    return node.kind() == NodeKind::kLoop &&
           (SkipLoop(node, facts) || BypassLoop(node));
  }

 private:
  // Whether each of the values may become the operand at its index, if any.
  bool CanReplace(const std::vector<Value*>& values,
                  const std::vector<Operand>& operands) const {
    for (size_t i = 0; i < operands.size(); ++i) {
      if (!ir::CanReplace(program_, *values[i], operands[i])) return false;
    }
    return true;
  }

  bool ReplaceIfUsed(Value& value, const Operand& replacement) const {
    if (!value.is_used() || !ir::CanReplace(program_, value, replacement)) {
      return false;
    }
    value.ReplaceAllUsesWith(replacement);
    return true;
  }

  // Puts the nodes of one of its regions in the place of `node`.
  static void Inline(Node& node, Region& region,
                     const std::vector<Operand>& results) {
    Node* raise =
        region.always_raises() ? *std::next(region.nodes().rbegin()) : nullptr;
    ir::MoveNodesBefore(region, node);
    if (raise != nullptr) return ir::EraseAfter(*raise);
    for (size_t i = 0; i < results.size(); ++i) {
      node.result(i)->ReplaceAllUsesWith(results[i]);
    }
    node.Erase();
  }

  bool TakeSide(Node& node, const ir::Facts& facts) const {
    const std::optional<bool> taken =
        ir::DecideCondition(facts, node.operand(0));
    if (!taken) return false;
    Region& side = node.region(*taken ? 0 : 1);
    if (!CanReplace(node.results(), side.yield().operands())) return false;
    Inline(node, side, side.yield().operands());
    return true;
  }

  // `if c { raise } else { rest }` becomes `if c { raise }` and then the rest,
  // where other passes can join it with what follows.
  bool SplitOffCheck(Node& node) const {
    const size_t failing = node.region(0).always_raises() ? 0 : 1;
    Region& rest = node.region(1 - failing);
    if (!node.region(failing).always_raises() || rest.always_raises() ||
        (IsEmpty(rest) && node.results().empty()) ||
        !CanReplace(node.results(), rest.yield().operands())) {
      return false;
    }
    Node& check = ir::InsertLike(node, NodeKind::kIf, node.operands());
    ir::MoveNodesBefore(node.region(failing), check.region(failing).yield());
    Inline(node, rest, rest.yield().operands());
    return true;
  }

  bool BypassIf(Node& node) const {
    const auto& thens = node.region(0).yield().operands();
    const auto& elses = node.region(1).yield().operands();
    bool changed = false;
    for (size_t i = 0; i < std::min(thens.size(), elses.size()); ++i) {
      if (thens[i] == elses[i]) {
        changed |= ReplaceIfUsed(*node.result(i), thens[i]);
      } else if (thens[i] == true && elses[i] == false) {
        changed |= ReplaceIfUsed(*node.result(i), node.operand(0));
      }
    }
    return changed;
  }

  static bool EraseIfIdle(Node& node) {
    const bool is_idle = IsEmpty(node.region(0)) && IsEmpty(node.region(1)) &&
                         !node.HasUsedResults();
    if (is_idle) node.Erase();
    return is_idle;
  }

  bool SkipLoop(Node& loop, const ir::Facts& facts) const {
    Region& head = loop.region(0);
    if (!head.always_raises() &&
        ir::DecideCondition(facts, head.yield().operand(0)) != false) {
      return false;
    }
    if (!CanReplace(head.arguments(), loop.operands()) ||
        !CanReplace(loop.results(), loop.operands())) {
      return false;
    }
    for (size_t i = 0; i < loop.operands().size(); ++i) {
      head.arguments()[i]->ReplaceAllUsesWith(loop.operand(i));
    }
    Inline(loop, head, loop.operands());
    return true;
  }

  bool BypassLoop(Node& loop) const {
    const Node& next = loop.region(1).yield();
    bool changed = false;
    for (size_t i = 0; i < next.operands().size(); ++i) {
      Value& carried = *loop.region(0).arguments()[i];
      if (next.operand(i) != &carried && next.operand(i) != loop.operand(i)) {
        continue;
      }
      changed |= ReplaceIfUsed(carried, loop.operand(i));
      changed |= ReplaceIfUsed(*loop.result(i), loop.operand(i));
    }
    return changed;
  }

  const ir::Program& program_;
};

}  // namespace

absl::StatusOr<bool> FoldIf(ir::Program& program) {
  const Folder folder(program);
  bool changed = false;
  for (const auto& function : program.functions) {
    changed |=
        ir::WalkWithFacts(*function, [&](Node& node, const ir::Facts& facts) {
          return folder.Fold(node, facts);
        });
  }
  return changed;
}

WICK_REGISTER_GRAPH_PASS("fold_if", FoldIf,
                         "Removes branches and loops that are decided.");

}  // namespace wick
