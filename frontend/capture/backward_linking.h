#ifndef WICK_FRONTEND_CAPTURE_BACKWARD_LINKING_H_
#define WICK_FRONTEND_CAPTURE_BACKWARD_LINKING_H_

#include <map>
#include <set>
#include <string>

#include "ir/program.h"

// A backward is captured after the model, as a program of its own. Until then,
// the model's `wick.custom_backward` nodes hold a key in the place of its text.
namespace wick::capture {

struct Backward {
  // It takes the gradients, the saved tensors and the numbers, and returns a
  // flat tuple. Null if it could not be captured.
  const ir::Program* program = nullptr;
  // For each of its weights that the model's program has too, the name there.
  std::map<std::string, std::string> shared_weights;
  std::string why_missing;
};

std::set<std::string> KeysOfBackwards(const ir::Program& program);

// Puts `backward` into each node that has `key`.
void LinkBackward(ir::Program& program, const std::string& key,
                  const Backward& backward);

// Notes on each use of `weight` why a file would give it the wrong gradient.
void MarkLostInFiles(ir::Program& program, const std::string& weight,
                     const std::string& why);

// Whether some backward pass through it would be refused.
bool RefusesGradients(const ir::Program& program);

}  // namespace wick::capture

#endif  // WICK_FRONTEND_CAPTURE_BACKWARD_LINKING_H_
