#include <algorithm>
#include <optional>
#include <vector>

#include "frontend/fx/closures.h"
#include "frontend/fx/room.h"
#include "frontend/fx/sharing.h"
#include "frontend/fx/stages.h"
#include "ir/effects.h"

namespace wick::fx {
namespace {

using ir::Node;
using ir::Operand;
using ir::Value;

struct GrowingTensor {
  Node* loop;
  size_t index;
  int dim;
  int64_t most_per_turn;
};

// The most that a turn adds to a dimension. Null if the types do not tell, or
// if another may change.
std::optional<int64_t> MostPerTurn(const Node& loop, size_t index, int dim) {
  const Value* carried = loop.region(0).arguments()[index];
  int64_t most = 0;
  for (const Value* next : SourcesOf(loop.region(1).yield().operand(index))) {
    const std::optional<int64_t> step =
        (next->type().sizes()[dim] - carried->type().sizes()[dim]).constant();
    if (!step) return std::nullopt;
    for (int d = 0; d < carried->type().rank(); ++d) {
      if (d != dim &&
          !next->type().sizes()[d].SameAs(carried->type().sizes()[d]))
        return std::nullopt;
    }
    most = std::max(most, *step);
  }
  return most;
}

// Its `users` get the first `size` entries of `padded`.
void Cut(const Builder& builder, const std::vector<Node*>& users, Value* padded,
         int dim, Value* size, const ir::Type& type) {
  if (users.empty()) return;
  Value* part = builder.Op("narrow.default", {padded, dim, 0, size}, type);
  ReplaceIn(users, padded, builder.Copy(part, ir::Format::kContiguous));
}

void Pad(const GrowingTensor& tensor) {
  const auto& [loop, index, dim, most_per_turn] = tensor;
  const Builder builder(*loop);
  const auto added = MostAdded(builder, *BoundOnTurns(*loop), most_per_turn);
  if (!added) return;
  Value* start = loop->operand(index).value();
  const Operand first = builder.Size(start, dim);
  Operand::List padding(2 * static_cast<size_t>(start->type().rank() - dim), 0);
  padding.back() = *added;
  loop->set_operand(
      index, builder.Reshaped("constant_pad_nd.default", {start, padding}));
  AddOperand(*loop, first);

  Node& yield = loop->region(1).yield();
  const Builder last = builder.AtEndOf(loop->region(1));
  Value* next = yield.operand(index).value();
  const Operand next_size = last.Size(next, dim);
  AddOperand(yield, next_size);

  auto loosen = [](Value* padded) {
    const ir::Type type = padded->type();
    padded->set_type(TensorOfRank(type.dtype(), type.rank(), type.device()));
    return type;
  };
  Value* carried = loop->region(0).arguments()[index];
  Value* size = loop->region(0).AddArgument(ir::Type::Int());
  const ir::Type type = loosen(carried);
  for (const auto& region : loop->regions()) {
    Cut(builder.AtStartOf(*region), UsersIn(*region, *carried), carried, dim,
        size, type);
  }
  // Unlike padding, this gives the very sizes that the turn began with.
  Value* positions =
      last.Op("arange.default", {next_size, {}, {}, ir::Device{type.device()}},
              TensorOfRank(ir::DType::kI64, 1, type.device()));
  next = yield.operand(index).value();
  yield.set_operand(
      index, last.Same("index_copy.default", {carried, dim, positions, next}));
  Value* result = loop->result(index);
  Cut(Builder::After(*loop), result->users(), result, dim,
      loop->AddResult(ir::Type::Int()), loosen(result));
}

}  // namespace

void PadGrowingTensors(ir::Function& function) {
  const std::vector<Node*> nodes = ir::CollectPostOrder(function.body());
  // Padding changes strides. A view then fails at worst, and all else may
  // differ.
  const bool sees_strides = std::ranges::any_of(nodes, [](const Node* node) {
    const ir::Effects effects = DeclaredEffectsOf(*node);
    return effects.sees_strides && !effects.draws_random &&
           node->name().find("view") == std::string::npos;
  });
  if (sees_strides) return;
  const Sharing sharing(function);
  std::vector<GrowingTensor> growing;
  for (Node* loop : nodes) {
    if (loop->kind() != ir::NodeKind::kLoop || !BoundOnTurns(*loop)) continue;
    for (size_t i = 0; i < loop->operands().size(); ++i) {
      for (int dim = 0; dim < loop->result(i)->type().rank(); ++dim) {
        const int64_t step = MostPerTurn(*loop, i, dim).value_or(0);
        if (step == 0 || !sharing.CanCopyOperand(*loop, i) ||
            !sharing.CanCopyOperand(loop->region(1).yield(), i) ||
            sharing.IsWrittenInside(loop->region(0).arguments()[i], *loop)) {
          continue;
        }
        growing.push_back({loop, i, dim, step});
        break;
      }
    }
  }
  std::ranges::for_each(growing, Pad);
}

}  // namespace wick::fx
