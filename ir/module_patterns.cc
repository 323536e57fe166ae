#include "ir/module_patterns.h"

#include <algorithm>
#include <optional>
#include <regex>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "ir/module_calls.h"
#include "ir/support/spelling.h"
#include "ir/support/status_macros.h"

namespace wick::ir {
namespace {

bool MatchesWildcards(std::string_view pattern, std::string_view text) {
  size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == text;
  if (!text.starts_with(pattern.substr(0, star))) return false;
  text.remove_prefix(star);
  pattern.remove_prefix(star + 1);
  while ((star = pattern.find('*')) != std::string_view::npos) {
    const size_t found = text.find(pattern.substr(0, star));
    if (found == std::string_view::npos) return false;
    text.remove_prefix(found + star);
    pattern.remove_prefix(star + 1);
  }
  return text.ends_with(pattern);
}

// A class is often imported from a package above the file that defines it.
bool NamesClass(std::string_view pattern, std::string_view class_name) {
  const std::string_view name = ShortClassName(class_name);
  if (name.empty()) return false;
  if (pattern == class_name || pattern == name) return true;
  const std::string dotted = absl::StrReplaceAll(class_name, {{":", "."}});
  return pattern.ends_with(absl::StrCat(".", name)) &&
         dotted.starts_with(pattern.substr(0, pattern.size() - name.size()));
}

bool NamesClassOf(std::string_view pattern, const ModuleInfo& module) {
  return NamesClass(pattern, module.class_name) ||
         std::ranges::any_of(
             ListIn(module.metadata, kBaseClasses), [&](const Operand& base) {
               const auto* name = base.As<std::string>();
               return name != nullptr && NamesClass(pattern, *name);
             });
}

absl::StatusOr<std::vector<const ModuleInfo*>> Match(
    const Program& program, const std::string& pattern) {
  std::vector<const ModuleInfo*> found;
  try {
    std::optional<std::regex> expression;
    if (pattern.starts_with("re:")) expression.emplace(pattern.substr(3));
    for (const ModuleInfo& module : program.modules) {
      if (expression ? std::regex_match(module.path, *expression)
                     : MatchesWildcards(pattern, module.path) ||
                           NamesClassOf(pattern, module)) {
        found.push_back(&module);
      }
    }
  } catch (const std::regex_error& error) {
    return absl::InvalidArgumentError(absl::StrCat(
        "'", pattern, "' is no regular expression: ", error.what()));
  }
  return found;
}

absl::Status NoSuchModule(const Program& program, const std::string& pattern) {
  std::vector<std::string> names;
  for (const ModuleInfo& module : program.modules) {
    if (!module.path.empty()) names.push_back(module.path);
    names.emplace_back(ShortClassName(module.class_name));
  }
  return absl::InvalidArgumentError(
      absl::StrCat("no module has a class or a path that matches '", pattern,
                   "'", DidYouMean(pattern, names)));
}

}  // namespace

std::string_view ShortClassName(std::string_view class_name) {
  return class_name.substr(class_name.find_last_of(".:") + 1);
}

absl::StatusOr<std::set<std::string>> SelectModules(
    const Program& program, std::span<const std::string> patterns,
    bool may_miss) {
  std::set<std::string> paths;
  for (const std::string& pattern : patterns) {
    WICK_ASSIGN_OR_RETURN(const auto found, Match(program, pattern));
    if (found.empty() && !may_miss) return NoSuchModule(program, pattern);
    for (const ModuleInfo* module : found) {
      paths.insert(module->same_as.value_or(module->path));
    }
  }
  return paths;
}

}  // namespace wick::ir
