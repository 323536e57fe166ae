#include "passes/graph/fold_constants/fold_constants.h"

#include <algorithm>
#include <ranges>

#include "absl/container/flat_hash_map.h"
#include "ir/effects.h"
#include "ir/region_edits.h"
#include "ir/rewriter.h"
#include "passes/manager/registry.h"
#include "runtime/evaluate.h"

namespace wick {
namespace {

using ir::Node;
using ir::Operand;

// Zero unless it is a tensor of constant sizes.
double ElementsOf(const ir::Type& type) {
  double count = type.is_tensor();
  for (const ir::SizeExpr& size : type.sizes()) {
    count *= static_cast<double>(size.constant().value_or(0));
  }
  return count;
}

std::optional<Operand> ItemAt(const Operand::List& items,
                              const Operand& index) {
  const auto size = static_cast<int64_t>(items.size());
  const int64_t* at = index.As<int64_t>();
  if (at == nullptr || *at < -size || *at >= size) return std::nullopt;
  return items[*at < 0 ? *at + size : *at];
}

std::optional<bool> IsNone(const Operand& operand) {
  if (operand.value() == nullptr) return operand.is_none();
  const ir::Type::Kind kind = operand.value()->type().kind();
  if (kind == ir::Type::Kind::kOptional) return std::nullopt;
  return kind == ir::Type::Kind::kNone;
}

// The results of a primitive, if they are known.
std::optional<Operand::List> FoldPrimitive(const Node& node) {
  using enum ir::Primitive;
  if (node.operands().empty()) return std::nullopt;
  const ir::Primitive primitive = *node.primitive();
  const Operand &first = node.operands().front(),
                &last = node.operands().back();
  const auto* items = first.As<Operand::List>();
  std::optional<Operand> result;
  if (primitive == kUnpack) {
    if (items && items->size() == node.results().size()) return *items;
  } else if (primitive == kUnwrap) {
    if (IsNone(first) == false) result = first;
  } else if (primitive == kIsNone) {
    if (const std::optional<bool> is_none = IsNone(first)) result = *is_none;
  } else if (auto number = node.result()->type().int_value().constant()) {
    result = *number;
  } else if (ir::IsArithmetic(primitive)) {
    if (auto value = ir::Evaluate(primitive, first, last); value.ok())
      result = *value;
  } else if (primitive == kSize) {
    Operand::List sizes;
    for (const ir::SizeExpr& size : first.value()->type().sizes()) {
      sizes.push_back(size.constant() ? Operand(size.offset()) : Operand());
    }
    result = ItemAt(sizes, last);
    if (result == Operand()) result.reset();
  } else if (items && primitive == kLen) {
    result = static_cast<int64_t>(items->size());
  } else if (items && primitive == kGet) {
    result = ItemAt(*items, last);
  } else if (items && primitive == kConcat && last.As<Operand::List>()) {
    Operand::List joined = *items;
    std::ranges::copy(*last.As<Operand::List>(), std::back_inserter(joined));
    result = std::move(joined);
  }
  if (!result) return std::nullopt;
  return Operand::List{*result};
}

class Folder {
 public:
  Folder(ir::Rewriter& rewriter, const FoldConstantsOptions& options)
      : rewriter_(rewriter), program_(rewriter.program()), options_(options) {}

  bool Run() {
    bool changed = false;
    for (Node* node : ir::CollectPostOrder(rewriter_.function().body())) {
      std::optional<Operand::List> results;
      if (node->primitive()) results = FoldPrimitive(*node);
      if (node->kind() == ir::NodeKind::kOperator)
        results = FoldOperator(*node);
      if (!results) continue;
      if (!CanReplace(*node, *results)) {
        Operand(*results).ForEachValue(
            [&](ir::Value* made) { DropIfSpent(made); });
        continue;
      }
      program_.frozen |= ReadsWeights(*node);
      for (size_t i = 0; i < results->size(); ++i) {
        rewriter_.Replace(node->result(i), (*results)[i]);
      }
      std::vector<ir::WeakValue> inputs;
      node->ForEachInput([&](ir::Value* input) { inputs.emplace_back(input); });
      node->Erase();
      for (const ir::WeakValue& input : inputs) DropIfSpent(input.get());
      changed = true;
    }
    return changed;
  }

 private:
  bool CanReplace(const Node& node, const Operand::List& results) const {
    for (size_t i = 0; i < results.size(); ++i) {
      if (!ir::CanStandFor(results[i], node.result(i)->type()) ||
          !ir::CanReplace(program_, *node.result(i), results[i])) {
        return false;
      }
    }
    return true;
  }

  static bool ReadsWeights(const Node& node) {
    return node.kind() == ir::NodeKind::kOperator &&
           !Operand(node.operands()).is_constant();
  }

  // Frees the steps of a chain as it goes, so that folding needs little memory.
  void DropIfSpent(ir::Value* value) {
    if (value == nullptr || value->is_used() || !made_.contains(value)) return;
    program_.weights.erase(made_.extract(value).mapped());
    value->node()->Erase();
  }

  bool IsTooLarge(const ir::Type& type, double input_elements) const {
    return ElementsOf(type) > input_elements &&
           ElementsOf(type) * ir::ByteWidthOf(type.dtype()) >
               static_cast<double>(options_.max_result_bytes());
  }

  Operand Store(Node& node, std::string_view stem, const ir::Weight& weight) {
    const std::string name = program_.AddWeight(stem, weight);
    ir::Value* value = rewriter_.EmitParam(node, name);
    made_[value] = name;
    return value;
  }

  std::optional<Operand::List> FoldOperator(Node& node) {
    bool foldable = !node.results().empty();
    double input_elements = 0;
    std::string stem;
    node.ForEachInput([&](ir::Value* input) {
      const ir::Weight* weight = rewriter_.WeightOf(input);
      foldable &= weight != nullptr && weight->data != nullptr;
      if (!foldable) return;
      input_elements += ElementsOf(weight->type);
      if (stem.empty()) stem = input->node()->name();
    });
    for (const ir::Value* result : node.results()) {
      foldable &= !rewriter_.aliases().IsWritten(result) &&
                  !rewriter_.aliases().Escapes(result) &&
                  !IsTooLarge(result->type(), input_elements);
    }
    if (!foldable || !ir::EffectsOf(node).IsRemovable()) return std::nullopt;
    auto evaluated = runtime::EvaluateNode(program_, node);
    if (!evaluated.ok()) return std::nullopt;
    // Sizes that the types left open are known only now.
    for (const runtime::Known& known : *evaluated) {
      const auto* weight = std::get_if<ir::Weight>(&known);
      if (weight && IsTooLarge(weight->type, input_elements))
        return std::nullopt;
    }

    stem = stem.empty() ? "constant" : stem.substr(0, stem.find('#'));
    Operand::List results;
    for (const runtime::Known& known : *evaluated) {
      if (const auto* weight = std::get_if<ir::Weight>(&known)) {
        results.push_back(Store(node, stem, *weight));
      } else if (const auto* constant = std::get_if<Operand>(&known)) {
        results.push_back(*constant);
      } else {
        Operand::List items;
        for (const ir::Weight& item :
             std::get<std::vector<ir::Weight>>(known)) {
          items.push_back(Store(node, stem, item));
        }
        results.emplace_back(std::move(items));
      }
    }
    return results;
  }

  ir::Rewriter& rewriter_;
  ir::Program& program_;
  const FoldConstantsOptions& options_;
  absl::flat_hash_map<const ir::Value*, std::string> made_;
};

}  // namespace

absl::StatusOr<bool> FoldConstants(ir::Program& program,
                                   const FoldConstantsOptions& options) {
  return ir::RewriteFunctions(program, [&](ir::Rewriter& rewriter) {
    return Folder(rewriter, options).Run();
  });
}

WICK_REGISTER_GRAPH_PASS(
    "fold_constants", FoldConstants,
    "Computes what depends only on constants and weights.");

}  // namespace wick
