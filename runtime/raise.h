#ifndef WICK_RUNTIME_RAISE_H_
#define WICK_RUNTIME_RAISE_H_

#include "absl/status/status.h"
#include "ir/graph.h"
#include "runtime/operation.h"

namespace wick::runtime {

// The error of a `raise` node, whose message is made of `parts`; see
// message_parts.h. The payload "wick/raised_class" names the built-in Python
// exception that it is.
absl::Status Raise(const ir::Node& node, const Stack& parts);

}  // namespace wick::runtime

#endif  // WICK_RUNTIME_RAISE_H_
