#ifndef WICK_IR_PARSER_H_
#define WICK_IR_PARSER_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "ir/program.h"

namespace wick::ir {

// Reads the text form, and verifies it. A syntax error has a line and a column.
// The weights are left unbound. If the text declares no method, each function
// gets a plain one; a weight that is not declared takes its type from its use.
absl::StatusOr<Program> Parse(std::string_view text);

}  // namespace wick::ir

#endif  // WICK_IR_PARSER_H_
