#ifndef WICK_IR_NODE_NAMES_H_
#define WICK_IR_NODE_NAMES_H_

#include <map>
#include <set>
#include <string>
#include <string_view>

#include "ir/program.h"

// What users call nodes, which have no names in the IR.
namespace wick::ir {

enum class Category {
  kInput,
  kOutput,
  kAttribute,      // It reads a weight, or reads or writes state.
  kLayer,          // A call of a module.
  kLayerFunction,  // An operator that also exists as a layer of torch.nn.
  kFunction,       // Any other operator that computes a tensor's numbers.
  kImplicit,       // A view, a cast, a size, or arithmetic on Python's numbers.
  kLeaf,           // A Python call, or a module that was declared a leaf.
  kControl,        // A branch, a loop, their yields, a guard or a raise.
};

// "layer_function" for kLayerFunction.
std::string_view NameOf(Category category);
Category CategoryOf(const Node& node);

// "relu" for aten.relu.default and aten.relu_.default, "size" for prim.size,
// "param", "if" or "output" for those, and its function for a Python call.
std::string ShortOperatorName(const Node& node);

// "multihead_attention" for "torch.nn.modules.activation:MultiheadAttention".
std::string SnakeCaseOfClass(std::string_view class_name);

// Gives out names that differ. A name that is taken gets "@1", "@2" and so on.
class NodeNamer {
 public:
  // "layers.0.fc/linear" for a node in that module, and a weight's own name for
  // a `param`.
  std::string Name(const Node& node);
  std::string Unique(const std::string& stem);

 private:
  std::set<std::string> taken_;
  std::map<std::string, int> counts_;
};

}  // namespace wick::ir

#endif  // WICK_IR_NODE_NAMES_H_
