#ifndef WICK_PASSES_ANALYSIS_CALL_VALUES_H_
#define WICK_PASSES_ANALYSIS_CALL_VALUES_H_

#include <string>
#include <vector>

#include "ir/program.h"

namespace wick::analysis {

// What one module call takes or gives, and when it can be looked at.
struct CallValues {
  struct Named {
    std::string name;  // "input.0", "input.mask", "output", "output.1"
    const ir::Value* value;
  };

  const ir::ModuleCall* call = nullptr;
  bool are_outputs = false;
  // The program does not record the call's arguments and result, as for most of
  // a .pt2 file. These are the tensors that cross its border, in no set order.
  bool are_inferred = false;
  // Inputs are as the call got them just before this node, and outputs as it
  // gave them just after.
  const ir::Node* node = nullptr;
  std::vector<Named> values;
};

// For the calls in `entry` and in the functions that it calls: the inputs that
// each uses, with outer calls first, and then their outputs, with inner calls
// first. What passes have removed is missing, and so is a call that only hands
// its argument on.
std::vector<CallValues> FindCallValues(const ir::Program& program,
                                       const ir::Function& entry);

}  // namespace wick::analysis

#endif  // WICK_PASSES_ANALYSIS_CALL_VALUES_H_
