#include "passes/manager/source_testing.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "frontend/parser/parser.h"
#include "frontend/parser/printer.h"
#include "ir/support/testing.h"
#include "passes/manager/manager.h"

namespace wick {
namespace {

// Takes the first line's indentation off every line.
absl::StatusOr<syntax::Tree> ParseIndented(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of('\n'), text.size()));
  const size_t margin = text.find_first_not_of(' ');
  std::string flush;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    absl::StrAppend(&flush, line.substr(std::min(margin, line.size())), "\n");
  }
  return parser::Parse(flush, "test.py");
}

std::string WithoutImport(std::string_view text) {
  return absl::StrReplaceAll(text, {{"import wick.operators as _wick\n", ""}});
}

}  // namespace

absl::StatusOr<std::string> RunOnSource(const std::string& pipeline,
                                        std::string_view text) {
  WICK_ASSIGN_OR_RETURN(syntax::Tree tree, ParseIndented(text));
  WICK_ASSIGN_OR_RETURN(const Pipeline steps, Pipeline::Resolve(pipeline));
  const std::string before = parser::Print(*tree.root);
  std::vector<PassReport> reports;
  WICK_RETURN_IF_ERROR(RunPipeline(tree, steps, parser::Print, {"", &reports}));
  std::string after = parser::Print(*tree.root);
  if (std::ranges::any_of(reports, &PassReport::changed) == (before == after)) {
    return absl::InternalError(
        "a pass said wrongly whether it changed the source");
  }
  WICK_RETURN_IF_ERROR(parser::Parse(after, "rewritten.py").status());
  return after;
}

void ExpectSourceRewrite(const std::string& pipeline, std::string_view before,
                         std::string_view after) {
  ASSERT_OK_AND_ASSIGN(const std::string actual, RunOnSource(pipeline, before));
  ASSERT_OK_AND_ASSIGN(const syntax::Tree expected, ParseIndented(after));
  EXPECT_EQ(WithoutImport(actual),
            WithoutImport(parser::Print(*expected.root)));
}

void ExpectSourceUnchanged(const std::string& pipeline, std::string_view text) {
  ExpectSourceRewrite(pipeline, text, text);
}

}  // namespace wick
