#ifndef WICK_FRONTEND_PT2_MODULE_TREE_H_
#define WICK_FRONTEND_PT2_MODULE_TREE_H_

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "frontend/pt2/builder.h"
#include "frontend/pt2/package.h"
#include "ir/program.h"

namespace wick::pt2 {

// One entry of a node's module stack.
struct Frame {
  friend bool operator==(const Frame&, const Frame&) = default;

  std::string key;  // Tells one call from the next.
  std::string path;
};

// The modules of one exported program, and what its stacks say of them.
class ModuleTree {
 public:
  ModuleTree(const PackagedProgram& packaged, const ModuleStacks& stacks);

  // The calls below the root, with the modules' real paths. A module that is no
  // part of the model is left out. Null if the stack says nothing.
  const std::vector<Frame>* FramesOf(std::string_view stack) const;

  // Appends the modules, at `root` and below, and puts the program's keys in
  // the order of a `state_dict`.
  void AddTo(ir::Program& program, const std::string& root) const;

 private:
  struct Entry;
  struct Module {
    std::vector<std::string> children;  // Their last steps.
    std::string class_name;
    std::string identity;  // Its address, if the export was strict.
  };

  static std::vector<Entry> Split(std::string_view stack);
  void Add(const std::string& path);
  void NoteSlices(const Entry& entry);
  std::optional<std::string> Resolve(std::string_view path) const;
  bool KeepsKeys(const std::string& slice, const std::string& container,
                 const std::vector<std::string>& chosen) const;
  void AppendPaths(const std::string& path,
                   std::vector<std::string>& paths) const;

  std::map<std::string, Module> modules_;
  // For each sliced container, the steps that were taken from it.
  std::map<std::string, std::set<std::string>> steps_of_slices_;
  std::set<std::string> called_paths_;  // As the file spells them.
  absl::node_hash_map<std::string_view, std::vector<Frame>> frames_;
};

}  // namespace wick::pt2

#endif  // WICK_FRONTEND_PT2_MODULE_TREE_H_
