#ifndef WICK_PASSES_GRAPH_NARROW_LINEARS_NARROW_LINEARS_H_
#define WICK_PASSES_GRAPH_NARROW_LINEARS_NARROW_LINEARS_H_

#include "absl/status/statusor.h"
#include "ir/program.h"
#include "passes/graph/narrow_linears/narrow_linears.pb.h"

namespace wick {

// A key of each narrowed node's metadata: the root mean square of its weight's
// rounding error, as a share of the weight's own.
inline constexpr const char* kWeightError = "wick.weight_error";
// A key of the program's metadata, for the largest of those.
inline constexpr const char* kLargestWeightError = "largest_weight_error";

// Stores the weights of tuned linear layers in fewer bits. This changes the
// results.
//
//   %w: f32[3, 2] = param "w"          %w: i8[3, 2] = param "w.int8"
//   %y = wick.linear(%x, %w)     =>    %s: f32[3] = param "w.scales"
//                                      %y = wick.linear(%x, %w, ..., %s)
//
// A weight that is not finite stays as it is.
absl::StatusOr<bool> NarrowLinears(ir::Program& program,
                                   const NarrowLinearsOptions& options);

}  // namespace wick

#endif  // WICK_PASSES_GRAPH_NARROW_LINEARS_NARROW_LINEARS_H_
