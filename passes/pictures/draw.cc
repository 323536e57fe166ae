#include "passes/pictures/draw.h"

#include <algorithm>
#include <filesystem>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "ir/module_patterns.h"
#include "ir/support/files.h"
#include "ir/support/spelling.h"
#include "ir/support/status_macros.h"
#include "passes/graph/inline_calls/inline_calls.h"
#include "passes/pictures/bundles.h"
#include "passes/pictures/costs.h"
#include "passes/pictures/dot.h"
#include "passes/pictures/focus.h"
#include "passes/pictures/folding.h"
#include "passes/pictures/from_method.h"
#include "passes/pictures/graphviz.h"
#include "passes/pictures/page.h"

namespace wick {
namespace {

absl::StatusOr<const ir::Method*> ChooseMethod(const ir::Program& program,
                                               const std::string& name) {
  std::vector<std::string> names;
  names.reserve(program.methods.size());
  for (const ir::Method& method : program.methods) {
    if (name.empty() || method.name == name) return &method;
    names.push_back(method.name);
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "the program has no method '", name, "'", DidYouMean(name, names)));
}

absl::Status FocusOn(const ir::Program& program, const std::string& pattern,
                     pictures::Diagram& diagram) {
  WICK_ASSIGN_OR_RETURN(const auto paths,
                        ir::SelectModules(program, {&pattern, 1}));
  if (pictures::Focus(diagram, paths)) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "there is nothing to draw of '", pattern,
      "': this method runs no operator in it, or a pass has merged its work "
      "into another module's"));
}

}  // namespace

absl::StatusOr<std::string> RenderPicture(const ir::Program& program,
                                          std::string_view format,
                                          const DrawOptions& options) {
  if (format.empty() || !std::ranges::all_of(format, absl::ascii_isalnum)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "'", format, "' is no format of pictures; use svg, html, dot or png"));
  }
  if (options.depth.value_or(0) < 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("the depth must be 0 or more, not ", *options.depth));
  }
  ir::Program flat = program.Clone();
  WICK_RETURN_IF_ERROR(InlineCalls(flat).status());
  WICK_ASSIGN_OR_RETURN(const ir::Method* method,
                        ChooseMethod(flat, options.method));
  pictures::Diagram diagram = pictures::FromMethod(flat, *method);
  if (!options.module.empty()) {
    WICK_RETURN_IF_ERROR(FocusOn(flat, options.module, diagram));
  }
  pictures::AddBundles(diagram);
  pictures::Unfold(diagram, options.depth);
  pictures::AddCosts(flat, diagram);
  if (format == "html" || format == "htm") return pictures::ToPage(diagram);
  std::string dot = pictures::ToDot(std::move(diagram));
  if (format == "dot" || format == "gv") return dot;
  return pictures::RunGraphviz(dot, format);
}

absl::Status Draw(const ir::Program& program, const std::string& path,
                  const DrawOptions& options) {
  const std::string suffix =
      absl::AsciiStrToLower(std::filesystem::path(path).extension().string());
  if (suffix.size() < 2) {
    return absl::InvalidArgumentError(
        absl::StrCat("'", path,
                     "' needs a suffix that gives the format, such as .svg, "
                     ".html, .dot or .png"));
  }
  WICK_ASSIGN_OR_RETURN(const std::string picture,
                        RenderPicture(program, suffix.substr(1), options));
  return WriteFileAtomically(path, picture);
}

}  // namespace wick
