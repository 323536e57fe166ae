#ifndef WICK_FRONTEND_PT2_STACK_TRACE_H_
#define WICK_FRONTEND_PT2_STACK_TRACE_H_

#include <memory>
#include <string_view>

#include "ir/graph.h"

namespace wick::pt2 {

// What the Python stack of a node tells.
struct Provenance {
  // The innermost line outside PyTorch. Null if there is no line at all.
  std::shared_ptr<const ir::SourceLocation> location;
  // Whether it ran in the `forward` of an autograd.Function. The file does not
  // say so, but such a `forward` is one more on the stack than modules explain.
  bool has_custom_backward = false;
};

Provenance ReadStackTrace(std::string_view stack_trace,
                          std::string_view module_stack);

}  // namespace wick::pt2

#endif  // WICK_FRONTEND_PT2_STACK_TRACE_H_
