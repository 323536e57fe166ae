#include "ir/fact_walk.h"

namespace wick::ir {
namespace {

class Walker {
 public:
  explicit Walker(absl::FunctionRef<bool(Node&, const Facts&)> visit)
      : visit_(visit) {}

  bool Run(Function& function) {
    for (const Value* argument : function.body().arguments()) {
      facts_.AssumeSizesOf(argument->type());
    }
    Walk(function.body());
    return changed_;
  }

 private:
  void Walk(Region& region) {
    std::optional<std::list<Node*>::const_iterator> settled;
    while (true) {
      const auto place = settled ? std::next(*settled) : region.nodes().begin();
      Node& node = **place;
      if (node.kind() == NodeKind::kYield) return;
      if (Visit(node)) continue;
      if (!node.regions().empty()) {
        WalkInside(node);
        if (Visit(node)) continue;
      }
      LearnFrom(node);
      settled = place;
    }
  }

  bool Visit(Node& node) {
    const bool changed = visit_(node, facts_);
    changed_ |= changed;
    return changed;
  }

  void WalkInside(Node& node) {
    const size_t mark = facts_.Mark();
    if (node.kind() == NodeKind::kIf) {
      facts_.Assume(node.operand(0), true);
      Walk(node.region(0));
      facts_.RollBack(mark);
      facts_.Assume(node.operand(0), false);
    } else {
      Walk(node.region(0));
      if (!node.region(0).always_raises()) {
        facts_.Assume(node.region(0).yield().operand(0), true);
      }
    }
    Walk(node.region(1));
    facts_.RollBack(mark);
  }

  void LearnFrom(const Node& node) {
    if (node.kind() == NodeKind::kGuard) {
      facts_.Assume(node.operand(0), node.operand(1));
    } else if (node.kind() == NodeKind::kIf) {
      const bool then_raises = node.region(0).always_raises();
      if (then_raises != node.region(1).always_raises()) {
        facts_.Assume(node.operand(0), !then_raises);
      }
    } else if (node.kind() == NodeKind::kOperator) {
      // What a region or a primitive gives may be a placeholder, whose type
      // says nothing about this path.
      for (const Value* result : node.results()) {
        facts_.AssumeSizesOf(result->type());
      }
    }
  }

  absl::FunctionRef<bool(Node&, const Facts&)> visit_;
  Facts facts_;
  bool changed_ = false;
};

std::optional<bool> DecideAt(const Facts& facts, const Operand& condition,
                             int depth) {
  // Conditions share their parts, so a full search could take for ever.
  constexpr int kMaxDepth = 6;
  if (const std::optional<Operand> known = facts.Decide(condition)) {
    if (const auto* flag = known->As<bool>()) return *flag;
  }
  const Node* node = condition.value() ? condition.value()->node() : nullptr;
  if (node == nullptr || depth == kMaxDepth) return std::nullopt;
  auto part = [&](size_t index) {
    return DecideAt(facts, node->operand(index), depth + 1);
  };
  if (node->primitive() == Primitive::kNot) {
    const std::optional<bool> inner = part(0);
    return inner ? std::optional(!*inner) : std::nullopt;
  }
  const bool is_or = node->primitive() == Primitive::kOr;
  if (!is_or && node->primitive() != Primitive::kAnd) return std::nullopt;
  const std::optional<bool> left = part(0), right = part(1);
  if (left == is_or || right == is_or) return is_or;
  return left && right ? std::optional(!is_or) : std::nullopt;
}

}  // namespace

bool WalkWithFacts(Function& function,
                   absl::FunctionRef<bool(Node&, const Facts&)> visit) {
  return Walker(visit).Run(function);
}

std::optional<bool> DecideCondition(const Facts& facts,
                                    const Operand& condition) {
  return DecideAt(facts, condition, 0);
}

}  // namespace wick::ir
