#ifndef WICK_FRONTEND_PT2_INPUT_CHECKS_H_
#define WICK_FRONTEND_PT2_INPUT_CHECKS_H_

#include <vector>

#include "absl/status/status.h"
#include "frontend/pt2/builder.h"
#include "frontend/pt2/schema.h"
#include "ir/program.h"

namespace wick::pt2 {

// One leaf of the example's arguments.
struct UserInput {
  ir::Operand operand;  // An argument of the function, or a constant.
  const ValueInfo* info = nullptr;  // Null for a constant.
};

// Adds guards for all that export has assumed of the inputs, beyond what their
// types make the runtime check: derived sizes, ranges and `guards_code`.
absl::Status AddInputChecks(Builder& builder, const ExportedProgram& exported,
                            const ir::Method& method,
                            const std::vector<UserInput>& inputs);

}  // namespace wick::pt2

#endif  // WICK_FRONTEND_PT2_INPUT_CHECKS_H_
