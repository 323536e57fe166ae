#include "frontend/pt2/sizes.h"

#include <array>
#include <span>

#include "absl/strings/str_cat.h"
#include "ir/primitive.h"

namespace wick::pt2 {

using ir::SizeExpr;

void AddSymbols(const Expression& expression, std::set<std::string>& symbols) {
  if (expression.kind == Expression::Kind::kName)
    symbols.insert(expression.name);
  for (const Expression& part : expression.parts) AddSymbols(part, symbols);
}

Sizes::Sizes(const ExportedProgram& program) {
  for (const Argument& input : program.graph.inputs) {
    const auto value = program.graph.values.find(input.name);
    if (value == program.graph.values.end()) continue;
    for (const std::string& size : value->second.sizes) {
      if (const auto parsed = ParseExpression(size))
        AddSymbols(*parsed, of_inputs_);
    }
  }
  introduced_ = of_inputs_;
}

SizeExpr Sizes::Convert(const Expression& expression,
                        std::string_view suffix) const {
  using enum ir::Primitive;
  if (const auto* number = expression.constant.As<int64_t>()) return *number;
  if (expression.kind == Expression::Kind::kName) {
    return SizeExpr::Symbol(absl::StrCat(
        expression.name, of_inputs_.contains(expression.name) ? "" : suffix));
  }
  const std::optional<ir::Primitive> primitive =
      ir::PrimitiveNamed(expression.name);
  const std::span<const Expression> parts = expression.parts;
  if (expression.kind != Expression::Kind::kCall || !primitive ||
      !ir::IsArithmetic(*primitive) || parts.empty()) {
    return SizeExpr::Unknown();
  }
  std::array<SizeExpr, 2> operands = {Convert(parts[0], suffix)};
  if (ir::ArityOf(*primitive) == 1) {
    return ir::Evaluate(*primitive, std::span(operands).first(1));
  }
  for (const Expression& part : parts.subspan(1)) {
    operands[1] = Convert(part, suffix);
    operands[0] = ir::Evaluate(*primitive, operands);
  }
  return operands[0];
}

SizeExpr Sizes::Convert(const std::string& text, std::string_view suffix) {
  const auto [entry, is_new] = known_.try_emplace({text, std::string(suffix)});
  if (is_new) {
    const std::optional<Expression> parsed = ParseExpression(text);
    entry->second = parsed ? Convert(*parsed, suffix) : SizeExpr::Unknown();
  }
  return entry->second;
}

ir::Type Sizes::TypeOf(const ValueInfo& value, std::string_view suffix) {
  using enum ir::Type::Kind;
  if (value.kind == kBool) return ir::Type::Bool();
  if (value.kind == kFloat) return ir::Type::Float();
  if (value.kind == kInt) return ir::Type::Int(Convert(value.sizes[0], suffix));
  std::vector<SizeExpr> sizes;
  sizes.reserve(value.sizes.size());
  for (const std::string& size : value.sizes) {
    sizes.push_back(Convert(size, suffix));
  }
  return ir::Type::Tensor(value.dtype, std::move(sizes), value.device);
}

bool Sizes::Introduces(const SizeExpr& size) {
  return size.symbol() != nullptr && introduced_.insert(*size.symbol()).second;
}

}  // namespace wick::pt2
