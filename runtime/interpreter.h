#ifndef WICK_RUNTIME_INTERPRETER_H_
#define WICK_RUNTIME_INTERPRETER_H_

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/code.h"

namespace wick::runtime {

// Runs function number `entry`. What an operator throws comes back as a status
// that names the node's source line; writes made until then stay.
absl::StatusOr<Stack> Interpret(const std::vector<Code>& functions, int entry,
                                Stack arguments, std::span<c10::IValue> state);

}  // namespace wick::runtime

#endif  // WICK_RUNTIME_INTERPRETER_H_
