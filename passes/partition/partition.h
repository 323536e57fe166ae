#ifndef WICK_PASSES_PARTITION_PARTITION_H_
#define WICK_PASSES_PARTITION_PARTITION_H_

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/program.h"

namespace wick {

struct PartitionOptions {
  // Patterns, as in ir/module_patterns.h. Without any, the classes that the
  // model says must not be split.
  std::vector<std::string> targets;
  int targets_per_piece = 1;
  // Empty for the program's first method.
  std::string method;
  // If not, the last piece returns nothing, and ends with its last target.
  bool computes_output = true;
};

struct Piece {
  // Takes `input_names` as keywords, and returns a dict of `output_names`.
  std::string method;
  std::vector<std::string> input_names;
  std::vector<std::string> consumed_names;  // No later piece takes them.
  std::vector<std::string> output_names;
  // Both are paths. The latter has the modules that it calls, and their
  // descendants, in the model's order.
  std::vector<std::string> targets;
  std::vector<std::string> submodules;
  // The names of those that it reads, or writes.
  std::vector<std::string> weights;
  std::vector<std::string> states;
};

struct Partition {
  // Pieces [first, end) as a program with only their weights and states. Fails
  // if another piece uses one of those states too.
  absl::StatusOr<ir::Program> Extract(size_t first, size_t end) const;

  // It has a method for each piece, and is unflattened.
  ir::Program program;
  std::vector<Piece> pieces;
};

// Cuts a method into pieces that, called in order, do what it does. A piece
// begins at a call of a target; what comes before the first is one too.
//
// A branch that holds targets is cut on both sides, and its condition is handed
// on. A loop stays in one piece. Model inputs have their parameters' names, and
// the last piece returns the method's result as "output".
absl::StatusOr<Partition> PartitionProgram(const ir::Program& program,
                                           const PartitionOptions& options);

}  // namespace wick

#endif  // WICK_PASSES_PARTITION_PARTITION_H_
