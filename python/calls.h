#ifndef WICK_PYTHON_CALLS_H_
#define WICK_PYTHON_CALLS_H_

#include <vector>

#include "ATen/core/ivalue.h"
#include "absl/functional/function_ref.h"
#include "ir/program.h"
#include "torch/csrc/utils/pybind.h"

namespace wick::python {

using FlatCall =
    absl::FunctionRef<std::vector<c10::IValue>(std::vector<c10::IValue>)>;

// Runs `call` on the method's inputs, and returns its outputs as the model
// would. Changes the arguments that the model changes, unless it throws.
py::object CallFromPython(const ir::Method& method, const py::tuple& positional,
                          const py::dict& keywords, py::handle classes,
                          FlatCall call);

}  // namespace wick::python

#endif  // WICK_PYTHON_CALLS_H_
