#include "passes/transform/weight_paths.h"

#include <algorithm>
#include <ranges>
#include <string_view>

#include "ir/effects.h"
#include "ir/operators.h"

namespace wick::transform {
namespace {

using ir::Node;
using ir::Value;

constexpr std::string_view kCasts[] = {"aten.to", "aten._to_copy",
                                       "aten.type_as", "aten.contiguous"};

bool Transposes(const Node& node) {
  if (node.result()->type().rank() != 2) return false;
  const std::string_view name = ir::BaseNameOf(node);
  if (name == "aten.t" || name == "aten.numpy_T" || name == "aten.mT")
    return true;
  std::optional<std::vector<int64_t>> dims;
  if (name == "aten.transpose") {
    dims = ir::Operand({ArgumentOf(node, "dim0"), ArgumentOf(node, "dim1")})
               .AsInts();
    return dims && (dims->front() + dims->back()) % 2 != 0;
  }
  if (name == "aten.permute") dims = ArgumentOf(node, "dims").AsInts();
  return dims && dims->size() == 2 && dims->front() % 2 != 0;
}

bool IsWrittenThrough(const Value& value) {
  return std::ranges::any_of(value.users(), [&](const Node* user) {
    const ir::Effects effects = ir::EffectsOf(*user);
    return std::ranges::count(effects.written, &value) > 0 ||
           (std::ranges::count(effects.aliased, &value) > 0 &&
            user->operand(0).value() == &value &&
            std::ranges::any_of(user->results(), [](const Value* view) {
              return IsWrittenThrough(*view);
            }));
  });
}

// One in another module is left out, since a hook may change what it gives.
bool IsConversion(const Node& node, const Node& user) {
  return node.kind() == ir::NodeKind::kOperator && !node.operands().empty() &&
         node.results().size() == 1 && !PartOf(&node) &&
         (std::ranges::count(kCasts, ir::BaseNameOf(node)) > 0 ||
          Transposes(node)) &&
         ModulePathOf(node) == ModulePathOf(user) &&
         !IsWrittenThrough(*node.result());
}

bool IsParam(const Node* node) {
  return node != nullptr && node->kind() == ir::NodeKind::kParam;
}

bool IsOnWeight(const Node* node) {
  return PartOf(node) == Part::kQuantizer ||
         (PartOf(node) == Part::kWeightMask && node->operands().size() == 2 &&
          IsParam(MakerOf(node->operand(1))));
}

}  // namespace

std::optional<WeightPath> WeightPath::To(Node& user, size_t operand) {
  WeightPath path = {.user = &user, .operand = operand};
  Node* node = MakerOf(user.operand(operand));
  for (; node != nullptr && IsConversion(*node, user);
       node = MakerOf(node->operand(0))) {
    path.conversions.insert(path.conversions.begin(), node);
    path.is_transposed ^= Transposes(*node);
  }
  for (; IsOnWeight(node); node = MakerOf(node->operand(0)))
    path.parts.insert(path.parts.begin(), node);
  if (!IsParam(node)) return std::nullopt;
  path.param = node;
  return path;
}

Value* WeightPath::effective() const {
  return (parts.empty() ? param : parts.back())->result();
}

Node* WeightPath::Find(Part part) const {
  const auto found = std::ranges::find(parts, part, PartOf);
  return found == parts.end() ? nullptr : *found;
}

std::vector<Node*> WeightPath::PartsWithout(Part part) const {
  std::vector<Node*> others = parts;
  std::erase_if(others, [&](const Node* node) { return PartOf(node) == part; });
  return others;
}

void WeightPath::Reroute(Value* start,
                         const std::vector<Node*>& kept_parts) const {
  const Inserter inserter(*user);
  for (const Node* node : kept_parts) start = inserter.Repeat(*node, start);
  for (const Node* node : conversions) start = inserter.Repeat(*node, start);
  Node* old = effective()->node();
  user->set_operand(operand, start);
  for (Node* node : std::views::reverse(conversions)) {
    if (node->HasUsedResults()) return;
    node->Erase();
  }
  if (!old->HasUsedResults()) EraseWithParts(*old);
}

const std::string& ModulePathOf(const Node& node) {
  static const auto& root = *new std::string();
  return node.origin.call == nullptr ? root : node.origin.call->path;
}

}  // namespace wick::transform
