#ifndef WICK_RUNTIME_INTERPRETER_H_
#define WICK_RUNTIME_INTERPRETER_H_

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/code.h"

namespace wick::runtime {

// For a tree of modules, which may put something else in the place of a weight
// or of a call.
class Surroundings {
 public:
  virtual ~Surroundings() = default;

  virtual absl::StatusOr<c10::IValue> Weight(const ir::Node& param) = 0;
  virtual absl::StatusOr<Stack> Call(const Instruction& call,
                                     Stack operands) = 0;
};

// Runs function number `entry`. What an operator throws comes back as a status
// that names the node's source line; writes made until then stay.
absl::StatusOr<Stack> Interpret(const std::vector<Code>& functions, int entry,
                                Stack arguments, std::span<c10::IValue> state,
                                Surroundings* surroundings = nullptr);

}  // namespace wick::runtime

#endif  // WICK_RUNTIME_INTERPRETER_H_
