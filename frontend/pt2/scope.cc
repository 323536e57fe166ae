#include "frontend/pt2/scope.h"

#include <algorithm>

#include "frontend/pt2/failures.h"
#include "ir/support/status_macros.h"

namespace wick::pt2 {

using ir::Operand;
using ir::Type;
using Kind = Argument::Kind;

absl::StatusOr<Binding> Scope::Find(const Argument& argument) {
  switch (argument.kind) {
    case Kind::kConstant:
      return Binding{argument.constant};
    case Kind::kValue: {
      const auto found = names_.find(argument.name);
      if (found != names_.end()) return found->second;
      return Damaged("'", argument.name, "' is used before it is defined");
    }
    case Kind::kList: {
      WICK_ASSIGN_OR_RETURN(Operand::List items, ResolveAll(argument.items));
      return Binding{std::move(items)};
    }
    case Kind::kUnsupported:
      return Refused("a program cannot hold ", argument.name);
    default:
      return Refused("a program cannot hold a function as a value");
  }
}

absl::StatusOr<std::vector<Binding>> Scope::FindAll(
    std::span<const Argument> arguments) {
  std::vector<Binding> bindings;
  for (const Argument& argument : arguments) {
    WICK_ASSIGN_OR_RETURN(bindings.emplace_back(), Find(argument));
  }
  return bindings;
}

Operand Scope::Use(const Binding& binding) {
  if (!binding.weight) return binding.operand;
  const std::string& name = *binding.weight;
  ir::Value* value = builder()
                         .Add(ir::NodeKind::kParam, name, {},
                              {context_.program.weights.at(name).type})
                         .result();
  value->set_name(name.substr(name.rfind('.') + 1));
  return value;
}

absl::StatusOr<Operand> Scope::Resolve(const Argument& argument) {
  WICK_ASSIGN_OR_RETURN(const Binding binding, Find(argument));
  return Use(binding);
}

absl::StatusOr<std::vector<Operand>> Scope::ResolveAll(
    std::span<const Argument> arguments) {
  std::vector<Operand> operands;
  for (const Argument& argument : arguments) {
    WICK_ASSIGN_OR_RETURN(operands.emplace_back(), Resolve(argument));
  }
  return operands;
}

absl::StatusOr<Type> Scope::TypeOf(const Argument& output) const {
  if (output.kind == Kind::kConstant) return TypeOrNone(output.constant);
  if (output.kind == Kind::kList) {
    std::optional<Type> common;
    for (const Argument& item : output.items) {
      WICK_ASSIGN_OR_RETURN(const Type type, TypeOf(item));
      if (!common) common = WithoutSizes(type);
      if (common->Accepts(type)) continue;
      common = common->is_tensor() && type.is_tensor()
                   ? Type::AnyTensor()
                   : Type::Optional(Type::AnyTensor());
    }
    return Type::List(common.value_or(Type::AnyTensor()));
  }
  const auto found = graph_.values.find(output.name);
  if (output.kind != Kind::kValue || found == graph_.values.end()) {
    return Damaged("'", output.name, "' has no type");
  }
  return context_.sizes.TypeOf(found->second, suffix_);
}

void Scope::Bind(const Argument& output, Binding binding) {
  if (output.kind != Kind::kValue) return;
  ir::Value* value = binding.operand.value();
  if (value != nullptr && value->name().empty()) value->set_name(output.name);
  names_[output.name] = std::move(binding);
}

absl::Status Scope::BindAll(std::span<const Argument> outputs,
                            std::span<const Binding> bindings) {
  if (outputs.size() != bindings.size()) {
    return Damaged(bindings.size(), " values stand where ", outputs.size(),
                   " are expected");
  }
  for (size_t i = 0; i < outputs.size(); ++i) Bind(outputs[i], bindings[i]);
  return absl::OkStatus();
}

}  // namespace wick::pt2
