#ifndef WICK_FRONTEND_FX_ROOM_H_
#define WICK_FRONTEND_FX_ROOM_H_

#include <cstdint>
#include <optional>
#include <set>
#include <vector>

#include "frontend/fx/builder.h"

// PyTorch can lower a loop only if what it carries keeps its sizes. So what
// grows gets all its room beforehand, where that has a bound.
namespace wick::fx {

// A loop takes at most `limit - start` turns. Both are defined outside it.
struct TurnBound {
  ir::Operand start;
  ir::Operand limit;
};
std::optional<TurnBound> BoundOnTurns(const ir::Node& loop);

// The most that `per_turn` adds up to, from the bound's own operands or from
// those that stand for them. Null where a constant limit only means "never".
std::optional<ir::Operand> MostAdded(const Builder& builder,
                                     const TurnBound& bound, int64_t per_turn);

// The values that `operand` may be, seen through the results of branches.
std::vector<const ir::Value*> SourcesOf(const ir::Operand& operand);

// How a loop appends to a list that it carries, and does nothing else to it.
struct Growth {
  int64_t most_per_turn = 0;
  // The list as it is carried, and after each `concat` and `if` on its way.
  std::set<const ir::Value*> stages;
};
std::optional<Growth> GrowthOf(const ir::Node& loop, size_t carried);

}  // namespace wick::fx

#endif  // WICK_FRONTEND_FX_ROOM_H_
