#ifndef WICK_FRONTEND_FX_COMPOSITES_H_
#define WICK_FRONTEND_FX_COMPOSITES_H_

#include <span>
#include <vector>

#include "frontend/fx/builder.h"

// Lists, tuples and optionals in terms of tensors and numbers.
//
// Where such a value enters or leaves a graph, it travels as its *parts*:
//
//   tensor, number   itself
//   none             nothing
//   tuple<A, B>      those of A, then those of B
//   optional<T>      whether it holds one; those of T, blank if it does not
//   list<T>          its length; for each part of T, a column
namespace wick::fx {

// One part of every item of a list.
struct Column {
  // A row for each item, padded at the end of each dimension.
  ir::Value* rows = nullptr;
  // A row of sizes for each item, or null if none is padded. As a part, it
  // follows `rows` unless the items have rank 0.
  ir::Value* sizes = nullptr;
};

// A list of views of one tensor, each of which is taken when it is asked for.
struct Pieces {
  ir::Value* whole = nullptr;
  int dim = 0;
  ir::Operand step;  // The size of each, unless `ends` is set; None for rows.
  ir::Value* ends = nullptr;
};

struct Composite {
  enum class Kind {
    kPlain,     // `number` is the tensor or constant itself.
    kItems,     // A list or a tuple of `items`.
    kOptional,  // `number` says whether it holds the one of `items`.
    kPieces,    // `number` is the length, for this and the next.
    kPacked,
  };

  static Composite Plain(ir::Operand operand);
  static Composite Items(std::vector<Composite> items);
  static Composite Packed(ir::Operand length, std::vector<Column> columns,
                          ir::Type item);

  Kind kind = Kind::kPlain;
  ir::Operand number;
  std::vector<Composite> items;
  Pieces pieces;
  std::vector<Column> columns;
  ir::Type item;          // For pieces and packed lists.
  bool has_room = false;  // The columns have spare rows after the last item.
};

// Whether every tensor in it has a known dtype and rank.
bool HasParts(const ir::Type& type);
std::vector<ir::Type> PartTypes(const ir::Type& type);
std::vector<ir::Operand> PartsOf(const Builder& builder, const Composite& value,
                                 const ir::Type& type);
// Takes its own from the front of `parts`.
Composite FromParts(std::span<const ir::Operand>& parts, const ir::Type& type);
// A value of that type that is never read.
Composite Blank(const Builder& builder, const ir::Type& type);

// These take any kind of list, with items of the type `item`.
ir::Operand LengthOf(const Composite& list);
Composite Pack(const Builder& builder, const Composite& list,
               const ir::Type& item);
Composite ItemAt(const Builder& builder, const Composite& list,
                 const ir::Operand& index, const ir::Type& item);
Composite Concatenate(const Builder& builder, const Composite& first,
                      const Composite& second, const ir::Type& item);
Composite SliceOf(const Builder& builder, const Composite& list,
                  std::span<const ir::Operand> bounds, const ir::Type& item);

// The sizes of a column's items, also where none is padded.
ir::Value* SizesOf(const Builder& builder, const Column& column);

}  // namespace wick::fx

#endif  // WICK_FRONTEND_FX_COMPOSITES_H_
