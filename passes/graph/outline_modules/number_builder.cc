#include "passes/graph/outline_modules/number_builder.h"

#include <ranges>
#include <string>
#include <utility>

#include "ir/size_symbols.h"

namespace wick::outlining {

using ir::Operand;
using ir::Primitive;
using ir::SizeExpr;

void NumberBuilder::AddSource(ir::Value* value) {
  const ir::Type& type = value->type();
  if (!type.int_value().terms().empty())
    sources_.push_back({type.int_value(), value, 0});
  for (int d = 0; d < type.rank(); ++d) {
    if (!type.sizes()[d].terms().empty())
      sources_.push_back({type.sizes()[d], value, d});
  }
}

ir::Value* NumberBuilder::Build(ir::Value& number) {
  ir::Value* built = Rebuild(&number, 0).value_or(Operand()).value();
  for (ir::Node* node : std::views::reverse(std::exchange(made_, {}))) {
    if (!node->HasUsedResults() && built != node->result()) node->Erase();
  }
  return built;
}

NumberBuilder::Built NumberBuilder::Rebuild(const Operand& number, int depth) {
  // Arithmetic shares its parts, so a full search could take for ever.
  constexpr int kMaxDepth = 8;
  const ir::Value* value = number.value();
  if (value == nullptr) return number.is_constant() ? Built(number) : Built();
  if (const auto found = known_.find(value); found != known_.end())
    return found->second;
  if (Built sum = FromSum(value->type().int_value())) return sum;
  const ir::Node* node = value->node();
  if (node == nullptr || !node->primitive() || depth == kMaxDepth ||
      node->primitive() == Primitive::kSize ||
      node->primitive() >= Primitive::kList) {
    return std::nullopt;
  }
  std::vector<Operand> operands;
  for (const Operand& operand : node->operands()) {
    const Built built = Rebuild(operand, depth + 1);
    if (!built) return std::nullopt;
    operands.push_back(*built);
  }
  return Emit(*node->primitive(), std::move(operands), value->type());
}

NumberBuilder::Built NumberBuilder::FromSum(const SizeExpr& sum) {
  if (!sum.is_known()) return std::nullopt;
  if (sum.constant()) return sum.offset();
  if (Built direct = FromSource(sum)) return direct;
  Built total = 0;
  for (const SizeExpr::Term& term : sum.terms()) {
    Built product = 1;
    for (const auto& atom : term.factors)
      product = Apply(Primitive::kMul, product, FromAtom(*atom));
    total = Apply(Primitive::kAdd, total,
                  Apply(Primitive::kMul, product, term.coefficient));
  }
  return Apply(Primitive::kAdd, total, sum.offset());
}

NumberBuilder::Built NumberBuilder::FromAtom(const SizeExpr::Atom& atom) {
  using Kind = SizeExpr::Atom::Kind;
  if (Built direct = FromSource(ir::ExpressionOf(atom))) return direct;
  if (atom.kind == Kind::kSymbol) return std::nullopt;
  const Built left = FromSum(atom.left);
  return Apply(atom.kind == Kind::kFloorDiv ? Primitive::kFloorDiv
               : atom.kind == Kind::kMod    ? Primitive::kMod
               : atom.kind == Kind::kMin    ? Primitive::kMin
                                            : Primitive::kMax,
               left, FromSum(atom.right));
}

// From a source that is `factor * number + offset`, for plain ones first.
NumberBuilder::Built NumberBuilder::FromSource(const SizeExpr& number) {
  if (number.terms().empty()) return std::nullopt;
  for (const bool must_equal : {true, false}) {
    for (const auto& [source, value, dim] : sources_) {
      const int64_t factor = source.terms().front().coefficient /
                             number.terms().front().coefficient;
      const auto offset = (source - number * factor).constant();
      if (!offset || (must_equal && !source.SameAs(number))) continue;
      const Operand read =
          value->type().is_tensor()
              ? Emit(Primitive::kSize, {value, dim}, ir::Type::Int(source))
              : value;
      return Apply(Primitive::kFloorDiv, Apply(Primitive::kAdd, read, -*offset),
                   factor);
    }
  }
  return std::nullopt;
}

NumberBuilder::Built NumberBuilder::Apply(Primitive primitive, const Built& a,
                                          const Built& b) {
  if (!a || !b) return std::nullopt;
  const Operand idle = primitive == Primitive::kAdd ? 0 : 1;
  if (primitive == Primitive::kAdd || primitive == Primitive::kMul) {
    if (*a == idle || *b == idle) return *a == idle ? b : a;
  }
  if (primitive == Primitive::kFloorDiv && *b == idle) return a;
  const SizeExpr values[] = {ir::IntValueOf(*a), ir::IntValueOf(*b)};
  return Emit(primitive, {*a, *b},
              ir::Type::Int(ir::Evaluate(primitive, values)));
}

Operand NumberBuilder::Emit(Primitive primitive, std::vector<Operand> operands,
                            ir::Type type) {
  ir::Node* node =
      place_.InsertBefore(ir::NodeKind::kPrimitive,
                          std::string(NameOf(primitive)), std::move(operands));
  node->origin = origin_;
  made_.push_back(node);
  return node->AddResult(std::move(type));
}

}  // namespace wick::outlining
