#include "passes/transform/parts.h"

#include <algorithm>
#include <utility>

namespace wick::transform {
namespace {

using ir::Node;
using ir::NodeKind;
using ir::Operand;
using ir::Value;

constexpr const char* kPartKey = "wick.part";
constexpr const char* kPartNames[] = {"quantizer", "weight_mask", "input_mask",
                                      "adapter_sum", "step"};

}  // namespace

std::optional<Part> PartOf(const Node* node) {
  // A folded part leaves its metadata on the weight that replaces it.
  if (node == nullptr || node->kind() == NodeKind::kParam ||
      node->operands().empty() || node->results().size() != 1) {
    return std::nullopt;
  }
  const auto note = node->metadata.find(kPartKey);
  if (note == node->metadata.end()) return std::nullopt;
  const auto* name = std::ranges::find_if(
      kPartNames, [&](const char* each) { return note->second == each; });
  if (name == std::end(kPartNames)) return std::nullopt;
  return static_cast<Part>(name - kPartNames);
}

Node* MakerOf(const Operand& operand) {
  return operand.value() == nullptr ? nullptr : operand.value()->node();
}

Node& Inserter::Add(NodeKind kind, std::string_view name,
                    std::vector<Operand> operands) const {
  Node& node =
      *place_.InsertBefore(kind, std::string(name), std::move(operands));
  node.origin = owner_.origin;
  return node;
}

Value* Inserter::Op(std::string_view name, std::vector<Operand> operands,
                    ir::Type type, Part part) const {
  Node& node = Add(NodeKind::kOperator, name, std::move(operands));
  node.mode.grad = owner_.mode.grad;
  node.metadata[kPartKey] = kPartNames[static_cast<int>(part)];
  return node.AddResult(std::move(type));
}

Value* Inserter::Same(std::string_view name, std::vector<Operand> operands,
                      Part part) const {
  ir::Type type = operands[0].value()->type();
  return Op(name, std::move(operands), std::move(type), part);
}

Value* Inserter::Number(std::string_view primitive,
                        std::vector<Operand> operands, ir::Type type) const {
  Node& node = Add(NodeKind::kPrimitive, primitive, std::move(operands));
  node.metadata[kPartKey] = kPartNames[static_cast<int>(Part::kStep)];
  return node.AddResult(std::move(type));
}

Value* Inserter::Param(const std::string& weight, const ir::Type& type) const {
  Node& node = Add(NodeKind::kParam, weight, {});
  while (Node* around = node.parent().owner()) node.MoveBefore(*around);
  return node.AddResult(type);
}

Value* Inserter::Repeat(const Node& original, Value* input) const {
  Node& node = Add(original.kind(), original.name(), original.operands());
  node.set_operand(0, input);
  node.mode = original.mode;
  node.metadata = original.metadata;
  return node.AddResult(original.result()->type());
}

void EraseWithParts(Node& node) {
  std::vector<ir::WeakValue> inputs;
  node.ForEachInput([&](Value* input) { inputs.emplace_back(input); });
  node.Erase();
  for (const ir::WeakValue& input : inputs) {
    Node* maker = input.get() == nullptr ? nullptr : input.get()->node();
    if (maker != nullptr && !maker->HasUsedResults() &&
        (maker->kind() == NodeKind::kParam || PartOf(maker))) {
      EraseWithParts(*maker);
    }
  }
}

}  // namespace wick::transform
