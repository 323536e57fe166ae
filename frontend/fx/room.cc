#include "frontend/fx/room.h"

#include <algorithm>
#include <map>

#include "ir/region_edits.h"

namespace wick::fx {
namespace {

using ir::Node;
using ir::Operand;
using ir::Value;

size_t IndexOf(const std::vector<Value*>& values, const Value* value) {
  return std::ranges::find(values, value) - values.begin();
}

// A bound that follows from `test` being true.
std::optional<TurnBound> BoundFrom(const Node& loop, const Operand& test) {
  const Node* node = test.value() ? test.value()->node() : nullptr;
  if (node == nullptr) return std::nullopt;
  if (node->kind() == ir::NodeKind::kIf) {
    const size_t index = IndexOf(node->results(), test.value());
    const Operand &first = node->region(0).yield().operand(index),
                  &second = node->region(1).yield().operand(index);
    if (first == false) return BoundFrom(loop, second);
    if (second != false) return std::nullopt;
    auto bound = BoundFrom(loop, first);
    return bound ? bound : BoundFrom(loop, node->operand(0));
  }
  if (node->primitive() != ir::Primitive::kLt) return std::nullopt;
  const Operand &counter = node->operand(0), &limit = node->operand(1);
  const size_t index = IndexOf(loop.region(0).arguments(), counter.value());
  if (index == loop.operands().size() ||
      ir::TypeOf(counter)->kind() != ir::Type::Kind::kInt ||
      ir::TypeOf(limit)->kind() != ir::Type::Kind::kInt ||
      (limit.value() && ir::IsDefinedInside(*limit.value(), loop))) {
    return std::nullopt;
  }
  const Value* next = loop.region(1).yield().operand(index).value();
  const Node* step = next ? next->node() : nullptr;
  if (step == nullptr || step->primitive() != ir::Primitive::kAdd ||
      step->operand(0) != counter || step->operand(1).AsReal() < 1.0) {
    return std::nullopt;
  }
  return TurnBound{loop.operand(index), limit};
}

// The most items that `list` has beyond those of `carried`.
std::optional<int64_t> Appended(const Value* list, const Value* carried,
                                std::map<const Value*, int64_t>& known) {
  if (const auto found = known.find(list); found != known.end())
    return found->second;
  const Node* node = list ? list->node() : nullptr;
  if (node == nullptr) return std::nullopt;
  if (node->primitive() == ir::Primitive::kConcat) {
    const auto* items = node->operand(1).As<Operand::List>();
    const auto before = Appended(node->operand(0).value(), carried, known);
    if (items == nullptr || !before) return std::nullopt;
    return known[list] = *before + static_cast<int64_t>(items->size());
  }
  if (node->kind() != ir::NodeKind::kIf) return std::nullopt;
  int64_t most = 0;
  for (const auto& side : node->regions()) {
    const auto own =
        Appended(side->yield().operand(IndexOf(node->results(), list)).value(),
                 carried, known);
    if (!own) return std::nullopt;
    most = std::max(most, *own);
  }
  return known[list] = most;
}

}  // namespace

std::optional<TurnBound> BoundOnTurns(const Node& loop) {
  return BoundFrom(loop, loop.region(0).yield().operand(0));
}

std::optional<Operand> MostAdded(const Builder& builder, const TurnBound& bound,
                                 int64_t per_turn) {
  using enum ir::Primitive;
  constexpr double kMostTurns = 4096;
  if (bound.limit.AsReal() > kMostTurns) return std::nullopt;
  Operand turns = bound.limit;
  if (bound.start != 0) turns = builder.Compute(kSub, turns, bound.start);
  turns = builder.Compute(kMax, turns, 0);
  return per_turn == 1 ? turns : builder.Compute(kMul, turns, per_turn);
}

std::vector<const Value*> SourcesOf(const Operand& operand) {
  std::vector<const Value*> seen = {operand.value()}, sources;
  for (size_t next = 0; next < seen.size(); ++next) {
    const Value* value = seen[next];
    if (value == nullptr) continue;
    const Node* node = value->node();
    if (node == nullptr || node->kind() != ir::NodeKind::kIf) {
      sources.push_back(value);
      continue;
    }
    for (const auto& side : node->regions()) {
      const Value* yielded =
          side->yield().operand(IndexOf(node->results(), value)).value();
      if (std::ranges::count(seen, yielded) == 0) seen.push_back(yielded);
    }
  }
  return sources;
}

std::optional<Growth> GrowthOf(const Node& loop, size_t carried) {
  const Value* list = loop.region(0).arguments()[carried];
  std::map<const Value*, int64_t> known = {{list, 0}};
  const auto most =
      Appended(loop.region(1).yield().operand(carried).value(), list, known);
  if (!most) return std::nullopt;
  Growth growth{*most, {}};
  for (const auto& [stage, count] : known) growth.stages.insert(stage);
  return growth;
}

}  // namespace wick::fx
