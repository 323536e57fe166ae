#include "frontend/pt2/builder.h"

#include <algorithm>
#include <utility>

namespace wick::pt2 {
namespace {

using ir::Operand;
using ir::Type;

// That of the first tensor that the node gives or takes, without its index.
std::string DeviceTypeOf(const ir::Node& node) {
  std::string device;
  auto look = [&](const ir::Value* value) {
    if (device.empty()) device = value->type().device();
  };
  std::ranges::for_each(node.results(), look);
  node.ForEachInput(look);
  return device.substr(0, device.find(':'));
}

Type ResultOf(ir::Primitive primitive, const std::vector<Operand>& operands) {
  using enum ir::Primitive;
  if (primitive >= kEq) return Type::Bool();
  bool is_float = primitive == kTrueDiv || primitive >= kFloat;
  std::vector<ir::SizeExpr> values;
  for (const Operand& operand : operands) {
    is_float |= TypeOrNone(operand).kind() == Type::Kind::kFloat;
    values.push_back(ir::IntValueOf(operand));
  }
  if (is_float && primitive < kTrunc) return Type::Float();
  return Type::Int(ir::Evaluate(primitive, values));
}

}  // namespace

ir::Region& Builder::Enter(ir::Region& region) {
  return *std::exchange(region_, &region);
}

ir::Node& Builder::Add(ir::NodeKind kind, std::string name,
                       std::vector<Operand> operands,
                       const std::vector<Type>& results) {
  ir::Node& node = *region_->Append(kind, std::move(name), std::move(operands));
  for (const Type& type : results) node.AddResult(type);
  node.origin.location = surroundings.location;
  module_stacks_[&node] = surroundings.module_stack;
  if (kind != ir::NodeKind::kParam) node.metadata = surroundings.metadata;
  if (kind != ir::NodeKind::kOperator) return node;
  node.mode.grad = surroundings.grad;
  const auto cast = surroundings.autocast.find(DeviceTypeOf(node));
  if (cast != surroundings.autocast.end()) node.mode.autocast = cast->second;
  return node;
}

ir::Value* Builder::Operator(std::string name, std::vector<Operand> operands,
                             const Type& result) {
  return Add(ir::NodeKind::kOperator, std::move(name), std::move(operands),
             {result})
      .result();
}

ir::Value* Builder::Primitive(ir::Primitive primitive,
                              std::vector<Operand> operands,
                              const Type& result) {
  return Add(ir::NodeKind::kPrimitive, std::string(ir::NameOf(primitive)),
             std::move(operands), {result})
      .result();
}

Operand Builder::Arithmetic(ir::Primitive primitive, const Operand& a,
                            const Operand& b) {
  std::vector<Operand> operands = {a};
  if (ir::ArityOf(primitive) == 2) operands.push_back(b);
  if (Operand(operands).is_constant()) {
    if (auto value = ir::Evaluate(primitive, a, b); value.ok()) return *value;
  }
  const Type type = ResultOf(primitive, operands);
  return Primitive(primitive, std::move(operands), type);
}

void Builder::Guard(const Operand& number, const Operand& expected,
                    std::string question, std::string reason) {
  if (number == expected) return;
  Add(ir::NodeKind::kGuard, std::move(question), {number, expected})
      .metadata["reason"] = std::move(reason);
}

Type TypeOrNone(const Operand& operand) {
  return ir::TypeOf(operand).value_or(Type::None());
}

Type WithoutSizes(const Type& type) {
  if (type.kind() == Type::Kind::kInt) return Type::Int();
  if (!type.is_tensor()) return type;
  return type.WithSizes(std::vector(type.rank(), ir::SizeExpr::Unknown()));
}

}  // namespace wick::pt2
