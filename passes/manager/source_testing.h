#ifndef WICK_PASSES_MANAGER_SOURCE_TESTING_H_
#define WICK_PASSES_MANAGER_SOURCE_TESTING_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

// Tests of source passes: text in, text out. A text may be indented as a whole,
// as in a raw string.
namespace wick {

// Parses `text`, runs a pipeline, which may be a pass's name, and prints the
// result. Fails if that does not parse, or if the passes say wrongly whether
// they changed the source.
absl::StatusOr<std::string> RunOnSource(const std::string& pipeline,
                                        std::string_view text);

// Layout and comments do not count, nor does the import of wick's operators.
void ExpectSourceRewrite(const std::string& pipeline, std::string_view before,
                         std::string_view after);
void ExpectSourceUnchanged(const std::string& pipeline, std::string_view text);

}  // namespace wick

#endif  // WICK_PASSES_MANAGER_SOURCE_TESTING_H_
