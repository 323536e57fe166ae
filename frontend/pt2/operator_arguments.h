#ifndef WICK_FRONTEND_PT2_OPERATOR_ARGUMENTS_H_
#define WICK_FRONTEND_PT2_OPERATOR_ARGUMENTS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/operand.h"

namespace wick::pt2 {

struct NamedOperand {
  std::string name;  // May be empty, unless it is a keyword.
  ir::Operand operand;
  bool is_keyword = false;
};

// Puts a call's arguments in the order of the operator's schema, with defaults
// in the gaps, and converts them as PyTorch does for a call from Python. For an
// operator that is not registered, only positional ones can be placed.
absl::StatusOr<std::vector<ir::Operand>> ArrangeArguments(
    const std::string& name, const std::vector<NamedOperand>& arguments);

absl::Status RefuseUnregistered(const std::string& name);

}  // namespace wick::pt2

#endif  // WICK_FRONTEND_PT2_OPERATOR_ARGUMENTS_H_
