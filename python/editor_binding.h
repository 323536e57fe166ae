#ifndef WICK_PYTHON_EDITOR_BINDING_H_
#define WICK_PYTHON_EDITOR_BINDING_H_

#include "pybind11/pybind11.h"

namespace wick::python {

// `_C.Graph`, and what passes in Python need.
void BindEditor(pybind11::module_& module);

}  // namespace wick::python

#endif  // WICK_PYTHON_EDITOR_BINDING_H_
