#ifndef WICK_IR_MODULE_PATTERNS_H_
#define WICK_IR_MODULE_PATTERNS_H_

#include <set>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "ir/program.h"

namespace wick::ir {

// A key of ModuleInfo::metadata: the bases of the module's class, spelled as
// ModuleInfo::class_name is, from the nearest and without nn.Module.
inline constexpr const char* kBaseClasses = "bases";

// "Linear" for "torch.nn.modules.linear:Linear".
std::string_view ShortClassName(std::string_view class_name);

// The paths of the modules that any of `patterns` names. A pattern is
//   a class or a base   Linear, torch.nn.Linear, torch.nn.modules.linear:Linear
//   a path              layers.0.mlp, in which `*` stands for any characters
//   a regular expression after "re:", which must match a whole path
// A module at several paths is given by its first, which its calls have.
//
// A pattern that names no module is an error, unless `may_miss` is set.
absl::StatusOr<std::set<std::string>> SelectModules(
    const Program& program, std::span<const std::string> patterns,
    bool may_miss = false);

}  // namespace wick::ir

#endif  // WICK_IR_MODULE_PATTERNS_H_
