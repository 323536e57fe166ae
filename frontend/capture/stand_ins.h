#ifndef WICK_FRONTEND_CAPTURE_STAND_INS_H_
#define WICK_FRONTEND_CAPTURE_STAND_INS_H_

#include <vector>

#include "ATen/core/Tensor.h"
#include "ATen/core/ivalue.h"
#include "absl/functional/function_ref.h"
#include "frontend/capture/symbol_values.h"
#include "ir/graph.h"

// On a path that the example does not take, its sizes and values may be ones
// that an operator rejects. Only the results' dtypes and ranks are needed, and
// each run checks those again, so any arguments of the same kinds will do.
namespace wick::capture {

// A value of `type`, which is no optional or tuple, with these sizes where
// known.
c10::IValue StandInFor(const ir::Type& type, const SymbolValues& symbols);

// Is told of each tensor that takes the place of an operand's example.
using OnStandIn =
    absl::FunctionRef<void(const ir::Value& value, const at::Tensor& example,
                           const at::Tensor& stand_in)>;

// Replaces the arguments of the operator `node` in `values` with its results.
// Returns whether the arguments had the sizes that `symbols` gives them. Throws
// the first failure if nothing that it tries is accepted.
bool RunOnStandIns(const ir::Node& node, const SymbolValues& symbols,
                   std::vector<c10::IValue>& values, OnStandIn on_stand_in);

}  // namespace wick::capture

#endif  // WICK_FRONTEND_CAPTURE_STAND_INS_H_
