#ifndef WICK_PYTHON_TREES_H_
#define WICK_PYTHON_TREES_H_

#include <optional>
#include <span>
#include <vector>

#include "ATen/core/ivalue.h"
#include "ir/tree.h"
#include "torch/csrc/utils/pybind.h"

// Takes Python objects apart into trees and leaves, and puts them together
// again.
namespace wick::python {

struct FlattenOptions {
  // If not, plain numbers become constants of the tree.
  bool numbers_are_leaves = true;
  // If not null, a dict that gets each class that is met, by its name.
  PyObject* classes = nullptr;
  // Whether to look into objects of plain classes that are no dataclasses.
  bool opens_objects = false;
  // If not null, it gets each list, dict and object once, and their trees get
  // its index as their constant.
  std::vector<py::object>* containers = nullptr;
};

// What it cannot look into becomes an opaque tree. A
// `wick._invocation.Returned` becomes the result of a method.
ir::Tree Flatten(py::handle object, std::vector<c10::IValue>& leaves,
                 const FlattenOptions& options = {});

// A class comes from `classes`, or from a module that is already imported.
// Without it, the result is a plain tuple, list, dict or string. `arguments`
// has the caller's containers that a method's result refers to, by path.
py::object Unflatten(const ir::Tree& tree, std::span<const py::object> leaves,
                     py::handle classes, const py::dict& arguments = {});

// Whether its instances are nothing but their `__dict__`, and can be made and
// dropped without running any code.
bool IsPlainClass(py::handle type);

// For None, numbers, strings, dtypes, devices and memory formats.
std::optional<ir::Operand> ToConstant(py::handle object);
py::object ToPython(const ir::Operand& constant);
// For a tensor, a symbolic number, a constant, or a list of those.
c10::IValue LeafFromPython(py::handle object);
// A symbolic number becomes one of the classes in wick._traced_numbers.
py::object LeafToPython(const c10::IValue& leaf);

}  // namespace wick::python

#endif  // WICK_PYTHON_TREES_H_
