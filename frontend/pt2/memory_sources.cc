#include "frontend/pt2/memory_sources.h"

#include <algorithm>

#include "ir/alias_analysis.h"
#include "ir/effects.h"
#include "ir/operators.h"

namespace wick::pt2 {
namespace {

using ir::OperatorSchema;
using Values = std::vector<const ir::Value*>;

Values TensorsIn(const ir::Operand& operand) {
  Values tensors;
  operand.ForEachValue([&](ir::Value* value) {
    if (value->type().holds_tensors()) tensors.push_back(value);
  });
  return tensors;
}

Values Declared(const ir::Node& node, const OperatorSchema& schema,
                bool OperatorSchema::Argument::* property) {
  ir::Operand::List operands;
  for (const OperatorSchema::Argument& argument : schema.arguments) {
    if (argument.*property)
      operands.push_back(ir::ArgumentOf(node, argument.name));
  }
  return TensorsIn(operands);
}

const OperatorSchema* SchemaOrNull(const ir::Node& node) {
  return node.kind() == ir::NodeKind::kOperator ? ir::FindOperator(node.name())
                                                : nullptr;
}

Values SourcesOf(const ir::Node& node) {
  const ir::Effects effects = ir::EffectsOf(node);
  const OperatorSchema* schema = SchemaOrNull(node);
  if (schema == nullptr || schema->base_name == "aten.set_") {
    return {effects.aliased.begin(), effects.aliased.end()};
  }
  Values sources =
      Declared(node, *schema, &OperatorSchema::Argument::is_aliased);
  if (schema->base_name == "aten.to" && sources.size() == 1 &&
      sources[0]->type().dtype() != node.result()->type().dtype()) {
    return {};
  }
  if (!sources.empty() || effects.is_opaque || effects.aliased.empty())
    return sources;
  // What a composite operator returns without saying so is its first operand.
  for (const ir::Operand& operand : node.operands()) {
    if (sources.empty()) sources = TensorsIn(operand);
  }
  return schema->base_name == "aten.einsum" && sources.size() > 1 ? Values()
                                                                  : sources;
}

}  // namespace

MemorySources::MemorySources(const ir::Function& function) {
  for (const ir::Node* node : ir::CollectPreOrder(function.body())) {
    ir::ForEachHandOver(*node, [&](ir::Value* from, ir::Value* to) {
      handed_[to].push_back(from);
    });
  }
}

absl::flat_hash_set<const ir::Value*> MemorySources::Behind(
    Values values) const {
  absl::flat_hash_set<const ir::Value*> seen;
  while (!values.empty()) {
    const ir::Value* value = values.back();
    values.pop_back();
    if (!seen.insert(value).second) continue;
    const auto handed = handed_.find(value);
    const Values sources = handed != handed_.end() ? handed->second
                           : value->node()         ? SourcesOf(*value->node())
                                                   : Values();
    values.insert(values.end(), sources.begin(), sources.end());
  }
  return seen;
}

Values WrittenBy(const ir::Node& node) {
  const ir::Effects effects = ir::EffectsOf(node);
  const OperatorSchema* schema = SchemaOrNull(node);
  Values written(effects.written.begin(), effects.written.end());
  if (schema == nullptr) return written;
  // Export has itself relied on the schema of a custom operator.
  if (effects.is_opaque) {
    return Declared(node, *schema, &OperatorSchema::Argument::is_written);
  }
  if (schema->base_name == "aten.detach_") return {};
  // To reshape a view leaves its base as it is.
  if (schema->changes_shape_in_place) {
    std::erase_if(written, [](const ir::Value* value) {
      return value->node() && value->node()->kind() != ir::NodeKind::kParam;
    });
  }
  return written;
}

}  // namespace wick::pt2
