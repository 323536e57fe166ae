#include "passes/analysis/builtin_rules.h"

#include <optional>

namespace wick::analysis {
namespace {

using ir::SizeExpr;
using ir::Type;
using Kind = Type::Kind;
using Values = std::vector<Known>;

// An item of a list or a tuple.
Known ItemOf(const Known& sequence, std::optional<int64_t> index) {
  const std::vector<Type>& types = sequence.type.elements();
  const auto count = static_cast<int64_t>(types.size());
  if (sequence.type.kind() == Kind::kList) return {types[0]};
  if (!index || *index < -count || *index >= count) return {};
  return {types[(*index + count) % count]};
}

// `operands` are those of `prim.slice`.
SizeExpr SliceLength(const SizeExpr& length, const Values& operands,
                     const SizeAlgebra& algebra) {
  const auto is_absent = [&](size_t index) {
    return operands[index].type.kind() == Kind::kNone;
  };
  const std::optional<int64_t> stride =
      is_absent(3) ? 1 : operands[3].type.int_value().constant();
  if (stride == -1 && is_absent(1) && is_absent(2)) return length;
  if (stride.value_or(0) <= 0) return SizeExpr::Unknown();
  return algebra.SliceLength(
      length, is_absent(1) ? 0 : operands[1].type.int_value(),
      is_absent(2) ? length : operands[2].type.int_value(), *stride);
}

}  // namespace

Values InferBuiltin(const ir::Node& node, const Values& operands,
                    const SizeAlgebra& algebra) {
  const Known first = operands.empty() ? Known() : operands.front();
  const std::optional<int64_t> index =
      operands.size() > 1 ? operands[1].type.int_value().constant()
                          : std::nullopt;
  const int rank = first.type.rank();
  switch (*node.primitive()) {
    using enum ir::Primitive;
    case kSize:
      if (!index || *index < -rank || *index >= rank) return {};
      return {{Type::Int(first.type.sizes()[(*index + rank) % rank])}};
    case kList:
      return {ListOf(operands)};
    case kUnpack: {
      Values items(node.results().size());
      for (size_t i = 0; i < items.size(); ++i) items[i] = ItemOf(first, i);
      return items;
    }
    case kLen:
      return {{Type::Int(first.length)}};
    case kGet:
      return {ItemOf(first, index)};
    case kConcat: {
      const Type& type = node.result()->type();
      Known joined = Join(Conform(type, first), Conform(type, operands[1]));
      joined.length = first.length + operands[1].length;
      return {joined};
    }
    case kSlice:
      return {{first.type, SliceLength(first.length, operands, algebra)}};
    case kToList:
      return {{Type::List(Type()),
               rank == 1 ? first.type.sizes()[0] : SizeExpr::Unknown()}};
    case kFromList:
      return {{node.result()->type().WithSizes({first.length})}};
    case kIsNone: {
      const auto held =
          Conform(Type::Optional(Type()), first).length.constant();
      if (!held) return {};
      return {{.type = Type::Bool(), .number = *held == 0}};
    }
    case kUnwrap:
    case kSame:
      return {first};
    case kPlaceholder:
      return {{.is_blank = true}};
    default:
      return {};
  }
}

}  // namespace wick::analysis
