#ifndef WICK_PYTHON_OWN_GENERATORS_H_
#define WICK_PYTHON_OWN_GENERATORS_H_

#include "pybind11/pybind11.h"

namespace wick::python {

// Gives a thread random generators of its own.
//
// After `allow_stand_ins(method)` for a native method of a class, a call of it
// on an object runs on the calling thread's stand-in for that object, if it has
// one. That holds too where the method was bound earlier, as it is in `from
// random import random`.
//
// Inside `with OwnGenerators(pairs)`, the thread has the second of each pair as
// its stand-in for the first. The first pair is of PyTorch's generators.
void BindOwnGenerators(pybind11::module_& module);

}  // namespace wick::python

#endif  // WICK_PYTHON_OWN_GENERATORS_H_
