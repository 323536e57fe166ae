#ifndef WICK_FRONTEND_CAPTURE_UNBINDING_H_
#define WICK_FRONTEND_CAPTURE_UNBINDING_H_

#include <set>
#include <string>

#include "absl/status/status.h"
#include "ir/program.h"

namespace wick::capture {

// Drops the numbers of the weights that were made up for a capture. Fails if
// the program holds only for those numbers, or computes on the meta device.
absl::Status Unbind(ir::Program& program, const std::set<std::string>& names);

}  // namespace wick::capture

#endif  // WICK_FRONTEND_CAPTURE_UNBINDING_H_
