#include "frontend/fx/composites.h"

#include <algorithm>
#include <utility>

namespace wick::fx {
namespace {

using ir::DType;
using ir::Operand;
using ir::SizeExpr;
using ir::Type;
using ir::Value;
using Kind = Composite::Kind;
using enum ir::Primitive;

template <typename T>
void Extend(std::vector<T>& all, const std::vector<T>& more) {
  all.insert(all.end(), more.begin(), more.end());
}

Type RowsType(const Type& part, const SizeExpr& count = SizeExpr::Unknown()) {
  const Type item = BoxedType(part);
  std::vector<SizeExpr> sizes = {count};
  Extend(sizes, item.sizes());
  return item.WithSizes(std::move(sizes));
}

Type SizesType(int rank) {
  return Type::Tensor(DType::kI64, {SizeExpr::Unknown(), rank});
}

Value* BlankTensor(const Builder& builder, const Type& type) {
  Builder::Operands sizes;
  for (const SizeExpr& size : type.sizes())
    sizes.emplace_back(size.constant().value_or(0));
  return builder.Zeros(sizes, type);
}

// Applies an operator that picks rows.
Composite MapRows(const Builder& builder, Composite list, std::string_view op,
                  const Builder::Operands& arguments) {
  for (Column& column : list.columns) {
    for (Value** part : {&column.rows, &column.sizes}) {
      if (*part == nullptr) continue;
      Builder::Operands operands = {*part};
      Extend(operands, arguments);
      std::vector<SizeExpr> sizes = (*part)->type().sizes();
      sizes[0] = SizeExpr::Unknown();
      *part = builder.Op(op, operands, (*part)->type().WithSizes(sizes));
    }
  }
  return list;
}

Value* PadTo(const Builder& builder, Value* rows, Value* other) {
  Operand::List padding;
  bool pads = false;
  for (int d = rows->type().rank() - 1; d > 0; --d) {
    Operand more = 0;
    if (!rows->type().sizes()[d].SameAs(other->type().sizes()[d])) {
      const Operand wanted = builder.Size(other, d);
      more = builder.Compute(
          kMax, 0, builder.Compute(kSub, wanted, builder.Size(rows, d)));
    }
    pads |= more != 0;
    padding.insert(padding.end(), {0, more});
  }
  return pads ? builder.Reshaped("constant_pad_nd.default", {rows, padding})
              : rows;
}

Column Join(const Builder& builder, const Column& a, const Column& b,
            const Type& part) {
  const Operand::List rows = {PadTo(builder, a.rows, b.rows),
                              PadTo(builder, b.rows, a.rows)};
  Column joined{builder.Op("cat.default", {Operand(rows)}, RowsType(part))};
  if (a.sizes || b.sizes || rows[0] != a.rows || rows[1] != b.rows) {
    const Operand::List sizes = {SizesOf(builder, a), SizesOf(builder, b)};
    joined.sizes =
        builder.Op("cat.default", {Operand(sizes)}, SizesType(part.rank()));
  }
  return joined;
}

Composite PackItems(const Builder& builder, const Composite& list,
                    const Type& item) {
  const std::vector<Type> types = PartTypes(item);
  std::vector<Column> columns(types.size());
  for (const Composite& each : list.items) {
    const std::vector<Operand> parts = PartsOf(builder, each, item);
    for (size_t i = 0; i < parts.size(); ++i) {
      Value* part = builder.Box(parts[i]);
      const Column row{builder.Op("unsqueeze.default", {part, 0},
                                  RowsType(part->type(), 1))};
      columns[i] =
          columns[i].rows ? Join(builder, columns[i], row, types[i]) : row;
    }
  }
  for (size_t i = 0; i < types.size() && list.items.empty(); ++i)
    columns[i].rows = BlankTensor(builder, RowsType(types[i]));
  return Composite::Packed(LengthOf(list), std::move(columns), item);
}

Composite PackPieces(const Builder& builder, const Composite& list,
                     const Type& item) {
  const Pieces& pieces = list.pieces;
  if (pieces.step.is_none() && pieces.ends == nullptr) {
    Value* rows = builder.Op("movedim.int", {pieces.whole, pieces.dim, 0},
                             RowsType(Loosened(item)));
    return Composite::Packed(list.number, {{rows}}, item);
  }
  const Type type = Type::List(item);
  Builder::Operands start = PartsOf(builder, Composite::Items({}), type);
  ir::Node& loop = builder.Add(ir::NodeKind::kLoop, "", std::move(start));
  std::vector<Operand> carried, results;
  for (const Type& part : PartTypes(type)) {
    carried.emplace_back(loop.region(0).AddArgument(part));
    results.emplace_back(loop.AddResult(part));
  }
  loop.region(0).yield().set_operands(
      {builder.AtEndOf(loop.region(0)).Compute(kLt, carried[0], list.number)});
  const Builder body = builder.AtEndOf(loop.region(1));
  std::span<const Operand> parts = carried;
  const Composite next = Composite::Items({ItemAt(body, list, parts[0], item)});
  loop.region(1).yield().set_operands(PartsOf(
      body, Concatenate(body, FromParts(parts, type), next, item), type));
  parts = results;
  return FromParts(parts, type);
}

Value* PieceAt(const Builder& builder, const Composite& list, Operand index) {
  const auto& [whole, dim, step, ends] = list.pieces;
  if (step.is_none() && ends == nullptr)
    return builder.Reshaped("select.int", {whole, dim, index}, -1);
  const Operand& length = list.number;
  const Operand is_below = builder.Compute(kLt, index, length);
  builder.Require(
      builder.Compute(
          kAnd, is_below,
          builder.Compute(kGe, builder.Compute(kAdd, index, length), 0)),
      "a list's index is out of range");
  if (!index.As<int64_t>() || *index.As<int64_t>() < 0)
    index = builder.Compute(kMod, index, length);
  auto bound = [&](const Operand& position) -> Operand {
    if (ends == nullptr) return builder.Compute(kMul, position, step);
    return builder.Item(
        builder.Reshaped("select.int", {ends, 0, position}, -1));
  };
  return builder.Reshaped(
      "slice.Tensor",
      {whole, dim, bound(index), bound(builder.Compute(kAdd, index, 1))});
}

Operand RowAt(const Builder& builder, const Column& column,
              const Operand& index, const Type& part) {
  Value* row = builder.Reshaped("select.int", {column.rows, 0, index}, -1);
  if (part.is_number()) return builder.Item(row);
  Value* sizes = column.sizes ? builder.Reshaped("select.int",
                                                 {column.sizes, 0, index}, -1)
                              : nullptr;
  for (int d = 0; d < part.rank() && sizes != nullptr; ++d) {
    if (part.sizes()[d].constant()) continue;
    Value* size =
        builder.Item(builder.Reshaped("select.int", {sizes, 0, d}, -1));
    row = builder.Reshaped("narrow.default", {row, d, 0, size});
  }
  return builder.Op("contiguous.default", {row}, part);
}

// Writes the items into the spare rows.
Composite Fill(const Builder& builder, Composite list, const Composite& more) {
  for (const Composite& each : more.items) {
    const std::vector<Operand> parts = PartsOf(builder, each, list.item);
    Value* index =
        builder.Reshaped("unsqueeze.default", {builder.Box(list.number), 0}, 1);
    for (size_t i = 0; i < parts.size(); ++i) {
      Value*& rows = list.columns[i].rows;
      Value* row =
          builder.Reshaped("unsqueeze.default", {builder.Box(parts[i]), 0}, 1);
      rows =
          builder.Same("index_put.default", {rows, Operand::List{index}, row});
    }
    list.number = builder.Compute(kAdd, list.number, 1);
  }
  return list;
}

Composite SliceOfItems(const Composite& list, std::span<const Operand> bounds) {
  const auto length = static_cast<int64_t>(list.items.size());
  const int64_t step = bounds[2].is_none() ? 1 : *bounds[2].As<int64_t>();
  const int64_t low = step < 0 ? -1 : 0, high = low + length;
  auto place = [&](const Operand& bound, int64_t otherwise) {
    if (bound.is_none()) return otherwise;
    const int64_t index = *bound.As<int64_t>();
    return std::clamp(index < 0 ? index + length : index, low, high);
  };
  const int64_t stop = place(bounds[1], step < 0 ? low : high);
  const int64_t stride = std::clamp(step, -length - 1, length + 1);
  std::vector<Composite> items;
  for (int64_t i = place(bounds[0], step < 0 ? high : low);
       step < 0 ? i > stop : i < stop; i += stride) {
    items.push_back(list.items[i]);
  }
  return Composite::Items(std::move(items));
}

}  // namespace

Composite Composite::Plain(Operand operand) {
  Composite plain;
  plain.number = std::move(operand);
  return plain;
}

Composite Composite::Items(std::vector<Composite> items) {
  Composite list;
  list.kind = Kind::kItems;
  list.items = std::move(items);
  return list;
}

Composite Composite::Packed(Operand length, std::vector<Column> columns,
                            Type item) {
  Composite list = Plain(std::move(length));
  list.kind = Kind::kPacked;
  list.columns = std::move(columns);
  list.item = std::move(item);
  return list;
}

bool HasParts(const Type& type) {
  return type.kind() != Type::Kind::kAnyTensor &&
         std::ranges::all_of(type.elements(), HasParts);
}

std::vector<Type> PartTypes(const Type& type) {
  if (type.is_tensor() || type.is_number()) return {Loosened(type)};
  std::vector<Type> own, inner;
  for (const Type& element : type.elements()) Extend(inner, PartTypes(element));
  if (type.kind() == Type::Kind::kOptional) own = {Type::Bool()};
  if (type.kind() != Type::Kind::kList) {
    Extend(own, inner);
    return own;
  }
  own = {Type::Int()};
  for (const Type& part : inner) {
    own.push_back(RowsType(part));
    if (part.rank() > 0) own.push_back(SizesType(part.rank()));
  }
  return own;
}

std::vector<Operand> PartsOf(const Builder& builder, const Composite& value,
                             const Type& type) {
  if (type.is_tensor() || type.is_number()) return {value.number};
  std::vector<Operand> parts;
  if (type.kind() == Type::Kind::kOptional) {
    const Type& held = type.elements()[0];
    const bool is_open = value.kind == Kind::kOptional;
    const bool is_none = value.kind == Kind::kPlain && value.number.is_none();
    parts = {is_open ? value.number : Operand(!is_none)};
    Extend(parts, PartsOf(builder,
                          is_open   ? value.items[0]
                          : is_none ? Blank(builder, held)
                                    : value,
                          held));
  } else if (type.kind() == Type::Kind::kList) {
    const Composite packed = Pack(builder, value, type.elements()[0]);
    parts = {packed.number};
    for (const Column& column : packed.columns) {
      parts.emplace_back(column.rows);
      if (column.rows->type().rank() > 1)
        parts.emplace_back(SizesOf(builder, column));
    }
  } else {
    for (size_t i = 0; i < type.elements().size(); ++i)
      Extend(parts, PartsOf(builder, value.items.at(i), type.elements()[i]));
  }
  return parts;
}

Composite FromParts(std::span<const Operand>& parts, const Type& type) {
  auto take = [&] { return std::exchange(parts, parts.subspan(1)).front(); };
  if (type.kind() == Type::Kind::kNone) return {};
  if (type.is_tensor() || type.is_number()) return Composite::Plain(take());
  if (type.kind() == Type::Kind::kList) {
    Composite list = Composite::Packed(take(), {}, type.elements()[0]);
    for (const Type& part : PartTypes(list.item)) {
      Column& column = list.columns.emplace_back(take().value());
      if (part.rank() == 0) continue;
      Value* sizes = take().value();
      if (!part.StaticSizes()) column.sizes = sizes;
    }
    return list;
  }
  Composite value = Composite::Items({});
  if (type.kind() == Type::Kind::kOptional) {
    value.kind = Kind::kOptional;
    value.number = take();
  }
  for (const Type& element : type.elements())
    value.items.push_back(FromParts(parts, element));
  return value;
}

Composite Blank(const Builder& builder, const Type& type) {
  switch (type.kind()) {
    case Type::Kind::kBool:
      return Composite::Plain(false);
    case Type::Kind::kInt:
      return Composite::Plain(type.int_value().constant().value_or(0));
    case Type::Kind::kFloat:
      return Composite::Plain(0.0);
    case Type::Kind::kTensor:
      return Composite::Plain(BlankTensor(builder, type));
    case Type::Kind::kList:
      return Composite::Items({});
    case Type::Kind::kTuple: {
      Composite tuple = Composite::Items({});
      for (const Type& element : type.elements())
        tuple.items.push_back(Blank(builder, element));
      return tuple;
    }
    default:
      return {};
  }
}

Operand LengthOf(const Composite& list) {
  if (list.kind != Kind::kItems) return list.number;
  return static_cast<int64_t>(list.items.size());
}

Value* SizesOf(const Builder& builder, const Column& column) {
  if (column.sizes != nullptr) return column.sizes;
  const int rank = column.rows->type().rank() - 1;
  Operand::List sizes;
  for (int d = 1; d <= rank; ++d)
    sizes.emplace_back(builder.Box(builder.Size(column.rows, d)));
  Value* row = builder.Reshaped("stack.default", {Operand(sizes)}, 1);
  return builder.Op("repeat.default",
                    {row, Operand::List{builder.Size(column.rows, 0), 1}},
                    SizesType(rank));
}

Composite Pack(const Builder& builder, const Composite& list,
               const Type& item) {
  if (list.kind == Kind::kItems) return PackItems(builder, list, item);
  if (list.kind == Kind::kPieces) return PackPieces(builder, list, list.item);
  if (!list.has_room) return list;
  Composite exact =
      MapRows(builder, list, "narrow.default", {0, 0, list.number});
  exact.has_room = false;
  return exact;
}

Composite ItemAt(const Builder& builder, const Composite& list,
                 const Operand& index, const Type& item) {
  if (list.kind == Kind::kPieces)
    return Composite::Plain(PieceAt(builder, list, index));
  if (const auto* at = index.As<int64_t>(); at && list.kind == Kind::kItems) {
    const auto length = static_cast<int64_t>(list.items.size());
    if (*at >= -length && *at < length)
      return list.items[*at < 0 ? *at + length : *at];
    builder.Require(false, "a list's index is out of range");
    return Blank(builder, item);
  }
  const Composite packed = Pack(builder, list, item);
  const std::vector<Type> types = PartTypes(packed.item);
  std::vector<Operand> own;
  own.reserve(types.size());
  for (size_t i = 0; i < types.size(); ++i)
    own.push_back(RowAt(builder, packed.columns[i], index, types[i]));
  std::span<const Operand> parts = own;
  return FromParts(parts, packed.item);
}

Composite Concatenate(const Builder& builder, const Composite& first,
                      const Composite& second, const Type& item) {
  if (first.kind == Kind::kItems && second.kind == Kind::kItems) {
    Composite both = first;
    Extend(both.items, second.items);
    return both;
  }
  if (first.has_room) return Fill(builder, first, second);
  const Composite a = Pack(builder, first, item);
  const Composite b = Pack(builder, second, item);
  const std::vector<Type> types = PartTypes(item);
  std::vector<Column> columns;
  columns.reserve(types.size());
  for (size_t i = 0; i < types.size(); ++i)
    columns.push_back(
        Join(builder, a.columns.at(i), b.columns.at(i), types[i]));
  return Composite::Packed(builder.Compute(kAdd, a.number, b.number),
                           std::move(columns), item);
}

Composite SliceOf(const Builder& builder, const Composite& list,
                  std::span<const Operand> bounds, const Type& item) {
  if (list.kind == Kind::kItems && bounds[2] != 0 &&
      std::ranges::all_of(bounds, &Operand::is_constant)) {
    return SliceOfItems(list, bounds);
  }
  Composite packed = Pack(builder, list, item);
  Builder::Operands arguments = {0, bounds[0], bounds[1],
                                 bounds[2].is_none() ? 1 : bounds[2]};
  if (const auto* step = bounds[2].As<int64_t>(); step && *step < 0) {
    packed = MapRows(builder, packed, "flip.default",
                     {Operand(Operand::List{Operand(0)})});
    for (Operand* bound : {&arguments[1], &arguments[2]}) {
      if (!bound->is_none()) *bound = builder.Compute(kSub, -1, *bound);
    }
    arguments[3] = -*step;
  }
  packed = MapRows(builder, packed, "slice.Tensor", arguments);
  packed.number = builder.Size(packed.columns.at(0).rows, 0);
  return packed;
}

}  // namespace wick::fx
