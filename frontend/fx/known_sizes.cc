#include "frontend/fx/known_sizes.h"

#include <algorithm>

namespace wick::fx {

using ir::Operand;
using ir::SizeExpr;
using AtomKind = SizeExpr::Atom::Kind;

void KnownSizes::Learn(const Operand& operand, const ir::Type& type) {
  auto learn = [&](const SizeExpr& size, std::optional<int> dim) {
    if (operand.value() != nullptr && size.symbol() != nullptr)
      sources_.try_emplace(*size.symbol(), operand.value(), dim);
  };
  learn(type.int_value(), std::nullopt);
  for (int d = 0; d < type.rank(); ++d) learn(type.sizes()[d], d);
}

bool KnownSizes::Knows(const SizeExpr& size) const {
  auto knows = [&](const auto& atom) {
    if (atom->kind == AtomKind::kSymbol) return sources_.contains(atom->text);
    // A quotient may fail on a path that the model would not take.
    const bool divides =
        atom->kind == AtomKind::kFloorDiv || atom->kind == AtomKind::kMod;
    return Knows(atom->left) && Knows(atom->right) &&
           (!divides || atom->right.constant().value_or(0) != 0);
  };
  return size.is_known() &&
         std::ranges::all_of(size.terms(), [&](const SizeExpr::Term& term) {
           return std::ranges::all_of(term.factors, knows);
         });
}

bool KnownSizes::IsBare(const SizeExpr& size) const {
  return size.constant() || (size.symbol() != nullptr && Knows(size));
}

bool KnownSizes::AreBare(const ir::Type& type) const {
  return std::ranges::all_of(
      type.sizes(), [&](const SizeExpr& size) { return IsBare(size); });
}

ir::Value* KnownSizes::Zeros(const Builder& builder,
                             const ir::Type& type) const {
  Builder::Operands sizes;
  for (const SizeExpr& size : type.sizes()) {
    // An int may be negative on a path where it is no size.
    Operand own = IsBare(size) ? Compute(builder, size) : 0;
    if (size.symbol() && Knows(size) && !sources_.at(*size.symbol()).dim)
      own = builder.Compute(ir::Primitive::kMax, own, 0);
    sizes.push_back(own);
  }
  return builder.Zeros(sizes, type);
}

Operand KnownSizes::Compute(const Builder& builder,
                            const SizeExpr& size) const {
  Operand sum = size.offset();
  for (const SizeExpr::Term& term : size.terms()) {
    Operand product = term.coefficient;
    for (const auto& atom : term.factors) {
      const Operand factor = Compute(builder, *atom);
      product = product == 1
                    ? factor
                    : builder.Compute(ir::Primitive::kMul, product, factor);
    }
    sum =
        sum == 0 ? product : builder.Compute(ir::Primitive::kAdd, sum, product);
  }
  return sum;
}

Operand KnownSizes::Compute(const Builder& builder,
                            const SizeExpr::Atom& atom) const {
  using enum ir::Primitive;
  if (atom.kind == AtomKind::kSymbol) {
    const Source& source = sources_.at(atom.text);
    return source.dim ? builder.Size(source.value, *source.dim) : source.value;
  }
  const ir::Primitive primitive = atom.kind == AtomKind::kFloorDiv ? kFloorDiv
                                  : atom.kind == AtomKind::kMod    ? kMod
                                  : atom.kind == AtomKind::kMin    ? kMin
                                                                   : kMax;
  const Operand left = Compute(builder, atom.left);
  return builder.Compute(primitive, left, Compute(builder, atom.right));
}

}  // namespace wick::fx
