#ifndef WICK_FRONTEND_PT2_FAILURES_H_
#define WICK_FRONTEND_PT2_FAILURES_H_

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

// The two ways in which an import fails. Each message follows the file's name.
namespace wick::pt2 {

// PyTorch did not write the file like this.
template <typename... Parts>
absl::Status Damaged(const Parts&... message) {
  return absl::DataLossError(absl::StrCat(message...));
}

// The file is sound, but holds what wick does not take.
template <typename... Parts>
absl::Status Refused(const Parts&... message) {
  return absl::UnimplementedError(absl::StrCat(message...));
}

}  // namespace wick::pt2

#endif  // WICK_FRONTEND_PT2_FAILURES_H_
