#ifndef WICK_RUNTIME_MODULE_TREE_H_
#define WICK_RUNTIME_MODULE_TREE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ATen/core/ivalue.h"
#include "absl/status/statusor.h"
#include "ir/program.h"
#include "runtime/module.h"

namespace wick {

// The arguments of a module's call, as the model's code passes them.
struct ModuleArguments {
  std::vector<c10::IValue> positional;
  Keywords keywords;
};

// One module in a tree that has the model's hierarchy. It is a handle: copies
// are the same module, and each keeps the whole tree alive. Values nest as for
// Module::Call.
//
// Any number of threads may use a tree; a call sees the hooks and replacements
// that there were when it began. Nothing here throws.
class InterpreterModule {
 public:
  using Replacement =
      std::function<absl::StatusOr<c10::IValue>(const ModuleArguments&)>;
  // Each may change what it is given. An error ends the call.
  using PreHook = std::function<absl::Status(ModuleArguments&)>;
  using Hook =
      std::function<absl::Status(const ModuleArguments&, c10::IValue& result)>;

  // The root of a new tree, for a program that the pipeline "unflatten" has
  // made; passes/unflatten.h does both steps. The tree shares its weights with
  // the program, and has state of its own.
  static absl::StatusOr<InterpreterModule> Create(
      std::shared_ptr<const ir::Program> program,
      const ModuleOptions& options = {});

  // Empty for the root. A module that stands at several paths has the first.
  const std::string& path() const;
  // That of the model's module, such as "torch.nn.modules.linear.Linear".
  std::string type_name() const;
  // In the model's order.
  std::vector<std::pair<std::string, InterpreterModule>> Children() const;
  // A descendant, by its path from here: "layers.3.attention".
  absl::StatusOr<InterpreterModule> Find(std::string_view path) const;

  // Calls it as Python would, with its hooks. A submodule takes what the model
  // passes to it in one of its calls, in any sizes for which that graph holds.
  absl::StatusOr<c10::IValue> Call(const std::vector<c10::IValue>& arguments,
                                   const Keywords& keywords = {},
                                   const CallOptions& options = {}) const;

  // Has each call of this module go to `replacement`, or to its graph again if
  // that is null. Fails, and says why, if the result could then differ from
  // that of the model with the same change.
  absl::Status Replace(Replacement replacement) const;
  // Hooks run in the order in which they were added. These return a number for
  // RemoveHook.
  absl::StatusOr<int64_t> AddPreHook(PreHook hook) const;
  absl::StatusOr<int64_t> AddHook(Hook hook) const;
  void RemoveHook(int64_t number) const;

  // Its own parameters, buffers, constant tensors and state, by name. An
  // optimized program shows only its state.
  Keywords Attributes() const;
  // The value must have the type of the one that it replaces.
  absl::Status SetAttribute(std::string_view name,
                            const c10::IValue& value) const;

  // Its graphs and those of its descendants, in the manner of Python.
  std::string Print() const;

 private:
  struct Tree;

  InterpreterModule(std::shared_ptr<Tree> tree, int index)
      : tree_(std::move(tree)), index_(index) {}

  std::shared_ptr<Tree> tree_;
  int index_;
};

}  // namespace wick

#endif  // WICK_RUNTIME_MODULE_TREE_H_
