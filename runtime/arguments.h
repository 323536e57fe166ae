#ifndef WICK_RUNTIME_ARGUMENTS_H_
#define WICK_RUNTIME_ARGUMENTS_H_

#include <string>
#include <utility>
#include <vector>

#include "ATen/core/ivalue.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "ir/program.h"
#include "runtime/operation.h"

namespace wick::runtime {

// The arguments of one call. Every tensor and number in them is a leaf.
struct Arguments {
  ir::Tree positional = ir::Tree::Of(ir::Tree::Kind::kTuple);
  ir::Tree keywords = ir::Tree::Of(ir::Tree::Kind::kDict);
  Stack leaves;  // Those of `positional`, then of `keywords`.
  // Whether the caller could say exactly what it meant, as Python can. If not,
  // a list may stand for a tuple, a string for an enum, and dicts are
  // unordered.
  bool exact = true;
  // Each list, dict and object in the trees has a number as its constant, the
  // same one wherever it stands. For a call from C++, they are here.
  Stack containers;
};

// The numbers of the caller's containers that a result refers to, by path.
using ContainerNumbers = absl::flat_hash_map<std::string, int64_t>;

// From tuples, lists and dicts of IValues.
absl::StatusOr<Arguments> FlattenArguments(
    const std::vector<c10::IValue>& positional,
    const std::vector<std::pair<std::string, c10::IValue>>& keywords);

// Matches arguments to parameters as Python does, and checks their nesting and
// their constants. Returns the inputs of the method's function.
absl::StatusOr<Stack> BindArguments(const ir::Method& method,
                                    const Arguments& arguments,
                                    ContainerNumbers* numbers = nullptr);

// Checks each input's kind, dtype, rank and device, and the sizes that its type
// fixes or shares with another.
absl::Status CheckInputs(const ir::Method& method, const ir::Function& function,
                         const DeviceMap& devices, const Stack& inputs);

// Nests a method's outputs in tuples, lists and dicts, and changes the caller's
// `containers` as the model does. Throws if the leaves do not suit the tree.
c10::IValue NestResult(const ir::Tree& tree, const Stack& leaves,
                       const Stack& containers,
                       const ContainerNumbers& numbers);

}  // namespace wick::runtime

#endif  // WICK_RUNTIME_ARGUMENTS_H_
