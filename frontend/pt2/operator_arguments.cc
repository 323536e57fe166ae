#include "frontend/pt2/operator_arguments.h"

#include <algorithm>
#include <optional>

#include "ATen/core/dispatch/Dispatcher.h"
#include "frontend/pt2/failures.h"
#include "ir/graph.h"
#include "ir/operators.h"

namespace wick::pt2 {
namespace {

using c10::TypeKind;
using ir::Operand;

// The runtime itself turns numbers into tensors, and ints into floats.
Operand Convert(const Operand& given, const c10::Type& type, int32_t length) {
  const TypeKind kind = type.kind();
  if (given.is_none()) return given;
  if (kind == TypeKind::OptionalType) {
    return Convert(given, *type.containedType(0), length);
  }
  if (kind == TypeKind::ListType) {
    const auto* items = given.As<Operand::List>();
    if (items == nullptr && length == 0) return given;
    Operand::List converted = items ? *items : Operand::List(length, given);
    for (Operand& item : converted) {
      item = Convert(item, *type.containedType(0), 0);
    }
    return converted;
  }
  if (kind == TypeKind::DeviceObjType && given.As<std::string>()) {
    return ir::Device{*given.As<std::string>()};
  }
  if (kind == TypeKind::IntType && given.As<bool>()) {
    return int64_t{*given.As<bool>()};
  }
  if (kind == TypeKind::BoolType && given.As<int64_t>()) return given != 0;
  return given;
}

}  // namespace

absl::StatusOr<std::vector<Operand>> ArrangeArguments(
    const std::string& name, const std::vector<NamedOperand>& arguments) {
  const ir::OperatorSchema* schema = ir::FindOperator(name);
  std::vector<Operand> operands;
  if (schema == nullptr) {
    for (const NamedOperand& argument : arguments) {
      if (argument.is_keyword) return RefuseUnregistered(name);
      operands.push_back(argument.operand);
    }
    return operands;
  }
  const c10::FunctionSchema& declared = schema->handle->schema();
  auto unfit = [&](std::string_view argument) {
    return Refused("its call of ", name, " does not suit this LibTorch at '",
                   argument, "': the operator is ", c10::toString(declared));
  };
  std::vector<std::optional<Operand>> placed;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const NamedOperand& argument = arguments[i];
    const size_t index =
        argument.name.empty()
            ? i
            : schema->IndexOf(argument.name).value_or(SIZE_MAX);
    if (index >= schema->arguments.size()) return unfit(argument.name);
    placed.resize(std::max(placed.size(), index + 1));
    const c10::Argument& wanted = declared.arguments()[index];
    placed[index] =
        Convert(argument.operand, *wanted.type(), wanted.N().value_or(0));
  }
  for (size_t i = 0; i < schema->arguments.size(); ++i) {
    const auto& operand = i < placed.size() && placed[i]
                              ? placed[i]
                              : schema->arguments[i].default_value;
    if (!operand) return unfit(schema->arguments[i].name);
    if (i < placed.size()) operands.push_back(*operand);
  }
  return operands;
}

absl::Status RefuseUnregistered(const std::string& name) {
  return Refused("the operator ", name,
                 " is not registered; load its library before the program: "
                 "import it in Python, link it in C++, or give it to the "
                 "command with --library");
}

}  // namespace wick::pt2
