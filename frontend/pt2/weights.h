#ifndef WICK_FRONTEND_PT2_WEIGHTS_H_
#define WICK_FRONTEND_PT2_WEIGHTS_H_

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "frontend/pt2/archive.h"
#include "frontend/pt2/package.h"
#include "ir/program.h"

namespace wick::pt2 {

// The weight behind each attribute's path. Tied attributes have the same one.
using WeightNames = std::map<std::string, std::string>;

// Adds the weights and keys of `packaged` to `program`, below the module
// `root`.
absl::StatusOr<WeightNames> ImportWeights(const Archive& archive,
                                          const PackagedProgram& packaged,
                                          const std::string& root,
                                          bool check_numbers,
                                          ir::Program& program);

}  // namespace wick::pt2

#endif  // WICK_FRONTEND_PT2_WEIGHTS_H_
