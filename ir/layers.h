#ifndef WICK_IR_LAYERS_H_
#define WICK_IR_LAYERS_H_

#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "ir/node_names.h"
#include "ir/program.h"

namespace wick::ir {

// One node of the layer-level view: a call of a layer with all that it runs, a
// node outside such calls, or an input. Numbers are indices among the layers.
struct Layer {
  std::string name;  // Unique. For a module, its path.
  std::string op;    // The same for nn.ReLU and for F.relu.
  Category category = Category::kFunction;
  const ModuleCall* call = nullptr;  // Null unless it stands for a module.
  // In order, with those inside regions that it holds whole. A `param` is among
  // them only if it is the layer itself.
  std::vector<const Node*> nodes;
  std::vector<std::string> weights;  // Those that a module reads.
  // A branch or a loop also takes what its regions yield, and gives their
  // arguments.
  std::vector<const Value*> inputs, outputs;
  std::vector<size_t> sources, users;
  std::optional<size_t> parent;  // The branch or loop around it.
  size_t region = 0;             // Which of the parent's.
};

// Whether it is one of torch.nn's own layers, and no container.
bool IsStandardLayer(const ModuleInfo& module);

// The layers of a function, each after those whose results it reads and after
// its parent. Calls of standard layers, of modules whose forward is a Python
// call, and of the modules at the paths `leaves` are single layers. One call
// becomes several where other nodes have to run in its midst.
std::vector<Layer> GroupIntoLayers(const Program& program,
                                   const Function& function,
                                   const std::set<std::string>& leaves = {});

}  // namespace wick::ir

#endif  // WICK_IR_LAYERS_H_
