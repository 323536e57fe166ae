#include "ir/size_symbols.h"

#include <utility>
#include <vector>

namespace wick::ir {
namespace {

using Atom = SizeExpr::Atom;

SizeExpr Combine(Atom::Kind kind, const SizeExpr& a, const SizeExpr& b) {
  if (kind == Atom::Kind::kFloorDiv) return FloorDiv(a, b);
  if (kind == Atom::Kind::kMod) return Mod(a, b);
  return kind == Atom::Kind::kMin ? Min(a, b) : Max(a, b);
}

}  // namespace

SizeExpr Substitute(const SizeExpr& expression,
                    absl::FunctionRef<SizeExpr(const std::string&)> replace) {
  if (!expression.is_known()) return expression;
  SizeExpr sum = expression.offset();
  for (const SizeExpr::Term& term : expression.terms()) {
    SizeExpr product = term.coefficient;
    for (const auto& atom : term.factors) {
      if (atom->kind == Atom::Kind::kSymbol) {
        product = product * replace(atom->text);
        continue;
      }
      const SizeExpr left = Substitute(atom->left, replace);
      product =
          product * Combine(atom->kind, left, Substitute(atom->right, replace));
    }
    sum = sum + product;
  }
  return sum;
}

SizeExpr ExpressionOf(const Atom& atom) {
  return atom.kind == Atom::Kind::kSymbol
             ? SizeExpr::Symbol(atom.text)
             : Combine(atom.kind, atom.left, atom.right);
}

Type MapSizes(const Type& type, SizeMap map) {
  if (type.kind() == Type::Kind::kInt) return Type::Int(map(type.int_value()));
  if (type.is_tensor()) {
    std::vector<SizeExpr> sizes;
    sizes.reserve(type.rank());
    for (const SizeExpr& size : type.sizes()) sizes.push_back(map(size));
    return type.WithSizes(std::move(sizes));
  }
  std::vector<Type> elements;
  elements.reserve(type.elements().size());
  for (const Type& element : type.elements())
    elements.push_back(MapSizes(element, map));
  if (type.kind() == Type::Kind::kOptional) return Type::Optional(elements[0]);
  if (type.kind() == Type::Kind::kList) return Type::List(elements[0]);
  return type.kind() == Type::Kind::kTuple ? Type::Tuple(elements) : type;
}

void AddSymbols(const SizeExpr& expression, std::set<std::string>& symbols) {
  for (const SizeExpr::Term& term : expression.terms()) {
    for (const auto& atom : term.factors) {
      if (atom->kind == Atom::Kind::kSymbol) symbols.insert(atom->text);
      AddSymbols(atom->left, symbols);
      AddSymbols(atom->right, symbols);
    }
  }
}

void AddSymbols(const Type& type, std::set<std::string>& symbols) {
  AddSymbols(type.int_value(), symbols);
  for (const SizeExpr& size : type.sizes()) AddSymbols(size, symbols);
  for (const Type& element : type.elements()) AddSymbols(element, symbols);
}

}  // namespace wick::ir
