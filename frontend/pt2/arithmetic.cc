#include "frontend/pt2/arithmetic.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"

namespace wick::pt2 {
namespace {

using enum ir::Primitive;
using ir::Operand;
using ir::Type;
using Operands = std::span<const Operand>;

constexpr std::string_view kFunctionsOfTensors[] = {"acos", "asin", "atan",
                                                    "cosh", "sinh"};

bool AllAre(Operands operands, Type::Kind kind) {
  return std::ranges::all_of(operands, [&](const Operand& operand) {
    return TypeOrNone(operand).kind() == kind;
  });
}

// For what has an operator but no primitive.
Operand ThroughTensor(Builder& builder, std::string name, Operands operands,
                      const Type& result) {
  const ir::DType dtype =
      result.kind() == Type::Kind::kInt ? ir::DType::kI64 : ir::DType::kF64;
  const Type type = Type::Tensor(dtype, {});
  std::vector<Operand> arguments(operands.begin(), operands.end());
  arguments[0] = builder.Operator("aten.scalar_tensor.default",
                                  {operands[0], dtype}, type);
  ir::Value* tensor =
      builder.Operator(std::move(name), std::move(arguments), type);
  return builder.Operator("aten.item.default", {tensor}, result);
}

Operand Choose(Builder& builder, const Operand& condition, Operand then,
               Operand otherwise) {
  if (TypeOrNone(then).kind() != TypeOrNone(otherwise).kind()) {
    then = builder.Arithmetic(kFloat, then);
    otherwise = builder.Arithmetic(kFloat, otherwise);
  }
  ir::Node& node =
      builder.Add(ir::NodeKind::kIf, "", {TruthOf(builder, condition)},
                  {WithoutSizes(TypeOrNone(then))});
  node.region(0).yield().set_operands({then});
  node.region(1).yield().set_operands({otherwise});
  return node.result();
}

std::optional<Operand> ApplyPrimitive(Builder& builder, ir::Primitive primitive,
                                      Operands operands) {
  if (!ir::IsArithmetic(primitive)) return std::nullopt;
  // Python's `and` and `or` give an operand, and the primitives give a bool.
  const bool is_logic = primitive == kAnd || primitive == kOr;
  if (is_logic && !AllAre(operands, Type::Kind::kBool)) return std::nullopt;
  const bool takes_many = is_logic || primitive == kAdd || primitive == kMul ||
                          primitive == kMin || primitive == kMax;
  if (!takes_many && ir::ArityOf(primitive) != operands.size()) {
    return std::nullopt;
  }
  if (ir::ArityOf(primitive) == 1)
    return builder.Arithmetic(primitive, operands[0]);
  Operand result = operands[0];
  for (const Operand& next : operands.subspan(1)) {
    result = builder.Arithmetic(primitive, result, next);
  }
  return result;
}

std::optional<Operand> ApplyToPair(Builder& builder, std::string_view name,
                                   Operands pair) {
  const Operand &a = pair[0], &b = pair[1];
  if (name == "lshift" || name == "rshift") {
    return builder.Arithmetic(name == "lshift" ? kMul : kFloorDiv, a,
                              builder.Arithmetic(kPow, 2, b));
  }
  if (name == "ceildiv") {
    return builder.Arithmetic(
        kNeg, builder.Arithmetic(kFloorDiv, builder.Arithmetic(kNeg, a), b));
  }
  const std::optional<ir::Primitive> on_bools = name == "bitwise_and"  ? kAnd
                                                : name == "bitwise_or" ? kOr
                                                : name == "bitwise_xor"
                                                    ? std::optional(kNe)
                                                    : std::nullopt;
  if (!on_bools) return std::nullopt;
  if (AllAre(pair, Type::Kind::kBool))
    return builder.Arithmetic(*on_bools, a, b);
  return ThroughTensor(builder, absl::StrCat("aten.", name, ".Scalar"), pair,
                       Type::Int());
}

}  // namespace

std::optional<Operand> ApplyFunction(Builder& builder, std::string_view name,
                                     Operands operands) {
  auto is_number = [](const Operand& x) { return TypeOrNone(x).is_number(); };
  if (operands.empty() || !std::ranges::all_of(operands, is_number)) {
    return std::nullopt;
  }
  if (const auto primitive = ir::PrimitiveNamed(name == "sum" ? "add" : name)) {
    return ApplyPrimitive(builder, *primitive, operands);
  }
  if (operands.size() == 2) return ApplyToPair(builder, name, operands);
  if (operands.size() == 3 && name == "ite") {
    return Choose(builder, operands[0], operands[1], operands[2]);
  }
  if (operands.size() != 1) return std::nullopt;
  if (name == "pos") return operands[0];
  if (name == "bool") return TruthOf(builder, operands[0]);
  if (std::ranges::count(kFunctionsOfTensors, name) == 0) return std::nullopt;
  return ThroughTensor(builder, absl::StrCat("aten.", name, ".default"),
                       operands, Type::Float());
}

Operand TruthOf(Builder& builder, const Operand& value) {
  const Type type = TypeOrNone(value);
  if (type.kind() == Type::Kind::kBool) return value;
  if (!type.is_tensor()) return builder.Arithmetic(kNe, value, 0);
  return builder.Operator("aten.is_nonzero.default", {value}, Type::Bool());
}

}  // namespace wick::pt2
