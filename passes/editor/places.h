#ifndef WICK_PASSES_EDITOR_PLACES_H_
#define WICK_PASSES_EDITOR_PLACES_H_

#include "absl/functional/function_ref.h"
#include "ir/graph.h"

// Where values can be seen, and where new nodes belong. A place is the point
// just before a node.
namespace wick::editing {

// Null for a region's yield.
ir::Node* NodeAfter(const ir::Node& node);
// The first place that sees `value`.
ir::Node& PlaceAfter(const ir::Value& value);

// Visits the values that `place` sees, the nearest first, until one gives true.
bool FindVisible(const ir::Node& place,
                 absl::FunctionRef<bool(ir::Value*)> is_wanted);
bool IsVisibleAt(const ir::Value& value, const ir::Node& place);

// The innermost module call that holds the nodes on both sides of `place`.
const ir::ModuleCall* CallAround(const ir::Node& place);

// Whether it only reads a size, computes with numbers, or checks them.
bool IsBookkeeping(const ir::Node& node);

}  // namespace wick::editing

#endif  // WICK_PASSES_EDITOR_PLACES_H_
