#ifndef WICK_FRONTEND_CAPTURE_SHAPE_RULES_H_
#define WICK_FRONTEND_CAPTURE_SHAPE_RULES_H_

#include <vector>

#include "ir/facts.h"
#include "ir/graph.h"

namespace wick::capture {

// Where a tensor stands among what an operator gives.
struct ResultPlace {
  int rank = 0;
  // For a tensor in a list: its index, and the length of the list.
  int piece = 0;
  int pieces = 0;
};

// The sizes of a tensor that the operator `node` gives, for every input on
// which it succeeds. Any of them may be unknown. Rules only spare guards: an
// operator without one is captured all the same.
std::vector<ir::SizeExpr> InferSizes(const ir::Node& node,
                                     const ResultPlace& place,
                                     const ir::Facts& facts);

// Whether `node` cuts a tensor into a number of pieces that depends on the
// inputs.
bool CountVaries(const ir::Node& node, const ir::Facts& facts);
// For such a node: the sizes that all its pieces have.
std::vector<ir::SizeExpr> InferPieceSizes(const ir::Node& node);

// The dimensions of the first operand whose being 1 decides the result's rank.
std::vector<int> DimensionsDecidingRank(const ir::Node& node);

}  // namespace wick::capture

#endif  // WICK_FRONTEND_CAPTURE_SHAPE_RULES_H_
