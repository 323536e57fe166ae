#include "frontend/pt2/counted_loop.h"

#include <algorithm>
#include <utility>

#include "frontend/pt2/failures.h"

namespace wick::pt2 {

using ir::Operand;
using ir::Type;
using ir::Value;

CountedLoop::CountedLoop(Builder& builder, int64_t first, const Operand& end)
    : builder_(&builder),
      loop_(&builder.Add(ir::NodeKind::kLoop, "", {})),
      outside_(&builder.Enter(loop_->region(0))) {
  Carry(first, Type::Int())->set_name("index");
  loop_->region(0).yield().set_operands(
      {builder.Arithmetic(ir::Primitive::kLt, index(), end)});
  builder.Enter(loop_->region(1));
}

Value* CountedLoop::Carry(const Operand& start, const Type& type) {
  Value* variable = loop_->region(0).AddArgument(type);
  loop_->AddResult(type);
  starts_.push_back(start);
  nexts_.emplace_back(variable);
  return variable;
}

size_t CountedLoop::IndexOf(const Value* variable) const {
  const std::vector<Value*>& variables = loop_->region(0).arguments();
  return std::ranges::find(variables, variable) - variables.begin();
}

void CountedLoop::Update(const Value* variable, const Operand& next) {
  nexts_[IndexOf(variable)] = next;
}

absl::StatusOr<Value*> CountedLoop::Collect(const Operand& item,
                                            const Operand::List& start) {
  if (!TypeOrNone(item).is_tensor()) {
    return Refused("a loop stacks something that is no tensor");
  }
  const Type type = Type::List(WithoutSizes(TypeOrNone(item)));
  Value* list = Carry(start, type);
  Update(list, builder_->Primitive(ir::Primitive::kConcat,
                                   {list, Operand::List{item}}, type));
  return list;
}

void CountedLoop::Close() {
  Update(index(), builder_->Arithmetic(ir::Primitive::kAdd, index(), 1));
  loop_->set_operands(starts_);
  loop_->region(1).yield().set_operands(nexts_);
  builder_->Enter(*outside_);
}

Value* CountedLoop::FinalValueOf(const Value* variable) const {
  return loop_->result(IndexOf(variable));
}

absl::StatusOr<Value*> Select(Builder& builder, const Operand& tensor,
                              int64_t dim, const Operand& index) {
  const Type type = TypeOrNone(tensor);
  if (dim < -type.rank() || dim >= type.rank()) {
    return Damaged("a loop runs over a dimension that is not there");
  }
  std::vector<ir::SizeExpr> sizes = type.sizes();
  sizes.erase(sizes.begin() + (dim < 0 ? dim + type.rank() : dim));
  return builder.Operator("aten.select.int", {tensor, dim, index},
                          type.WithSizes(std::move(sizes)));
}

}  // namespace wick::pt2
