#ifndef WICK_PYTHON_BINDINGS_H_
#define WICK_PYTHON_BINDINGS_H_

#include <memory>

#include "ir/program.h"
#include "pybind11/pybind11.h"

namespace wick::python {

void BindProgram(pybind11::module_& module);
void BindSource(pybind11::module_& module);
void BindTree(pybind11::module_& module);
void BindControlFlow(pybind11::module_& module);
void BindState(pybind11::module_& module);
void BindModuleTree(pybind11::module_& module);
void BindRecorder(pybind11::module_& module);

// A `_C.Program`.
pybind11::object WrapProgram(ir::Program program);
std::shared_ptr<const ir::Program> ProgramOf(pybind11::handle native);

}  // namespace wick::python

#endif  // WICK_PYTHON_BINDINGS_H_
