#ifndef WICK_IR_FILE_H_
#define WICK_IR_FILE_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "ir/program.h"

namespace wick::ir {

// The version that Save writes. Load reads this and every earlier one.
inline constexpr uint32_t kFormatVersion = 1;

// Writes a .wick file. On failure, whatever was at `path` is still there.
absl::Status Save(const Program& program, const std::string& path);

struct LoadOptions {
  // Passes over the weights once to compare their checksums. They take up no
  // memory afterwards. The graph's checksum is always compared.
  bool check_weights = true;
  // Takes operators that touch files, raw memory or other processes, such as
  // `from_file`. Only for a file that is trusted as a script would be.
  bool allow_unsafe_operators = false;
};

// Reads a .wick file and maps its weights. Runs nothing that the file holds.
absl::StatusOr<Program> Load(const std::string& path,
                             const LoadOptions& options = {});

}  // namespace wick::ir

#endif  // WICK_IR_FILE_H_
