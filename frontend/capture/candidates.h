#ifndef WICK_FRONTEND_CAPTURE_CANDIDATES_H_
#define WICK_FRONTEND_CAPTURE_CANDIDATES_H_

#include <vector>

#include "ir/facts.h"
#include "ir/graph.h"

namespace wick::capture {

// Every constant that `number` can be, in a fixed order, if there are only a
// few: as for the result of a branch on constants, or for `n % 2`. Otherwise
// none.
std::vector<ir::Operand> CandidatesFor(const ir::Operand& number,
                                       const ir::Facts& facts);

}  // namespace wick::capture

#endif  // WICK_FRONTEND_CAPTURE_CANDIDATES_H_
