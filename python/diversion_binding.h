#ifndef WICK_PYTHON_DIVERSION_BINDING_H_
#define WICK_PYTHON_DIVERSION_BINDING_H_

#include "pybind11/pybind11.h"

namespace wick::python {

// Diverts the calls of objects whose class Python cannot change. From
// `divert_calls(type, handler, exempt)` until `end_diversion()`,
// `object(*args)` calls `handler(object, *args)`, unless `object` is in the set
// `exempt`. `object.__call__` stays as it was.
void BindDiversion(pybind11::module_& module);

}  // namespace wick::python

#endif  // WICK_PYTHON_DIVERSION_BINDING_H_
