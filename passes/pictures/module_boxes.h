#ifndef WICK_PASSES_PICTURES_MODULE_BOXES_H_
#define WICK_PASSES_PICTURES_MODULE_BOXES_H_

#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ir/program.h"
#include "passes/pictures/diagram.h"

namespace wick::pictures {

// Makes the nested boxes of module calls, as the nodes of a region ask for
// them. A call whose nodes do not follow each other gets a box for each
// stretch, since one box could lie on a cycle.
class ModuleBoxes {
 public:
  // The calls that are under way, from the region's own, and their boxes.
  using Stack = std::vector<std::pair<const ir::ModuleCall*, Box*>>;

  ModuleBoxes(const ir::Program& program, Diagram& diagram);

  // Makes `box` stand for the module at `path`.
  void Describe(const std::string& path, Box& box) const;
  // The box that the next node of `call` goes into.
  Box& Enter(const ir::ModuleCall* call, Stack& stack);

 private:
  Diagram& diagram_;
  absl::flat_hash_map<std::string, const ir::ModuleInfo*> modules_;
};

// The innermost call that holds a node and all that is drawn inside it.
const ir::ModuleCall* HomeOf(const ir::Node& node);

// Turns each module inside `box` that is one operation into a single box.
void MergeSingleOperations(Box& box);

}  // namespace wick::pictures

#endif  // WICK_PASSES_PICTURES_MODULE_BOXES_H_
