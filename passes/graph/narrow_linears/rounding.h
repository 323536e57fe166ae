#ifndef WICK_PASSES_GRAPH_NARROW_LINEARS_ROUNDING_H_
#define WICK_PASSES_GRAPH_NARROW_LINEARS_ROUNDING_H_

#include <optional>

#include "ir/weight.h"

namespace wick {

struct Rounded {
  ir::Weight weight;
  std::optional<ir::Weight> scales;
  double error = 0;  // Relative, by root mean squares.
};

// Both take a matrix in fp32, and give null if they cannot hold its numbers.
std::optional<Rounded> RoundToInt8(const ir::HostTensor& matrix);
std::optional<Rounded> RoundToBfloat16(const ir::HostTensor& matrix);

}  // namespace wick

#endif  // WICK_PASSES_GRAPH_NARROW_LINEARS_ROUNDING_H_
