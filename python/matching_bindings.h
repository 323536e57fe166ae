#ifndef WICK_PYTHON_MATCHING_BINDINGS_H_
#define WICK_PYTHON_MATCHING_BINDINGS_H_

#include "pybind11/pybind11.h"

// What `Program.matches` rests on.
namespace wick::python {

void BindCodeLog(pybind11::module_& module);
void BindWatch(pybind11::module_& module);

}  // namespace wick::python

#endif  // WICK_PYTHON_MATCHING_BINDINGS_H_
