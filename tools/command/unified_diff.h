#ifndef WICK_TOOLS_COMMAND_UNIFIED_DIFF_H_
#define WICK_TOOLS_COMMAND_UNIFIED_DIFF_H_

#include <string>
#include <string_view>

namespace wick::command {

// The shortest unified diff, with three lines of context. Empty if the texts
// are equal. Each line of both must end in a newline.
std::string UnifiedDiff(std::string_view before, std::string_view after,
                        std::string_view before_name,
                        std::string_view after_name);

}  // namespace wick::command

#endif  // WICK_TOOLS_COMMAND_UNIFIED_DIFF_H_
