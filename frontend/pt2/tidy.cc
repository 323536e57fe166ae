#include "frontend/pt2/tidy.h"

#include <algorithm>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "ir/operators.h"

namespace wick::pt2 {
namespace {

using ir::Node;
using ir::NodeKind;
using ir::Type;
using ir::Value;

void Replace(Node& node, std::string name, std::vector<ir::Operand> operands) {
  Node* heir = node.InsertBefore(NodeKind::kOperator, std::move(name),
                                 std::move(operands));
  heir->origin = node.origin;
  heir->mode = node.mode;
  heir->metadata = node.metadata;
  heir->AddResult(node.result()->type())->set_name(node.result()->name());
  node.result()->ReplaceAllUsesWith(heir->result());
  node.Erase();
}

// These two bring back the forms that passes know from the decomposed ones.
void RestoreBatchNorm(Node& node) {
  constexpr size_t kMomentum = 5;
  if (node.result(1)->is_used() || node.result(2)->is_used()) return;
  std::vector<ir::Operand> operands = node.operands();
  operands.emplace(operands.begin() + kMomentum, /*training=*/false);
  operands.emplace_back(/*cudnn_enabled=*/true);
  Replace(node, "aten.batch_norm.default", std::move(operands));
}

void RestoreConvolution(Node& node) {
  const int dims = node.result()->type().rank() - 2;
  if (ir::ArgumentOf(node, "transposed") != false || dims < 1 || dims > 3)
    return;
  std::vector<ir::Operand> operands;
  for (const char* name :
       {"input", "weight", "bias", "stride", "padding", "dilation", "groups"}) {
    operands.push_back(ir::ArgumentOf(node, name));
  }
  Replace(node, absl::StrCat("aten.conv", dims, "d.default"),
          std::move(operands));
}

// For results that serve only the backward pass, export's fake kernels and the
// real ones often disagree.
void LoosenUnusedResults(const Node& node) {
  for (Value* result : node.results() | std::views::drop(1)) {
    const Type& type = result->type();
    if (!result->is_used() &&
        (type.is_tensor() || type.kind() == Type::Kind::kNone)) {
      result->set_type(Type::Optional(Type::AnyTensor()));
    }
  }
}

// Export takes a size that varies to be above 1, but a `squeeze` loses the
// dimension where it is 1. That is harmless if the result is only returned, be
// it through pointwise operators.
void LoosenSqueeze(const Node& node, ir::Function& function) {
  if (ir::BaseNameOf(node) != "aten.squeeze" || node.results().size() != 1 ||
      node.result()->type().StaticSizes()) {
    return;
  }
  const Value* input = node.operand(0).value();
  if (input == nullptr) return;
  if (node.operands().size() > 1) {
    // Each of the dimensions that it names is gone already.
    const auto* dims = node.operand(1).As<ir::Operand::List>();
    const size_t lost = input->type().rank() - node.result()->type().rank();
    if (lost == (dims ? dims->size() : 1)) return;
  }
  std::vector<Value*> affected = {node.result()};
  Node& yield = function.body().yield();
  for (size_t i = 0; i < affected.size(); ++i) {
    for (const Node* user : affected[i]->users()) {
      if (user == &yield) continue;
      const ir::OperatorSchema* schema = ir::FindOperator(user->name());
      if (user->kind() != NodeKind::kOperator || schema == nullptr ||
          !schema->is_pointwise || user->results().size() != 1) {
        return;
      }
      bool has_others = false;
      user->ForEachInput([&](Value* other) {
        has_others |= other != affected[i] && other->type().holds_tensors();
      });
      if (has_others) return;
      affected.push_back(user->result());
    }
  }
  for (Value* value : affected) value->set_type(Type::AnyTensor());
  for (size_t i = 0; i < yield.operands().size(); ++i) {
    function.result_types[i] = *ir::TypeOf(yield.operand(i));
  }
}

}  // namespace

void Tidy(ir::Function& function) {
  absl::flat_hash_set<const Value*> in_signatures;
  for (const ir::ModuleCall& call : function.calls) {
    for (const ir::WeakValue& leaf : call.leaves)
      in_signatures.insert(leaf.get());
  }
  const std::vector<Node*> nodes = ir::CollectPreOrder(function.body());
  for (Node* node : nodes | std::views::reverse) {
    const bool only_reads =
        node->kind() == NodeKind::kParam ||
        (node->primitive() && node->primitive() < ir::Primitive::kList);
    if (only_reads && !node->HasUsedResults() &&
        !in_signatures.contains(node->result())) {
      node->Erase();
    } else if (node->IsOperator(
                   "aten._native_batch_norm_legit_no_training.default")) {
      RestoreBatchNorm(*node);
    } else if (node->IsOperator("aten.convolution.default")) {
      RestoreConvolution(*node);
    } else if (node->kind() == NodeKind::kOperator) {
      LoosenUnusedResults(*node);
      LoosenSqueeze(*node, function);
    }
  }
}

}  // namespace wick::pt2
