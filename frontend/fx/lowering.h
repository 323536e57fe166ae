#ifndef WICK_FRONTEND_FX_LOWERING_H_
#define WICK_FRONTEND_FX_LOWERING_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/program.h"

namespace wick::fx {

// The length of each list among a method's leaves, depth first. An optional
// counts as a list of one item or none.
using Lengths = std::vector<int64_t>;

// Where lengths are given, each item is an input or a result of its own.
// Elsewhere a value travels as its parts, which composites.h describes.
struct Interface {
  std::optional<Lengths> inputs;
  std::optional<Lengths> results;
};

// What the regions of an `if` or a `loop` take from around them.
struct Closure {
  std::vector<ir::Value*> values;
  std::vector<int> written;  // Indices into `values`.
};

// A method in the terms of PyTorch's graphs:
//
// - Its values are tensors and numbers. A list is only ever unpacked or
// counted.
// - Regions take tensors and ints, and yield tensors. Wherever a copy cannot be
//   told from the original, they neither write to nor yield what they are
//   given.
// - A loop's body uses nothing that its head computes.
// - A `read` gives a buffer, which operators write to. There is no `write`,
//   `guard` or `raise`, and the only mode is autocast.
struct Lowered {
  ir::Program source;  // The nodes' origins point into it.
  std::unique_ptr<ir::Function> function;
  std::map<const ir::Node*, Closure> closures;
  // A state that is no tensor has several, as "name#0" and "name#1".
  std::vector<std::string> buffers;
  // Gives each buffer's first value. Two that are one tensor stay so.
  std::unique_ptr<ir::Function> start;
};

// The method must make no `call`. What has no such form fails with the code
// kUnimplemented, and the line of the model.
absl::StatusOr<Lowered> Lower(const ir::Program& program,
                              std::string_view method,
                              const Interface& interface);

}  // namespace wick::fx

#endif  // WICK_FRONTEND_FX_LOWERING_H_
