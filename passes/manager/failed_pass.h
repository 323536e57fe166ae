#ifndef WICK_PASSES_MANAGER_FAILED_PASS_H_
#define WICK_PASSES_MANAGER_FAILED_PASS_H_

#include <string_view>

namespace wick {

// The payload that marks a status as a pass's failure, and not as a mistake
// that was found before any pass ran.
inline constexpr std::string_view kFailedPass = "wick/failed_pass";

}  // namespace wick

#endif  // WICK_PASSES_MANAGER_FAILED_PASS_H_
