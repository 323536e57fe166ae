#ifndef WICK_FRONTEND_PT2_METHOD_IMPORTER_H_
#define WICK_FRONTEND_PT2_METHOD_IMPORTER_H_

#include <string>

#include "absl/status/status.h"
#include "frontend/pt2/package.h"
#include "frontend/pt2/weights.h"
#include "ir/program.h"

namespace wick::pt2 {

// Adds `packaged` to `program` as the method `name`, with its modules and
// states at `root` and below. Its weights must be there already.
absl::Status ImportMethod(const PackagedProgram& packaged,
                          const WeightNames& weights, const std::string& name,
                          const std::string& root, ir::Program& program);

}  // namespace wick::pt2

#endif  // WICK_FRONTEND_PT2_METHOD_IMPORTER_H_
