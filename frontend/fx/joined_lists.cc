#include "frontend/fx/joined_lists.h"

#include <string>
#include <string_view>
#include <utility>

#include "ir/operators.h"

namespace wick::fx {
namespace {

using ir::DType;
using ir::Operand;
using ir::Type;
using ir::Value;
using enum ir::Primitive;

Operand CeilDivide(const Builder& builder, const Operand& a, const Operand& b) {
  const Operand more = builder.Compute(kSub, b, 1);
  return builder.Compute(kFloorDiv, builder.Compute(kAdd, a, more), b);
}

// Zero, and then the running total of `sizes`.
Value* EndsOf(const Builder& builder, Value* sizes, const Operand& total) {
  Value* ends = builder.Reshaped(
      "cumsum.default", {builder.Reshaped("constant_pad_nd.default",
                                          {sizes, Operand::List{1, 0}}),
                         0});
  builder.Require(builder.All(builder.Mask("ge.Scalar", {sizes, 0})),
                  "a piece has a negative size");
  Value* last = builder.Reshaped("select.int", {ends, 0, -1}, -1);
  builder.Require(builder.Mask("eq.Scalar", {last, total}),
                  "the sizes of the pieces do not add up to the tensor's");
  return ends;
}

// Cuts off the padding in each dimension but `free`, where all items must
// agree.
Value* Unpadded(const Builder& builder, const Column& column, int free) {
  Value* rows = column.rows;
  const Type type = rows->type();
  for (int d = 0; column.sizes != nullptr && d + 1 < type.rank(); ++d) {
    if (d == free || type.sizes()[d + 1].constant()) continue;
    Value* sizes = builder.Reshaped("select.int", {column.sizes, 1, d}, -1);
    Value* first = builder.Reshaped("select.int", {sizes, 0, 0}, -1);
    builder.Require(builder.All(builder.Mask("eq.Tensor", {sizes, first})),
                    "the tensors of the list differ in size");
    rows = builder.Reshaped("narrow.default",
                            {rows, d + 1, 0, builder.Item(first)});
  }
  return rows;
}

// For each item and each position along `dim`, whether it is no padding.
Value* FilledMask(const Builder& builder, const Column& column, int dim) {
  Value* positions =
      builder.Op("arange.default", {builder.Size(column.rows, dim + 1)},
                 TensorOfRank(DType::kI64, 1));
  Value* sizes = builder.Reshaped("narrow.default", {column.sizes, 1, dim, 1});
  return builder.Op("lt.Tensor", {positions, sizes},
                    TensorOfRank(DType::kBool, 2));
}

Value* Stack(const Builder& builder, const Column& column, int dim) {
  return builder.Reshaped("movedim.int",
                          {Unpadded(builder, column, -1), 0, dim});
}

Value* Cat(const Builder& builder, const Column& column, int dim) {
  Value* moved =
      builder.Reshaped("movedim.int", {Unpadded(builder, column, dim), 0, dim});
  Value* joined =
      builder.Reshaped("flatten.using_ints", {moved, dim, dim + 1}, -1);
  if (column.sizes == nullptr) return joined;
  Value* mask = builder.Reshaped("flatten.using_ints",
                                 {FilledMask(builder, column, dim)}, -1);
  Operand::List indices(dim);
  indices.emplace_back(mask);
  return builder.Reshaped("index.Tensor", {joined, indices});
}

Value* PadSequence(const Builder& builder, const ir::Node& node,
                   const Column& column) {
  Value* rows = Unpadded(builder, column, 0);
  if (column.sizes != nullptr) {
    Value* mask =
        builder.Same("logical_not.default", {FilledMask(builder, column, 0)});
    while (mask->type().rank() < rows->type().rank())
      mask = builder.Reshaped("unsqueeze.default", {mask, -1}, 1);
    rows = builder.Same("masked_fill.Scalar",
                        {rows, mask, ir::ArgumentOf(node, "padding_value")});
    Value* lengths = builder.Reshaped("select.int", {column.sizes, 1, 0}, -1);
    Value* longest =
        builder.Item(builder.Reshaped("max.default", {lengths}, -1));
    rows = builder.Reshaped("narrow.default", {rows, 1, 0, longest});
  }
  if (ir::ArgumentOf(node, "batch_first") == true) return rows;
  return builder.Reshaped("transpose.int", {rows, 0, 1});
}

std::optional<int> DimOf(const ir::Node& node, int rank) {
  const auto* dim = ir::ArgumentOf(node, "dim").As<int64_t>();
  if (dim == nullptr || *dim < -rank || *dim >= rank) return std::nullopt;
  return static_cast<int>(*dim < 0 ? *dim + rank : *dim);
}

Value* JoinColumn(const Builder& builder, const ir::Node& node,
                  const Column& column) {
  const std::string_view name = ir::BaseNameOf(node);
  const int rank = column.rows->type().rank() - 1;
  const std::optional<int> dim = DimOf(node, node.result()->type().rank());
  if (name == "aten.stack" && dim) return Stack(builder, column, *dim);
  if (dim && (name == "aten.cat" || name == "aten.concat" ||
              name == "aten.concatenate")) {
    return Cat(builder, column, *dim);
  }
  if (name == "aten.vstack" && rank > 0)
    return rank == 1 ? Stack(builder, column, 0) : Cat(builder, column, 0);
  if (name == "aten.hstack") {
    return rank == 0 ? Stack(builder, column, 0)
                     : Cat(builder, column, rank == 1 ? 0 : 1);
  }
  if (name == "aten.pad_sequence" &&
      ir::ArgumentOf(node, "padding_side") == "right" &&
      ir::ArgumentOf(node, "batch_first").is_constant() &&
      ir::ArgumentOf(node, "padding_value").is_constant()) {
    return PadSequence(builder, node, column);
  }
  return nullptr;
}

}  // namespace

std::optional<Composite> CutIntoPieces(const Builder& builder,
                                       const ir::Node& node,
                                       std::span<const Composite> operands) {
  std::string name(ir::BaseNameOf(node));
  if (name.starts_with("aten.unsafe_")) name.erase(5, 7);
  if (name != "aten.unbind" && name != "aten.chunk" && name != "aten.split" &&
      name != "aten.split_with_sizes") {
    return std::nullopt;
  }
  Value* whole = operands[0].number.value();
  const std::optional<int> dim = DimOf(node, whole->type().rank());
  if (!dim) return std::nullopt;
  Composite list;
  list.kind = Composite::Kind::kPieces;
  list.pieces = {.whole = whole, .dim = *dim};
  list.item = TensorOfRank(whole->type().dtype(),
                           whole->type().rank() - (name == "aten.unbind"),
                           whole->type().device());
  const Operand size = builder.Size(whole, *dim);
  if (name == "aten.unbind") {
    list.number = size;
  } else if (operands[1].kind != Composite::Kind::kPlain) {
    const Composite sizes = Pack(builder, operands[1], Type::Int());
    list.number = sizes.number;
    list.pieces.ends = EndsOf(builder, sizes.columns[0].rows, size);
  } else {
    const Operand& given = operands[1].number;
    builder.Require(builder.Compute(kGt, given, 0),
                    "the number or size of the pieces is not positive");
    const bool is_count = name == "aten.chunk";
    list.pieces.step =
        is_count ? builder.Compute(kMax, CeilDivide(builder, size, given), 1)
                 : given;
    // An empty tensor gives as many chunks as were asked for, or one split.
    const Operand least =
        is_count ? builder.Compute(kMul, given, builder.Compute(kSub, 1, size))
                 : 1;
    list.number = builder.Compute(
        kMax, CeilDivide(builder, size, list.pieces.step), least);
  }
  return list;
}

Value* JoinItems(const Builder& builder, const ir::Node& node,
                 const Composite& list) {
  if (node.results().size() != 1 || !list.item.is_tensor() ||
      node.name().ends_with("out")) {
    return nullptr;
  }
  builder.Require(builder.Compute(kGt, list.number, 0), "the list is empty");
  Value* joined = JoinColumn(builder, node, list.columns[0]);
  if (joined == nullptr) return nullptr;
  return builder.Op("clone.default", {joined, ir::Format::kContiguous},
                    node.result()->type());
}

}  // namespace wick::fx
