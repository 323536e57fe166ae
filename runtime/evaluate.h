#ifndef WICK_RUNTIME_EVALUATE_H_
#define WICK_RUNTIME_EVALUATE_H_

#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/program.h"

namespace wick::runtime {

// A result that is known before the program runs.
using Known = std::variant<ir::Weight, ir::Operand, std::vector<ir::Weight>>;

// Runs one operator node, whose operands are all constants and bound weights.
// Returns one entry for each of its results.
absl::StatusOr<std::vector<Known>> EvaluateNode(const ir::Program& program,
                                                const ir::Node& node);

}  // namespace wick::runtime

#endif  // WICK_RUNTIME_EVALUATE_H_
