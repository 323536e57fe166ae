#ifndef WICK_IR_IN_PLACE_H_
#define WICK_IR_IN_PLACE_H_

#include "ir/graph.h"
#include "ir/operators.h"

namespace wick::ir {

// The earlier name of `value`, if an operator has given it by writing to the
// numbers of its first operand. Null otherwise.
inline Value* BeforeWrite(const Value& value) {
  const Node* node = value.node();
  if (node == nullptr || node->kind() != NodeKind::kOperator ||
      node->results().size() != 1 || node->operands().empty()) {
    return nullptr;
  }
  const OperatorSchema* schema = FindOperator(node->name());
  const bool gives_it_back = schema != nullptr && !schema->arguments.empty() &&
                             schema->base_name.starts_with("aten.") &&
                             schema->base_name.ends_with('_') &&
                             schema->arguments[0].is_written &&
                             !schema->changes_shape_in_place;
  Value* before = node->operand(0).value();
  return gives_it_back && before && before->type().Accepts(value.type())
             ? before
             : nullptr;
}

}  // namespace wick::ir

#endif  // WICK_IR_IN_PLACE_H_
