#include "passes/analysis/known_values.h"

#include <utility>

namespace wick::analysis {
namespace {

using ir::SizeExpr;
using ir::Type;
using Kind = Type::Kind;

Type ConformType(const Type& declared, const Type& found, ChooseSize choose,
                 bool is_nested) {
  if (found.kind() == Kind::kOptional && declared.kind() != Kind::kOptional) {
    return ConformType(declared, found.elements()[0], choose, is_nested);
  }
  if (declared.kind() == Kind::kInt) {
    return Type::Int(
        choose(declared.int_value(), found.int_value(), {-1, is_nested}));
  }
  if (declared.is_tensor()) {
    std::vector<SizeExpr> sizes = declared.sizes();
    for (int d = 0; d < declared.rank(); ++d) {
      sizes[d] = choose(sizes[d],
                        found.rank() == declared.rank() ? found.sizes()[d]
                                                        : SizeExpr::Unknown(),
                        {d, is_nested});
    }
    return declared.WithSizes(std::move(sizes));
  }
  std::vector<Type> elements = declared.elements();
  const bool is_alike = found.kind() == declared.kind() &&
                        found.elements().size() == elements.size();
  for (size_t i = 0; i < elements.size(); ++i) {
    const Type own = is_alike                             ? found.elements()[i]
                     : declared.kind() == Kind::kOptional ? found
                                                          : Type();
    elements[i] = ConformType(elements[i], own, choose, true);
  }
  if (declared.kind() == Kind::kOptional) return Type::Optional(elements[0]);
  if (declared.kind() == Kind::kList) return Type::List(elements[0]);
  return declared.kind() == Kind::kTuple ? Type::Tuple(elements) : declared;
}

void MapSizes(std::vector<Known>& values, ir::SizeMap map) {
  for (Known& known : values) {
    known.type = ir::MapSizes(known.type, map);
    known.length = map(known.length);
  }
}

}  // namespace

Known Conform(const Type& declared, const Known& found, ChooseSize choose) {
  Known known = found;
  known.type = ConformType(declared, found.type, choose, false);
  if (declared.kind() == Kind::kOptional &&
      found.type.kind() != Kind::kOptional) {
    known.length = found.type.kind() == Kind::kNone ? 0 : 1;
  } else if (declared.kind() != found.type.kind()) {
    known.length = SizeExpr::Unknown();
  }
  return known;
}

Known Conform(const Type& declared, const Known& found) {
  return Conform(
      declared, found,
      [](const SizeExpr&, const SizeExpr& own, SizePlace) { return own; });
}

std::vector<SizeExpr> SizesIn(const Known& known) {
  std::vector<SizeExpr> sizes = {known.length};
  ir::MapSizes(known.type,
               [&](const SizeExpr& size) { return sizes.emplace_back(size); });
  return sizes;
}

Known WithSizes(Known known, std::span<const SizeExpr> sizes) {
  auto next = sizes.begin();
  known.length = *next++;
  known.type =
      ir::MapSizes(known.type, [&](const SizeExpr&) { return *next++; });
  return known;
}

Known Join(const Known& a, const Known& b) {
  if (a.is_blank || b.is_blank) return a.is_blank ? b : a;
  // What holds nothing says nothing of its items.
  const Known &first = a.length.SameAs(0) ? b : a,
              &second = b.length.SameAs(0) ? a : b;
  std::vector<SizeExpr> sizes = SizesIn(first), others = SizesIn(second);
  others.resize(sizes.size(), SizeExpr::Unknown());
  sizes[0] = a.length;
  others[0] = b.length;
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (!sizes[i].SameAs(others[i])) sizes[i] = SizeExpr::Unknown();
  }
  Known joined = WithSizes(first, sizes);
  if (a.number != b.number) joined.number.reset();
  return joined;
}

Known ListOf(std::span<const Known> items) {
  Known each = items.empty() ? Known() : items[0];
  for (const Known& item : items) each = Join(each, Conform(each.type, item));
  return {Type::List(each.type), static_cast<int64_t>(items.size())};
}

void MapSizes(Passage& passage, ir::SizeMap map) {
  passage.times = map(passage.times);
  MapSizes(passage.arguments, map);
  for (Step& step : passage.steps) {
    MapSizes(step.results, map);
    for (Passage& inner : step.passages) MapSizes(inner, map);
  }
}

}  // namespace wick::analysis
