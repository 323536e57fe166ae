#ifndef WICK_PYTHON_GRAPH_BINDINGS_H_
#define WICK_PYTHON_GRAPH_BINDINGS_H_

#include "pybind11/pybind11.h"

namespace wick::python {

void BindGraph(pybind11::module_& module);
void BindLowering(pybind11::module_& module);

}  // namespace wick::python

#endif  // WICK_PYTHON_GRAPH_BINDINGS_H_
