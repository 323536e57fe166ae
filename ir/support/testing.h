#ifndef WICK_IR_SUPPORT_TESTING_H_
#define WICK_IR_SUPPORT_TESTING_H_

#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/support/status_macros.h"

namespace wick {

inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// Matches a Status or StatusOr whose error message holds `part`.
MATCHER_P(FailsWith, part, "") {
  const absl::Status status = StatusOf(arg);
  *result_listener << "the status is " << status;
  return !status.ok() && status.message().find(part) != std::string::npos;
}

}  // namespace wick

#define ASSERT_OK(expression) \
  ASSERT_EQ(::wick::StatusOf(expression), absl::OkStatus())

// NOLINTBEGIN(bugprone-macro-parentheses): `target` is a declaration.
#define WICK_ASSERT_OK_AND_ASSIGN_VIA(result, target, expression) \
  auto result = (expression);                                     \
  ASSERT_TRUE(result.ok()) << result.status();                    \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define ASSERT_OK_AND_ASSIGN(target, expression)                           \
  WICK_ASSERT_OK_AND_ASSIGN_VIA(WICK_CONCAT(result_, __COUNTER__), target, \
                                expression)

#endif  // WICK_IR_SUPPORT_TESTING_H_
