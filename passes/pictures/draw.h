#ifndef WICK_PASSES_PICTURES_DRAW_H_
#define WICK_PASSES_PICTURES_DRAW_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "ir/program.h"

namespace wick {

struct DrawOptions {
  // The levels of modules that are unfolded: 1 shows the model's children as
  // single boxes. Without it, as much is unfolded as stays readable.
  std::optional<int> depth;
  // A class, a path or a pattern, as for ir::SelectModules. Only the first call
  // that it names is drawn. Empty for the whole model.
  std::string module;
  std::string method;  // Empty for the program's first.
};

// The bytes of a picture. `format` is "html", "dot", or whatever else Graphviz
// writes, such as "svg", "png" or "pdf". Those start the program that the
// variable WICK_DOT names, or else `dot` on PATH. No weight is read.
//
// Options that do not suit the program give kInvalidArgument.
absl::StatusOr<std::string> RenderPicture(const ir::Program& program,
                                          std::string_view format,
                                          const DrawOptions& options = {});

// Writes a picture in the format of the path's suffix, whole or not at all.
absl::Status Draw(const ir::Program& program, const std::string& path,
                  const DrawOptions& options = {});

}  // namespace wick

#endif  // WICK_PASSES_PICTURES_DRAW_H_
