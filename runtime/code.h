#ifndef WICK_RUNTIME_CODE_H_
#define WICK_RUNTIME_CODE_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/program.h"
#include "runtime/operation.h"
#include "runtime/source.h"

namespace wick::runtime {

// Fetches its operands, empties the slots that nothing reads again, acts, and
// stores its results.
struct Instruction {
  enum class Kind {
    kApply,
    kMove,        // The operands are the results.
    kJump,        // To `target`.
    kJumpUnless,  // To `target`, unless the operand is true.
    kCall,        // Function number `target`.
    kReadState,   // State number `target`.
    kWriteState,
    kAskForWeight,
    kReturn,
  };
  static constexpr int kUnused = -1;

  Kind kind = Kind::kMove;
  int target = 0;
  std::vector<Source> operands;
  std::vector<int> releases;
  std::vector<int> results;  // Slots, or kUnused.
  Operation operation;
  const ir::Node* node = nullptr;
  bool may_start_plan = false;
};

class Plans;

// One function as flat instructions. Its arguments fill the first slots.
struct Code {
  std::vector<Instruction> instructions;
  int slot_count = 0;
  std::shared_ptr<const Plans> plans;  // Only in a frozen program.
};

// The code of each function, in the program's order. It refers to `program`,
// which must be verified. States are numbered in the program's order too.
// With `asks_for_weights`, it needs Surroundings to run.
absl::StatusOr<std::vector<Code>> Compile(const ir::Program& program,
                                          const DeviceMap& devices,
                                          bool asks_for_weights = false);

// A weight on the device where it is used. Fails if it is not bound.
absl::StatusOr<at::Tensor> PlaceWeight(const ir::Program& program,
                                       const std::string& name,
                                       const DeviceMap& devices);

}  // namespace wick::runtime

#endif  // WICK_RUNTIME_CODE_H_
