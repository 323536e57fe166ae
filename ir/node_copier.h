#ifndef WICK_IR_NODE_COPIER_H_
#define WICK_IR_NODE_COPIER_H_

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ir/graph.h"

namespace wick::ir {

// Copies nodes and records of module calls from one function to another.
class NodeCopier {
 public:
  // Each value in `operand` must have a counterpart.
  Operand Map(const Operand& operand) const;
  std::vector<Operand> OperandsOf(const Node& node) const;

  // Its caller must have a counterpart, or it gets none. Its leaves are filled
  // in by FinishCalls.
  ModuleCall& CopyCall(const ModuleCall& call, Function& to);
  Node& CopyBefore(const Node& node, Node& place);
  void FinishCalls();
  // All of the body, whose arguments must have counterparts; then FinishCalls.
  void CopyBody(const Function& from, Function& to);

  absl::flat_hash_map<const Value*, Operand> values;
  absl::flat_hash_map<const ModuleCall*, const ModuleCall*> calls;
  std::function<Type(const Type&)> retype = std::identity();

 private:
  void CopyAttributes(const Node& from, Node& to);
  void Pair(const Value& from, Value& to);

  std::vector<ModuleCall*> unfinished_;
};

// A copy of `function` under another name.
std::unique_ptr<Function> Renamed(const Function& function, std::string name);

}  // namespace wick::ir

#endif  // WICK_IR_NODE_COPIER_H_
