#ifndef WICK_PASSES_PICTURES_GRAPHVIZ_H_
#define WICK_PASSES_PICTURES_GRAPHVIZ_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace wick::pictures {

// What Graphviz makes of `dot` in that format. It starts the program that
// WICK_DOT names, or else `dot` on PATH, without a shell.
absl::StatusOr<std::string> RunGraphviz(std::string_view dot,
                                        std::string_view format);

}  // namespace wick::pictures

#endif  // WICK_PASSES_PICTURES_GRAPHVIZ_H_
