#ifndef WICK_PASSES_EDITOR_CONFORMANCE_H_
#define WICK_PASSES_EDITOR_CONFORMANCE_H_

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "ir/graph.h"

namespace wick::editing {

using ValueSet = absl::flat_hash_set<const ir::Value*>;

// Returns `replacement` in a form that can stand where the type `expected` was
// relied on. Sizes that cannot be shown to agree get guards before `place`.
// The values in `leaving` are about to go, so a symbol that only they have
// passes to the replacement.
absl::StatusOr<ir::Value*> Conform(const ir::Operand& replacement,
                                   const ir::Type& expected, ir::Node& place,
                                   const ir::Origin& origin,
                                   const ValueSet& leaving);

}  // namespace wick::editing

#endif  // WICK_PASSES_EDITOR_CONFORMANCE_H_
