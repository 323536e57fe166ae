#ifndef WICK_IR_MODULE_CALLS_H_
#define WICK_IR_MODULE_CALLS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "ir/facts.h"
#include "ir/program.h"

// What is recorded about modules and their calls, so that a tree of modules can
// tell which of them may be replaced or called alone.
namespace wick::ir {

// The keys of ModuleCall::metadata. Unless a value is described, it is true.
namespace call_note {

// The module's own code looked at no size and at no traced number.
inline constexpr const char* kAnySizes = "any_sizes";
// The names of the module's attributes that the call set. Absent if unknown.
inline constexpr const char* kAssigns = "assigns";
inline constexpr const char* kChangesArguments = "changes_arguments";
// On the model's own call: the modules whose `training` was read.
inline constexpr const char* kModesRead = "modes_read";
// It ended with an exception.
inline constexpr const char* kUnfinished = "unfinished";
// The caller had turned gradients off, or autocast on, with this dtype.
inline constexpr const char* kNoGrad = "no_grad";
inline constexpr const char* kAutocast = "autocast";
// A pass has changed the function, and may have relied on any fact in it.
inline constexpr const char* kRewritten = "rewritten";
// A pass has worked across the call's boundary, or its paths end unjoined.
inline constexpr const char* kFused = "fused";

// The rest are set by outline_modules, on the caller's record of a call.
// On a function's own record: its modules have functions of their own.
inline constexpr const char* kOutlined = "outlined";
// What was known before and after the call; see CallFacts.
inline constexpr const char* kEntryFacts = "entry_facts";
inline constexpr const char* kExitFacts = "exit_facts";
// Pairs of a result's leaf and an earlier leaf, which the caller takes for one.
inline constexpr const char* kSameLeaves = "same_leaves";
// The result's leaves that the caller also reaches in some other way.
inline constexpr const char* kForeignLeaves = "foreign_leaves";

}  // namespace call_note

// The keys of ModuleInfo::metadata.
namespace module_note {

// Those of `forward` that can be passed by position or by name, each as [name]
// or [name, default]; and those that can be passed by name only.
inline constexpr const char* kParameters = "parameters";
inline constexpr const char* kKeywords = "keywords";
// "sequence" or "mapping", for a module whose children are its items.
inline constexpr const char* kContainer = "container";
// Why one of its calls has no function of its own.
inline constexpr const char* kInlined = "inlined";

}  // namespace module_note

// What capture or a pass may have taken for granted about a call's leaves.
struct CallFacts {
  static CallFacts Decode(const ModuleCall& call, const char* key);
  // Stores nothing if there are no facts.
  void Encode(ModuleCall& call, const char* key) const;

  std::vector<Facts::Bound> bounds;
  std::vector<std::pair<int64_t, Operand>> numbers;  // By the leaf's index.
};

// The items of a list in the metadata; none if it is absent or no list.
const Operand::List& ListIn(const Metadata& metadata, const char* key);

// Whether the trees say what the call took and gave.
inline bool HasSignature(const ModuleCall& call) {
  return call.arguments.kind != Tree::Kind::kOpaque;
}
void DropSignature(ModuleCall& call);

// Whether `call` is `outer`, or was made inside it. All calls are inside null.
bool IsWithin(const ModuleCall* call, const ModuleCall* outer);
const ModuleCall* CommonCaller(const ModuleCall* a, const ModuleCall* b);
// Whether `path` is that of `outer`, or of one of its descendants.
bool IsUnder(std::string_view path, std::string_view outer);

// The module whose calls a function stands for; empty for the model itself.
std::string_view ModuleOf(const Function& function);

// For a pass that lets `user` rely on how `maker` computes its results. The
// modules between the two can no longer be replaced.
void NoteFusion(const Node& maker, const Node& user);
// For any other change to a program.
void NoteRewrite(Program& program);

// Drops the records that `remove` picks. What refers to one goes to its caller.
void RemoveCalls(Function& function,
                 absl::FunctionRef<bool(const ModuleCall&)> remove);

}  // namespace wick::ir

#endif  // WICK_IR_MODULE_CALLS_H_
