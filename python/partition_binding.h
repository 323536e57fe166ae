#ifndef WICK_PYTHON_PARTITION_BINDING_H_
#define WICK_PYTHON_PARTITION_BINDING_H_

#include "pybind11/pybind11.h"

namespace wick::python {

void BindPartition(pybind11::module_& module);

}  // namespace wick::python

#endif  // WICK_PYTHON_PARTITION_BINDING_H_
