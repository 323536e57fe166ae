#include "frontend/fx/builder.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "ir/diagnostic.h"
#include "ir/effects.h"

namespace wick::fx {
namespace {

using ir::DType;
using ir::Operand;
using ir::Type;
using ir::Value;
using enum ir::Primitive;

Type ResultOf(ir::Primitive primitive, const Operand& a, const Operand& b) {
  if (primitive >= kEq) return Type::Bool();
  if (primitive >= kTrunc) return Type::Int();
  auto is_float = [](const Operand& number) {
    return ir::TypeOf(number)->kind() == Type::Kind::kFloat;
  };
  if (primitive == kTrueDiv || primitive >= kFloat || is_float(a) ||
      is_float(b)) {
    return Type::Float();
  }
  if (b.is_none()) return Type::Int();
  const ir::SizeExpr operands[] = {ir::IntValueOf(a), ir::IntValueOf(b)};
  return Type::Int(ir::Evaluate(primitive, operands));
}

// The tensor that a number was read from, if nothing can change it.
Value* SourceOf(const Operand& number) {
  const ir::Node* item = number.value() ? number.value()->node() : nullptr;
  if (item == nullptr || !item->IsOperator("aten.item.default")) return nullptr;
  Value* tensor = item->operand(0).value();
  const ir::Node* maker = tensor->node();
  const bool is_settled =
      maker != nullptr && maker->kind() == ir::NodeKind::kOperator &&
      ir::EffectsOf(*maker).aliased.empty() && tensor->only_user() == item;
  return is_settled && tensor->type().rank() == 0 ? tensor : nullptr;
}

}  // namespace

Type Loosened(const Type& type) {
  if (type.kind() == Type::Kind::kInt) return Type::Int();
  if (!type.is_tensor()) return type;
  std::vector<ir::SizeExpr> sizes = type.sizes();
  for (ir::SizeExpr& size : sizes) {
    if (!size.constant()) size = ir::SizeExpr::Unknown();
  }
  return type.WithSizes(std::move(sizes));
}

Type TensorOfRank(DType dtype, int rank, std::string device) {
  return Type::Tensor(dtype, std::vector(rank, ir::SizeExpr::Unknown()),
                      std::move(device));
}

Type BoxedType(const Type& type) {
  if (!type.is_number()) return type;
  if (type.kind() == Type::Kind::kBool) return Type::Tensor(DType::kBool, {});
  return Type::Tensor(
      type.kind() == Type::Kind::kInt ? DType::kI64 : DType::kF64, {});
}

bool IsTensor(const Operand& operand) {
  return operand.value() != nullptr && operand.value()->type().is_tensor();
}

Builder Builder::After(ir::Node& node) {
  const auto& nodes = node.parent().nodes();
  return {**std::next(std::ranges::find(nodes, &node)), node.origin};
}

Builder Builder::AtStartOf(ir::Region& region) const {
  return {*region.nodes().front(), origin};
}

Builder Builder::AtEndOf(ir::Region& region) const {
  return {region.yield(), origin};
}

ir::Node& Builder::Add(ir::NodeKind kind, std::string name,
                       Operands operands) const {
  ir::Node& node =
      *place_->InsertBefore(kind, std::move(name), std::move(operands));
  node.origin = origin;
  if (kind == ir::NodeKind::kOperator) node.mode = mode;
  return node;
}

Value* Builder::Op(std::string_view name, Operands operands, Type type) const {
  return Add(ir::NodeKind::kOperator, absl::StrCat("aten.", name),
             std::move(operands))
      .AddResult(std::move(type));
}

Value* Builder::Same(std::string_view name, Operands operands) const {
  Type type = operands[0].value()->type();
  return Op(name, std::move(operands), std::move(type));
}

Value* Builder::Reshaped(std::string_view name, Operands operands,
                         int more_dims) const {
  const auto* list = operands[0].As<Operand::List>();
  const Type& like = (list ? list->front() : operands[0]).value()->type();
  return Op(name, std::move(operands),
            TensorOfRank(like.dtype(), like.rank() + more_dims, like.device()));
}

Value* Builder::Mask(std::string_view name, Operands operands) const {
  const Type& like = operands[0].value()->type();
  return Op(name, std::move(operands),
            Type::Tensor(DType::kBool, like.sizes(), like.device()));
}

Value* Builder::All(Value* mask) const {
  return Reshaped("all.default", {mask}, -mask->type().rank());
}

Value* Builder::Zeros(const Operands& sizes, const Type& type) const {
  std::vector<ir::SizeExpr> known;
  known.reserve(sizes.size());
  for (const Operand& size : sizes) known.push_back(ir::IntValueOf(size));
  return Op("zeros.default",
            {Operand(sizes), type.dtype(), {}, ir::Device{type.device()}},
            type.WithSizes(std::move(known)));
}

Value* Builder::Copy(Value* tensor, ir::Format format) const {
  if (format == ir::Format::kPreserve) return Same("clone.default", {tensor});
  return Same("clone.default", {tensor, format});
}

Operand Builder::Compute(ir::Primitive primitive, const Operand& a,
                         const Operand& b) const {
  if (a.is_constant() && b.is_constant()) {
    absl::StatusOr<Operand> result = ir::Evaluate(primitive, a, b);
    if (result.ok()) return *std::move(result);
  }
  Operands operands = {a};
  if (!b.is_none()) operands.push_back(b);
  return Add(ir::NodeKind::kPrimitive, std::string(ir::NameOf(primitive)),
             std::move(operands))
      .AddResult(ResultOf(primitive, a, b));
}

Operand Builder::Size(Value* tensor, int dim) const {
  const ir::SizeExpr& size = tensor->type().sizes().at(dim);
  if (size.constant()) return *size.constant();
  return Add(ir::NodeKind::kPrimitive, "size", {tensor, dim})
      .AddResult(Type::Int(size));
}

Value* Builder::Box(const Operand& number, std::optional<DType> dtype) const {
  if (IsTensor(number)) return number.value();
  const Type type =
      dtype ? Type::Tensor(*dtype, {}) : BoxedType(*ir::TypeOf(number));
  Value* source = SourceOf(number);
  if (source != nullptr && source->type().SameTensorAs(type)) return source;
  return Op("scalar_tensor.default",
            {number, type.dtype(), {}, ir::Device{"cpu"}}, type);
}

Value* Builder::Item(Value* tensor) const {
  const DType dtype = tensor->type().dtype();
  return Op("item.default", {tensor},
            dtype == DType::kBool        ? Type::Bool()
            : ir::IsFloatingPoint(dtype) ? Type::Float()
                                         : Type::Int());
}

// An assertion on a number would become a fact of PyTorch's shape environment,
// which knows no paths. It learns nothing from one on a tensor.
void Builder::Assert(const Operand& holds, std::string message) const {
  if (holds == true) return;
  Add(ir::NodeKind::kOperator, "aten._assert_async.msg",
      {Box(holds), std::move(message)});
}

void Builder::Require(const Operand& holds, std::string_view why) const {
  Assert(holds,
         ir::Diagnostic("the model fails on this call", origin, why, ""));
}

}  // namespace wick::fx
