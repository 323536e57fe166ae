#include "passes/analysis/size_algebra.h"

#include <algorithm>
#include <utility>

#include "ir/size_symbols.h"

namespace wick::analysis {
namespace {

using ir::SizeExpr;
using Atom = SizeExpr::Atom;

// Whether `size` is min(`other`, anything).
bool IsCapOf(const SizeExpr& size, const SizeExpr& other) {
  if (size.terms().size() != 1 || size.terms()[0].factors.size() != 1) {
    return false;
  }
  const Atom& atom = *size.terms()[0].factors[0];
  return atom.kind == Atom::Kind::kMin && ir::ExpressionOf(atom).SameAs(size) &&
         (atom.left.SameAs(other) || atom.right.SameAs(other));
}

}  // namespace

SizeExpr SizeAlgebra::AddSize(const std::string& name) {
  SizeExpr symbol = SizeExpr::Symbol(name);
  facts_.AssumeSizesOf(ir::Type::Tensor(ir::DType::kF32, {symbol}));
  return symbol;
}

SizeExpr SizeAlgebra::AddInput(const std::string& name) {
  inputs_.push_back(name);
  SizeExpr symbol = SizeExpr::Symbol(name);
  facts_.AssumeSizesOf(ir::Type::Tensor(ir::DType::kF32, {symbol - 1}));
  return symbol;
}

std::optional<bool> SizeAlgebra::Decide(ir::Primitive comparison,
                                        const SizeExpr& a,
                                        const SizeExpr& b) const {
  if (!a.is_known() || !b.is_known()) return std::nullopt;
  return facts_.Decide(comparison, a, b);
}

bool SizeAlgebra::IsAtLeast(const SizeExpr& a, const SizeExpr& b) const {
  return Decide(ir::Primitive::kGe, a, b) == true || IsCapOf(b, a);
}

SizeExpr SizeAlgebra::Smaller(const SizeExpr& a, const SizeExpr& b) const {
  return IsAtLeast(a, b) ? b : IsAtLeast(b, a) ? a : Min(a, b);
}

SizeExpr SizeAlgebra::Larger(const SizeExpr& a, const SizeExpr& b) const {
  return IsAtLeast(a, b) ? a : IsAtLeast(b, a) ? b : Max(a, b);
}

SizeExpr SizeAlgebra::SliceLength(const SizeExpr& length, const SizeExpr& start,
                                  const SizeExpr& end,
                                  const SizeExpr& step) const {
  const auto position = [&](const SizeExpr& index) {
    if (index.SameAs(INT64_MAX) || index.SameAs(length)) return length;
    if (index.SameAs(0)) return index;
    if (IsAtLeast(index, 0)) return Smaller(index, length);
    return IsAtLeast(-1, index) ? Larger(length + index, 0)
                                : SizeExpr::Unknown();
  };
  return FloorDiv(Larger(position(end) - position(start), 0) + step - 1, step);
}

SizeExpr SizeAlgebra::Substitute(const SizeExpr& size,
                                 const Ties& values) const {
  if (size.terms().empty()) return size;
  const auto value_of = [&](const Atom& atom) {
    if (const auto found = values.find(atom.text); found != values.end())
      return found->second;
    if (atom.kind == Atom::Kind::kSymbol) return SizeExpr::Unknown();
    const SizeExpr left = Substitute(atom.left, values),
                   right = Substitute(atom.right, values);
    if (atom.kind == Atom::Kind::kFloorDiv) return FloorDiv(left, right);
    if (atom.kind == Atom::Kind::kMod) return Mod(left, right);
    return atom.kind == Atom::Kind::kMin ? Smaller(left, right)
                                         : Larger(left, right);
  };
  if (size.symbol()) return value_of(*size.terms()[0].factors[0]);
  SizeExpr sum = size.offset();
  for (const SizeExpr::Term& term : size.terms()) {
    SizeExpr product = term.coefficient;
    for (const auto& atom : term.factors) product = product * value_of(*atom);
    sum = sum + product;
  }
  if (sum.is_known()) return sum;
  const auto whole = values.find(size.ToString());
  return whole != values.end() ? whole->second : sum;
}

SizeExpr SizeAlgebra::WithTies(const SizeExpr& size) const {
  return ir::Substitute(size, [&](const std::string& name) {
    const auto found = ties_.find(name);
    return found == ties_.end() ? SizeExpr::Symbol(name) : found->second;
  });
}

int64_t SizeAlgebra::RankOf(const SizeExpr& size) const {
  if (size.symbol() == nullptr) return -1;
  const auto found = std::ranges::find(inputs_, *size.symbol());
  return found == inputs_.end() ? -1 : found - inputs_.begin();
}

void SizeAlgebra::Equate(const SizeExpr& a, const SizeExpr& b) {
  if (a.SameAs(b)) return;
  if (a.constant() && b.constant()) {
    conflict = {*a.constant(), *b.constant()};
    return;
  }
  SizeExpr tied = WithTies(a), other = WithTies(b);
  if (RankOf(tied) < RankOf(other)) std::swap(tied, other);
  if (RankOf(tied) <= RankOf(other)) return;
  if (RankOf(other) < 0 && !(other.constant() && is_certain)) return;
  ties_[*tied.symbol()] = other;
  for (auto& [name, value] : ties_) value = WithTies(value);
}

SizeExpr SizeAlgebra::Broadcast(const SizeExpr& a, const SizeExpr& b) {
  if (a.SameAs(1) || a.SameAs(b)) return b;
  if (b.SameAs(1)) return a;
  Equate(a, b);
  return a.constant() ? a : b.constant() ? b : Larger(a, b);
}

}  // namespace wick::analysis
