#ifndef WICK_FRONTEND_CAPTURE_LINKING_H_
#define WICK_FRONTEND_CAPTURE_LINKING_H_

#include <vector>

#include "absl/status/statusor.h"
#include "ir/program.h"

namespace wick::capture {

// One program with the methods of all `parts`, which are recordings of one
// model that declare the same states.
absl::StatusOr<ir::Program> Link(const std::vector<const ir::Program*>& parts);

}  // namespace wick::capture

#endif  // WICK_FRONTEND_CAPTURE_LINKING_H_
