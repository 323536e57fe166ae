#include "python/own_generators.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <stdexcept>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/own_generator.h"
#include "torch/csrc/utils/pybind.h"

namespace wick::python {
namespace {

namespace py = pybind11;

using StandIns = std::vector<std::pair<py::object, py::object>>;

thread_local const StandIns* stand_ins = nullptr;

PyObject* StandInFor(PyObject* object) {
  if (stand_ins == nullptr) return object;
  for (const auto& [shared, own] : *stand_ins) {
    if (shared.ptr() == object) return own.ptr();
  }
  return object;
}

// Functions to put in the place of native methods that take `Rest` after
// `self`. A method has no room for data, so each needs its own function.
template <typename... Rest>
class Relays {
 public:
  using Function = PyObject* (*)(PyObject*, Rest...);

  static PyCFunction For(PyCFunction original) {
    static constexpr auto kAll = All(std::make_index_sequence<kCount>());
    const auto function = Cast<Function>(original);
    if (std::ranges::count(kAll, function) > 0) return original;
    const auto free = std::ranges::find(originals_, nullptr);
    if (free == originals_.end())
      throw std::length_error("the random generators have too many methods");
    *free = function;
    return Cast<PyCFunction>(kAll[free - originals_.begin()]);
  }

 private:
  static constexpr size_t kCount = 96;

  template <typename To, typename From>
  static To Cast(From function) {
    return reinterpret_cast<To>(reinterpret_cast<void (*)()>(function));
  }

  template <size_t kIndex>
  static PyObject* Relay(PyObject* self, Rest... rest) {
    return originals_[kIndex](StandInFor(self), rest...);
  }

  template <size_t... kIndices>
  static constexpr std::array<Function, kCount> All(
      std::index_sequence<kIndices...>) {
    return {&Relay<kIndices>...};
  }

  static inline std::array<Function, kCount> originals_ = {};
};

PyCFunction RelayFor(const PyMethodDef& method) {
  switch (method.ml_flags & ~METH_COEXIST) {
    case METH_NOARGS:
    case METH_O:
    case METH_VARARGS:
      return Relays<PyObject*>::For(method.ml_meth);
    case METH_VARARGS | METH_KEYWORDS:
      return Relays<PyObject*, PyObject*>::For(method.ml_meth);
    case METH_FASTCALL:
      return Relays<PyObject* const*, Py_ssize_t>::For(method.ml_meth);
    case METH_FASTCALL | METH_KEYWORDS:
      return Relays<PyObject* const*, Py_ssize_t, PyObject*>::For(
          method.ml_meth);
    default:
      return nullptr;
  }
}

// Null for anything but a native method.
PyMethodDef* DefinitionOf(PyObject* method) {
  const PyTypeObject* type = Py_TYPE(method);
  if (type == &PyMethodDescr_Type)
    return reinterpret_cast<PyMethodDescrObject*>(method)->d_method;
  // Cython's functions, which NumPy has, begin as Python's built-in ones do.
  if (std::string_view(type->tp_name).ends_with("cython_function_or_method") &&
      type->tp_vectorcall_offset == offsetof(PyCFunctionObject, vectorcall)) {
    return reinterpret_cast<PyCFunctionObject*>(method)->m_ml;
  }
  return nullptr;
}

// A library may have declared its table of methods constant.
bool MakeWritable(void* address) {
  const auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  char* start =
      static_cast<char*>(address) - reinterpret_cast<uintptr_t>(address) % page;
  return mprotect(start, page, PROT_READ | PROT_WRITE) == 0;
}

bool AllowStandIns(py::handle method) {
  PyMethodDef* definition = DefinitionOf(method.ptr());
  if (definition == nullptr) return false;
  const PyCFunction relay = RelayFor(*definition);
  if (relay == nullptr ||
      !MakeWritable(static_cast<void*>(&definition->ml_meth)))
    return false;
  definition->ml_meth = relay;
  return true;
}

class OwnGenerators {
 public:
  explicit OwnGenerators(StandIns pairs) : pairs_(std::move(pairs)) {}

  void Enter() {
    torchs_.emplace(pairs_.at(0).second.cast<at::Generator>());
    outer_ = std::exchange(stand_ins, &pairs_);
  }

  void Exit() {
    stand_ins = outer_;
    torchs_.reset();
  }

 private:
  StandIns pairs_;
  const StandIns* outer_ = nullptr;
  std::optional<runtime::OwnGenerator> torchs_;
};

}  // namespace

void BindOwnGenerators(py::module_& module) {
  module.def("allow_stand_ins", &AllowStandIns);
  py::class_<OwnGenerators>(module, "OwnGenerators")
      .def(py::init<StandIns>())
      .def("__enter__", &OwnGenerators::Enter)
      .def("__exit__",
           [](OwnGenerators& self, const py::args&) { self.Exit(); });
}

}  // namespace wick::python
