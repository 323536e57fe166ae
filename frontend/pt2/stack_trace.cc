#include "frontend/pt2/stack_trace.h"

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace wick::pt2 {
namespace {

using ir::SourceLocation;

constexpr std::string_view kFoldersOfPyTorch[] = {"/torch/_",
                                                  "/torch/ao/",
                                                  "/torch/autograd/",
                                                  "/torch/distributed/",
                                                  "/torch/export/",
                                                  "/torch/fx/",
                                                  "/torch/nn/",
                                                  "/torch/utils/",
                                                  "/torch/functional.py"};

// From `File "net.py", line 3, in forward`.
std::optional<SourceLocation> ParseHeading(std::string_view line) {
  constexpr std::string_view kAfterFile = "\", line ";
  const bool has_file = absl::ConsumePrefix(&line, "File \"");
  const size_t end = line.rfind(kAfterFile);
  if (!has_file || end == line.npos) return std::nullopt;
  const std::pair<std::string_view, std::string_view> rest =
      absl::StrSplit(line.substr(end + kAfterFile.size()), ", in ");
  SourceLocation frame{.file = std::string(line.substr(0, end)),
                       .function = std::string(rest.second)};
  if (!absl::SimpleAtoi(rest.first, &frame.line) || frame.line < 0) {
    return std::nullopt;
  }
  return frame;
}

// The outermost first.
std::vector<SourceLocation> ParseFrames(std::string_view trace) {
  std::vector<SourceLocation> frames;
  for (std::string_view line : absl::StrSplit(trace, '\n')) {
    line = absl::StripAsciiWhitespace(line);
    if (std::optional<SourceLocation> frame = ParseHeading(line)) {
      frames.push_back(*std::move(frame));
    } else if (!frames.empty() && frames.back().text.empty()) {
      frames.back().text = line;
    }
  }
  return frames;
}

bool IsUsers(const SourceLocation& frame) {
  const std::string file = absl::StrReplaceAll("/" + frame.file, {{"\\", "/"}});
  return !absl::StrContains(file, "<eval_with_key>") &&
         std::ranges::none_of(kFoldersOfPyTorch, [&](std::string_view folder) {
           return absl::StrContains(file, folder);
         });
}

bool HasCustomBackward(const std::vector<SourceLocation>& frames,
                       std::string_view module_stack) {
  int unexplained = 0;
  for (std::string_view entry : absl::StrSplit(module_stack, ';')) {
    unexplained -= !entry.substr(entry.rfind(',') + 1).starts_with("torch.");
  }
  std::string_view caller;
  for (const SourceLocation& frame : frames) {
    if (!IsUsers(frame)) continue;
    if (frame.function == "forward" && !absl::StrContains(caller, "forward(")) {
      if (absl::StrContains(caller, ".apply(")) return true;
      ++unexplained;
    }
    caller = frame.text;
    // A `forward` on one line does not call another by that.
    absl::ConsumePrefix(&caller, "def forward(");
  }
  // A module that is no part of the model is not on the module stack either.
  return unexplained > 0 && module_stack.starts_with("L__") &&
         !absl::StrContains(caller, "self.");
}

}  // namespace

Provenance ReadStackTrace(std::string_view stack_trace,
                          std::string_view module_stack) {
  const std::vector<SourceLocation> frames = ParseFrames(stack_trace);
  // Such a node is one that export has added itself.
  if (frames.empty() ||
      absl::StrContains(frames.back().file, "torch/fx/passes/"))
    return {};
  const auto own = std::find_if(frames.rbegin(), frames.rend(), IsUsers);
  return {std::make_shared<SourceLocation>(own == frames.rend() ? frames.back()
                                                                : *own),
          HasCustomBackward(frames, module_stack)};
}

}  // namespace wick::pt2
