#ifndef WICK_IR_EFFECTS_H_
#define WICK_IR_EFFECTS_H_

#include <vector>

#include "ir/graph.h"

namespace wick::ir {

// What a node may do beyond computing fresh results from its operands' numbers.
// Every node is taken to read the tensors that it is given.
struct Effects {
  // Whether running the node matters only through its results.
  bool IsRemovable() const {
    return written.empty() && !draws_random && !must_run && !is_opaque;
  }

  std::vector<Value*> written;
  // The results may share memory with these.
  std::vector<Value*> aliased;
  // Whether a result is a view or a copy may depend on strides.
  bool may_copy = false;
  bool draws_random = false;
  // It checks something, or writes state.
  bool must_run = false;
  // It may keep, write and return anything that it can reach.
  bool is_opaque = false;
  // Its results' numbers, or whether it fails, depend on its operands' strides.
  bool sees_strides = false;
};

// The one table of effects. It leaves out those of the nodes inside regions.
Effects EffectsOf(const Node& node);

}  // namespace wick::ir

#endif  // WICK_IR_EFFECTS_H_
