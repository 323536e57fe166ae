#ifndef WICK_FRONTEND_PT2_PACKAGE_H_
#define WICK_FRONTEND_PT2_PACKAGE_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "frontend/pt2/archive.h"
#include "frontend/pt2/schema.h"

namespace wick::pt2 {

// One exported program of an archive. Its payloads name whole members.
struct PackagedProgram {
  std::string name;
  ExportedProgram exported;
  std::vector<Payload> weights;  // The `state_dict`.
  std::vector<Payload> constants;
};

// Finds at least one program. For a zip file of another kind or an older
// layout, the error says what it is and how to convert it.
absl::StatusOr<std::vector<PackagedProgram>> ReadPackage(
    const Archive& archive);

}  // namespace wick::pt2

#endif  // WICK_FRONTEND_PT2_PACKAGE_H_
