#ifndef WICK_IR_CHECKPOINT_STAGING_H_
#define WICK_IR_CHECKPOINT_STAGING_H_

#include <filesystem>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace wick::ir {

// Puts the files that `write` makes in a folder of its own into `folder`, and
// removes the older ones that `is_outdated` names. On failure, `folder` holds
// what it held. No file is written to in place, so mapped ones stay valid.
absl::Status ReplaceFiles(
    const std::filesystem::path& folder,
    absl::FunctionRef<absl::Status(const std::filesystem::path&)> write,
    absl::FunctionRef<bool(const std::string&)> is_outdated);

}  // namespace wick::ir

#endif  // WICK_IR_CHECKPOINT_STAGING_H_
