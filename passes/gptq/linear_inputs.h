#ifndef WICK_PASSES_GPTQ_LINEAR_INPUTS_H_
#define WICK_PASSES_GPTQ_LINEAR_INPUTS_H_

#include <map>
#include <string>
#include <vector>

#include "ir/program.h"

namespace wick {

struct LinearWeights {
  // By the weight's name: the axis of its outputs.
  std::map<std::string, int> output_axes;
  // Those of them that pass through a mask or a quantizer first.
  std::vector<std::string> simulated;
  // The paths of modules with a product whose weight is sliced or computed.
  std::vector<std::string> modules_out_of_reach;
};

// Puts `watcher(input, weight's name, axis of the input's features)` before
// each linear product with a weight. `watcher` names an operator.
LinearWeights WatchLinearInputs(ir::Program& program,
                                const std::string& watcher);

}  // namespace wick

#endif  // WICK_PASSES_GPTQ_LINEAR_INPUTS_H_
