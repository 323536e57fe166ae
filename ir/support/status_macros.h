#ifndef WICK_IR_SUPPORT_STATUS_MACROS_H_
#define WICK_IR_SUPPORT_STATUS_MACROS_H_

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#define WICK_RETURN_IF_ERROR(expression)                            \
  do {                                                              \
    if (absl::Status wick_status = (expression); !wick_status.ok()) \
      return wick_status;                                           \
  } while (false)

#define WICK_CONCAT_TOKENS(a, b) a##b
#define WICK_CONCAT(a, b) WICK_CONCAT_TOKENS(a, b)

// `target` may be a declaration, so it cannot stand in parentheses.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define WICK_ASSIGN_OR_RETURN_VIA(result, target, expression) \
  auto result = (expression);                                 \
  if (!result.ok()) return std::move(result).status();        \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define WICK_ASSIGN_OR_RETURN(target, expression)                           \
  WICK_ASSIGN_OR_RETURN_VIA(WICK_CONCAT(wick_result_, __COUNTER__), target, \
                            expression)

#endif  // WICK_IR_SUPPORT_STATUS_MACROS_H_
