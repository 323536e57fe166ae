#include "frontend/capture/trace.h"

#include <stdexcept>
#include <utility>

#include "absl/strings/str_cat.h"
#include "ir/diagnostic.h"

namespace wick::capture {

using ir::Operand;
using ir::Primitive;
using ir::SizeExpr;

ir::Node* Trace::Append(ir::NodeKind kind, std::string name,
                        std::vector<Operand> operands) {
  ir::Node* node =
      function_.body().Append(kind, std::move(name), std::move(operands));
  node->origin = Here();
  return node;
}

ir::ModuleCall& Trace::EnterModule(const std::string& path) {
  ir::ModuleCall& call = function_.calls.emplace_back();
  call.path = path;
  call.index = call_counts_[path]++;
  call.parent = call_;
  outer_calls_.push_back(std::exchange(call_, &call));
  return call;
}

ir::ModuleCall& Trace::ExitModule() {
  ir::ModuleCall& call = *std::exchange(call_, outer_calls_.back());
  outer_calls_.pop_back();
  return call;
}

std::optional<int64_t> Trace::ExampleOf(const SizeExpr& expression) const {
  using Kind = SizeExpr::Atom::Kind;
  if (!expression.is_known()) return std::nullopt;
  SizeExpr sum = expression.offset();
  for (const SizeExpr::Term& term : expression.terms()) {
    SizeExpr product = term.coefficient;
    for (const auto& atom : term.factors) {
      const std::optional<int64_t> a = ExampleOf(atom->left),
                                   b = ExampleOf(atom->right);
      if (!a || !b) return std::nullopt;
      product = product * (atom->kind == Kind::kSymbol ? symbols_.at(atom->text)
                           : atom->kind == Kind::kFloorDiv
                               ? FloorDiv(SizeExpr(*a), *b)
                           : atom->kind == Kind::kMod ? Mod(SizeExpr(*a), *b)
                           : atom->kind == Kind::kMin ? std::min(*a, *b)
                                                      : std::max(*a, *b));
    }
    sum = sum + product;
  }
  return sum.constant();
}

SizeExpr Trace::SizeFor(const SizeExpr& guess, int64_t example) {
  if (ExampleOf(guess) == example) return guess;
  std::string name = absl::StrCat("s", symbols_.size());
  symbols_[name] = example;
  return SizeExpr::Symbol(std::move(name));
}

ir::Type Trace::TypeFor(const Operand& example) {
  if (const auto* number = example.As<int64_t>()) {
    return ir::Type::Int(SizeFor(SizeExpr::Unknown(), *number));
  }
  return *ir::TypeOf(example);
}

Number Trace::IntFor(const SizeExpr& expression, Primitive primitive,
                     std::vector<Operand> operands, int64_t example) {
  if (expression.constant()) return Number::Constant(example);
  ir::Value*& value = ints_[expression.ToString()];
  if (value == nullptr) {
    value = Append(ir::NodeKind::kPrimitive, std::string(NameOf(primitive)),
                   std::move(operands))
                ->AddResult(ir::Type::Int(expression));
  }
  return {value, example};
}

Number Trace::SizeOf(ir::Value* tensor, int dim, int64_t example) {
  return IntFor(tensor->type().sizes()[dim], Primitive::kSize, {tensor, dim},
                example);
}

Number Trace::Query(Primitive primitive, std::vector<Operand> operands,
                    const Operand& example) {
  ir::Node* node = Append(ir::NodeKind::kPrimitive,
                          std::string(NameOf(primitive)), std::move(operands));
  return {node->AddResult(TypeFor(example)), example};
}

Number Trace::Apply(Primitive primitive, const Number& a, const Number& b) {
  const absl::StatusOr<Operand> example =
      ir::Evaluate(primitive, a.example, b.example);
  if (!example.ok()) {
    NoteError(example.status().message());
    throw std::domain_error(std::string(example.status().message()));
  }
  std::vector<Operand> operands = {a.operand};
  if (ir::ArityOf(primitive) == 2) operands.push_back(b.operand);
  if (Operand(operands).is_constant()) return Number::Constant(*example);
  const SizeExpr values[] = {IntValueOf(operands.front()),
                             IntValueOf(operands.back())};
  if (const auto* number = example->As<int64_t>()) {
    return IntFor(SizeFor(ir::Evaluate(primitive, values), *number), primitive,
                  std::move(operands), *number);
  }
  if (ir::IsComparison(primitive) &&
      facts_.Decide(primitive, values[0], values[1]) == *example->As<bool>()) {
    return Number::Constant(*example);
  }
  return Query(primitive, std::move(operands), *example);
}

Operand Trace::Simplest(const Number& number) const {
  return facts_.Decide(number.operand) == number.example ? number.example
                                                         : number.operand;
}

Operand Trace::Fix(const Number& number) {
  if (!Simplest(number).is_constant()) {
    Append(ir::NodeKind::kGuard, ir::Describe(number.operand),
           {number.operand, number.example});
    facts_.Assume(number.operand, number.example);
  }
  return number.example;
}

void Trace::Refuse(std::string_view what, std::string_view why,
                   std::string_view fix) {
  const std::string message = ir::Diagnostic(what, Here(), why, fix);
  refusal_.Update(absl::UnimplementedError(message));
  throw std::runtime_error(message);
}

void Trace::NoteError(std::string_view message) {
  caught_error_.Update(absl::UnimplementedError(ir::Diagnostic(
      "the model catches an error on the example", Here(),
      absl::StrCat(message,
                   "; a program cannot tell which other inputs would raise it"),
      "capture with an example that raises nothing")));
}

}  // namespace wick::capture
