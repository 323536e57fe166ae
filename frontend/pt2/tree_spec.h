#ifndef WICK_FRONTEND_PT2_TREE_SPEC_H_
#define WICK_FRONTEND_PT2_TREE_SPEC_H_

#include <string>

#include "frontend/pt2/json_fields.h"
#include "ir/tree.h"

namespace wick::pt2 {

// Reads one of PyTorch's serialized pytree specs. `named_tuples`, which may be
// null, has the fields of each named tuple. Throws as json_fields.h does.
ir::Tree DecodeTreeSpec(const std::string& text, const Json* named_tuples);

}  // namespace wick::pt2

#endif  // WICK_FRONTEND_PT2_TREE_SPEC_H_
