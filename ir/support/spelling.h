#ifndef WICK_IR_SUPPORT_SPELLING_H_
#define WICK_IR_SUPPORT_SPELLING_H_

#include <string>
#include <string_view>
#include <vector>

namespace wick {

// Returns "; did you mean 'x'?" for the candidate nearest to `name` by edit
// distance, or nothing if there are no candidates.
std::string DidYouMean(std::string_view name,
                       const std::vector<std::string>& candidates);

}  // namespace wick

#endif  // WICK_IR_SUPPORT_SPELLING_H_
