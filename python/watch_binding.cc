#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/crc/crc32c.h"
#include "ir/tensors.h"
#include "python/errors.h"
#include "python/matching_bindings.h"
#include "torch/csrc/autograd/python_variable.h"

namespace wick::python {
namespace {

using Referents = std::vector<PyObject*>;

// Appends the type of `object` and all that it refers to, but for the entries
// whose keys are in the set `ignored`, which may be null.
void AppendReferents(PyObject* object, PyObject* ignored, Referents& found) {
  found.push_back(reinterpret_cast<PyObject*>(Py_TYPE(object)));
  PyObject* entries = PyDict_Check(object) ? object : nullptr;
  if (PyType_Check(object)) {
    entries = reinterpret_cast<PyTypeObject*>(object)->tp_dict;
    found.push_back(reinterpret_cast<PyTypeObject*>(object)->tp_mro);
  }
  PyObject *key = nullptr, *value = nullptr;
  for (Py_ssize_t at = 0; entries && PyDict_Next(entries, &at, &key, &value);) {
    if (ignored != nullptr && PySet_Contains(ignored, key) == 1) continue;
    found.push_back(key);
    found.push_back(value);
  }
  // Only its traversal shows the order of an OrderedDict.
  if (PyDict_CheckExact(object) || PyType_Check(object) || ignored != nullptr ||
      !PyObject_IS_GC(object)) {
    return;
  }
  Py_TYPE(object)->tp_traverse(
      object,
      [](PyObject* referent, void* list) {
        static_cast<Referents*>(list)->push_back(referent);
        return 0;
      },
      &found);
}

// All but the numbers of a dense tensor.
class Layout {
 public:
  explicit Layout(const at::Tensor& tensor)
      : identity_(tensor.getIntrusivePtr()),
        sizes_(tensor.sizes().vec()),
        strides_(tensor.strides().vec()),
        dtype_(tensor.scalar_type()),
        device_(tensor.device()),
        requires_grad_(tensor.requires_grad()) {}

  static bool Suits(const at::Tensor& tensor) {
    return tensor.layout() == c10::kStrided && !tensor.is_nested() &&
           tensor.has_storage();
  }

  bool IsThatOf(const at::Tensor& tensor) const {
    return tensor.unsafeGetTensorImpl() == identity_._unsafe_get_target() &&
           tensor.sizes() == sizes_ && tensor.strides() == strides_ &&
           tensor.scalar_type() == dtype_ && tensor.device() == device_ &&
           tensor.requires_grad() == requires_grad_;
  }

 private:
  // It keeps the address taken, and the numbers free to go.
  c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl> identity_;
  std::vector<int64_t> sizes_;
  std::vector<int64_t> strides_;
  c10::ScalarType dtype_;
  c10::Device device_;
  bool requires_grad_;
};

// Tells quickly that some Python objects still refer to what they did.
//
// It does not keep alive an object that the root or an earlier one refers to.
// That one has just been found to hold the same address, so some object lives
// there; and if that is another, it is compared part by part all the same.
class Watch {
 public:
  // `objects` holds pairs of an object and its ignored keys, or None.
  // `variables` holds pairs of a dict and a key.
  Watch(py::handle root, const py::list& objects, const py::list& variables)
      : root_(root.ptr()) {
    absl::flat_hash_set<PyObject*> reached = {root_}, watched;
    for (py::handle pair : variables) {
      auto [scope, name] = pair.cast<std::pair<py::dict, py::str>>();
      PyObject* value = PyDict_GetItem(scope.ptr(), name.ptr());
      variables_.push_back({std::move(scope), std::move(name), value});
      reached.insert(value);
    }
    for (py::handle pair : objects) {
      const auto [object, ignored] =
          pair.cast<std::pair<py::object, py::object>>();
      if (!reached.contains(object.ptr())) kept_.push_back(object);
      watched.insert(object.ptr());
      const Referents& referents = Add(object.ptr(), ignored).referents;
      reached.insert(referents.begin(), referents.end());
    }
    for (PyObject* object : reached) {
      if (object != nullptr && object != root_ && !watched.contains(object))
        kept_.push_back(py::reinterpret_borrow<py::object>(object));
    }
  }

  // The objects at these indices, or None if anything has changed.
  py::object Pick(py::handle root, const py::list& indices) const {
    if (!Holds(root)) return py::none();
    py::list objects;
    for (py::handle index : indices)
      objects.append(py::handle(entries_.at(index.cast<size_t>()).object));
    return objects;
  }

 private:
  bool Holds(py::handle root) const {
    if (root.ptr() != root_) return false;
    for (const Variable& variable : variables_) {
      if (PyDict_GetItem(variable.scope.ptr(), variable.name.ptr()) !=
          variable.value) {
        return false;
      }
    }
    Referents now;
    for (const Entry& entry : entries_) {
      now.clear();
      AppendReferents(entry.object, entry.ignored.ptr(), now);
      if (now != entry.referents) return false;
      if (entry.layout &&
          !(THPVariable_Check(entry.object) &&
            entry.layout->IsThatOf(THPVariable_Unpack(entry.object)))) {
        return false;
      }
    }
    return true;
  }

  struct Variable {
    py::dict scope;
    py::str name;
    PyObject* value;
  };
  struct Entry {
    PyObject* object = nullptr;
    py::object ignored;
    Referents referents;
    std::optional<Layout> layout;
  };

  const Entry& Add(PyObject* object, const py::object& ignored) {
    Entry& entry = entries_.emplace_back();
    entry.object = object;
    if (!ignored.is_none()) entry.ignored = py::frozenset(ignored);
    AppendReferents(object, entry.ignored.ptr(), entry.referents);
    if (THPVariable_Check(object) && Layout::Suits(THPVariable_Unpack(object)))
      entry.layout.emplace(THPVariable_Unpack(object));
    return entry;
  }

  PyObject* root_;
  std::vector<Variable> variables_;
  std::vector<Entry> entries_;
  std::vector<py::object> kept_;
};

uint32_t ChecksumOf(const at::Tensor& tensor) {
  if (tensor.is_meta()) return 0;
  const ir::HostTensor host =
      Unwrap(Unwrap(ir::ShareWeight(tensor)).data->ToHost());
  return static_cast<uint32_t>(absl::ComputeCrc32c(Unwrap(host.Extent())));
}

}  // namespace

void BindWatch(py::module_& module) {
  py::class_<Watch>(module, "Watch")
      .def(py::init<py::handle, const py::list&, const py::list&>())
      .def("pick", &Watch::Pick);
  module.def("checksum", ChecksumOf);
}

}  // namespace wick::python
