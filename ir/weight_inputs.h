#ifndef WICK_IR_WEIGHT_INPUTS_H_
#define WICK_IR_WEIGHT_INPUTS_H_

#include <string>
#include <string_view>
#include <vector>

#include "ir/program.h"

// Programs that take their weights as inputs.
namespace wick::ir {

// Each method's first parameter: a dict of the weights.
inline constexpr std::string_view kWeightsParameter = "self";

struct WeightInput {
  std::string weight;
  // The names under which a model holds it. The first names the input.
  std::vector<std::string> keys;
};

// Makes an input of each of `inputs` that a node uses, and drops the numbers of
// all of them, unless a state starts from them. Every function must be a
// method's, and none may call another.
void MakeWeightsInputs(Program& program, std::vector<WeightInput> inputs);

// The keys of each input that MakeWeightsInputs has made.
std::vector<std::vector<std::string>> KeysOfWeightInputs(
    const Program& program);
bool TakesWeights(const Program& program);

}  // namespace wick::ir

#endif  // WICK_IR_WEIGHT_INPUTS_H_
