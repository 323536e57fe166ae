#ifndef WICK_RUNTIME_TREE_LAYOUT_H_
#define WICK_RUNTIME_TREE_LAYOUT_H_

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "ir/module_calls.h"
#include "ir/program.h"

// The parts of an unflattened program, as a tree of modules sees them. Modules,
// sites, attributes and functions are known by their indices.
namespace wick::tree {

// Why something cannot be done, and what to do instead. Empty if it can.
struct Obstacle {
  explicit operator bool() const { return !why.empty(); }

  std::string why;
  std::string fix;
  ir::Origin origin;
};

// One place where a module is called.
struct Site {
  const ir::Node* node = nullptr;
  const ir::ModuleCall* call = nullptr;
  int module = 0;
  int caller = 0;  // Both are functions.
  int callee = 0;

  // What hooks see. Its leaves are the node's first operands and results.
  ir::Tree arguments;
  ir::Tree result;
  // Takes arguments as the module's `forward` would.
  ir::Method method;
  std::vector<int> leaf_of_input;  // For each of the method's inputs.

  // Whether the module, and its caller, may have relied on sizes or numbers.
  bool checks_entry = false;
  bool checks_exit = false;
  ir::CallFacts entry_facts;
  ir::CallFacts exit_facts;

  Obstacle to_replacing;
  Obstacle to_calling;
  // Equal for sites that run the same operators.
  std::string computation;
};

// A tensor or a number that a module holds.
struct Attribute {
  int module = 0;
  std::string name;  // Empty for one that the model cannot name.
  std::optional<ir::WeightKey::Kind> kind;
  // Its value is that of the first state which is not None, or else the weight.
  std::vector<int> states;
  std::optional<std::string> weight;
};

struct ModuleLayout {
  const ir::ModuleInfo* info = nullptr;
  std::vector<std::pair<std::string, int>> children;
  std::vector<int> attributes;
  std::vector<int> sites;
  std::vector<int> functions;
  bool reads_mode = true;  // Whether its `training` may have mattered.
  Obstacle to_hooking;
  Obstacle to_replacing;
};

struct Layout {
  // It refers to `program`, which must be verified.
  static absl::StatusOr<Layout> Of(const ir::Program& program);

  const std::string& PathOf(int module) const {
    return modules[module].info->path;
  }
  std::string PathOf(const Attribute& attribute) const;

  const ir::Program* program = nullptr;
  std::vector<ModuleLayout> modules;                // The root is the first.
  absl::flat_hash_map<std::string, int> module_at;  // By each of its paths.
  std::vector<Site> sites;
  std::vector<Attribute> attributes;
  absl::flat_hash_map<std::string, int> function_named;
  absl::flat_hash_map<const ir::Node*, int> site_of;       // For each call.
  absl::flat_hash_map<const ir::Node*, int> attribute_of;  // For each access.
};

}  // namespace wick::tree

#endif  // WICK_RUNTIME_TREE_LAYOUT_H_
