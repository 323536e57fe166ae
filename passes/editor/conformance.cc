#include "passes/editor/conformance.h"

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "ir/diagnostic.h"
#include "ir/size_symbols.h"
#include "passes/editor/places.h"

namespace wick::editing {
namespace {

using ir::Operand;
using ir::Primitive;
using ir::SizeExpr;
using ir::Type;
using ir::Value;

// A tensor's sizes, or an int's value.
std::vector<SizeExpr> NumbersOf(const Type& type) {
  return type.kind() == Type::Kind::kInt ? std::vector{type.int_value()}
                                         : type.sizes();
}

class Conformer {
 public:
  Conformer(ir::Node& place, const ir::Origin& origin, const ValueSet& leaving)
      : place_(place), origin_(origin), leaving_(leaving) {}

  absl::StatusOr<Value*> Run(const Operand& replacement, const Type& expected) {
    const Type given = ir::TypeOf(replacement).value_or(Type());
    const bool is_plain = expected.is_tensor() || expected.is_number();
    if (is_plain ? !expected.Accepts(given)
                 : expected.ToString() != given.ToString()) {
      return Mismatch(given, expected,
                      "the code after it was captured for that dtype, device "
                      "and shape, and may have relied on them");
    }
    const std::vector<SizeExpr> wanted = NumbersOf(expected);
    const std::vector<SizeExpr> actual = NumbersOf(given);
    bool is_proven = replacement.value() != nullptr;
    for (size_t d = 0; d < wanted.size(); ++d) {
      if (!wanted[d].is_known() || wanted[d].SameAs(actual[d])) continue;
      is_proven = false;
      if ((wanted[d] - actual[d]).constant())
        return Mismatch(given, expected, "these sizes are never the same");
      auto read = [&] {
        return given.is_tensor()
                   ? Add(Primitive::kSize, {replacement, static_cast<int>(d)},
                         Type::Int(actual[d]))
                   : replacement;
      };
      if (wanted[d].symbol() && IsFree(*wanted[d].symbol())) {
        adopted_.emplace_back(wanted[d], read());
        continue;
      }
      const std::optional<Operand> size = Compute(wanted[d]);
      if (!size) {
        return Mismatch(given, expected,
                        "nothing is left from which to check that they agree");
      }
      Guard(read(), *size, given, expected);
    }
    if (is_proven) return replacement.value();
    return Add(Primitive::kSame, {replacement}, expected).value();
  }

 private:
  absl::Status Mismatch(const Type& given, const Type& expected,
                        std::string_view why) const {
    return absl::InvalidArgumentError(ir::Diagnostic(
        absl::StrCat("the replacement is ", given.ToString(),
                     " where the program has ", expected.ToString()),
        origin_, why,
        "convert it to that type, or change the model and capture it again"));
  }

  Operand Add(Primitive primitive, std::vector<Operand> operands, Type type) {
    ir::Node* node = place_.InsertBefore(ir::NodeKind::kPrimitive,
                                         std::string(ir::NameOf(primitive)),
                                         std::move(operands));
    node->origin = origin_;
    return node->AddResult(std::move(type));
  }

  void Guard(const Operand& actual, const Operand& wanted, const Type& given,
             const Type& expected) {
    const Operand agree = Add(Primitive::kEq, {actual, wanted}, Type::Bool());
    ir::Node* guard =
        place_.InsertBefore(ir::NodeKind::kGuard,
                            absl::StrCat("the replacement, ", given.ToString(),
                                         ", is ", expected.ToString()),
                            {agree, true});
    guard->origin = origin_;
    guard->metadata["reason"] =
        "an edit has replaced a value whose sizes the later code relies on";
  }

  bool IsFree(const std::string& symbol) const {
    for (const auto& [size, source] : adopted_) {
      if (*size.symbol() == symbol) return false;
    }
    return !FindVisible(place_, [&](const Value* value) {
      std::set<std::string> symbols;
      if (!leaving_.contains(value)) ir::AddSymbols(value->type(), symbols);
      return symbols.contains(symbol);
    });
  }

  std::optional<Operand> Read(const SizeExpr& size) {
    for (const auto& [symbol, source] : adopted_) {
      if (symbol.SameAs(size)) return source;
    }
    Value* holder = nullptr;
    int64_t dim = 0;
    const bool is_held = FindVisible(place_, [&](Value* value) {
      const std::vector<SizeExpr> numbers = NumbersOf(value->type());
      const auto found = std::ranges::find_if(
          numbers, [&](const SizeExpr& each) { return each.SameAs(size); });
      holder = value;
      dim = found - numbers.begin();
      return found != numbers.end() && !leaving_.contains(value);
    });
    if (!is_held) return std::nullopt;
    if (!holder->type().is_tensor()) return Operand(holder);
    return Add(Primitive::kSize, {holder, dim}, Type::Int(size));
  }

  std::optional<Operand> Apply(Primitive primitive,
                               const std::optional<Operand>& a,
                               const std::optional<Operand>& b) {
    if (!a || !b) return std::nullopt;
    const SizeExpr sizes[] = {ir::IntValueOf(*a), ir::IntValueOf(*b)};
    return Add(primitive, {*a, *b}, Type::Int(ir::Evaluate(primitive, sizes)));
  }

  std::optional<Operand> Compute(const SizeExpr::Atom& atom) {
    using Kind = SizeExpr::Atom::Kind;
    std::optional<Operand> held = Read(ir::ExpressionOf(atom));
    if (held || atom.kind == Kind::kSymbol) return held;
    const std::optional<Operand> left = Compute(atom.left);
    return Apply(atom.kind == Kind::kFloorDiv ? Primitive::kFloorDiv
                 : atom.kind == Kind::kMod    ? Primitive::kMod
                 : atom.kind == Kind::kMin    ? Primitive::kMin
                                              : Primitive::kMax,
                 left, Compute(atom.right));
  }

  std::optional<Operand> Compute(const SizeExpr& size) {
    if (size.constant()) return Operand(*size.constant());
    if (std::optional<Operand> held = Read(size)) return held;
    std::optional<Operand> sum = Operand(size.offset());
    for (const SizeExpr::Term& term : size.terms()) {
      std::optional<Operand> product = Operand(term.coefficient);
      for (const auto& atom : term.factors)
        product = Apply(Primitive::kMul, product, Compute(*atom));
      sum = Apply(Primitive::kAdd, sum, product);
    }
    return sum;
  }

  ir::Node& place_;
  const ir::Origin& origin_;
  const ValueSet& leaving_;
  std::vector<std::pair<SizeExpr, Operand>> adopted_;
};

}  // namespace

absl::StatusOr<Value*> Conform(const Operand& replacement, const Type& expected,
                               ir::Node& place, const ir::Origin& origin,
                               const ValueSet& leaving) {
  return Conformer(place, origin, leaving).Run(replacement, expected);
}

}  // namespace wick::editing
