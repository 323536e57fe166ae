#ifndef WICK_RUNTIME_BUILTINS_H_
#define WICK_RUNTIME_BUILTINS_H_

#include "ir/graph.h"
#include "runtime/operation.h"

namespace wick::runtime {

// The operation of a primitive, a guard or a raise. It refers to `node`.
Operation PrepareBuiltin(const ir::Node& node);

}  // namespace wick::runtime

#endif  // WICK_RUNTIME_BUILTINS_H_
