#include "python/snapshot_binding.h"

#include <vector>

#include "pybind11/stl.h"

namespace wick::python {
namespace {

namespace py = pybind11;

// Finds which of many Python objects no longer hold the very things that they
// held. Capture asks after each path, for all that a model can reach.
class Holdings {
 public:
  enum class Kind { kDict, kList, kKey, kAttribute, kUnknown };

  // A dict's keys and values, a list's items, or what `name` gives in `owner`.
  // One of the kind kUnknown is always reported.
  void Add(Kind kind, py::object owner, py::object name) {
    Entry& entry =
        entries_.emplace_back(kind, std::move(owner), std::move(name));
    Visit(entry, [&](PyObject* item) {
      entry.held.push_back(py::reinterpret_borrow<py::object>(item));
    });
  }

  // In the order of their adding.
  std::vector<size_t> Changed() const {
    std::vector<size_t> indices;
    for (size_t index = 0; index < entries_.size(); ++index) {
      const Entry& entry = entries_[index];
      bool is_same = entry.kind != Kind::kUnknown;
      size_t count = 0;
      Visit(entry, [&](PyObject* item) {
        is_same &= count < entry.held.size() && entry.held[count].ptr() == item;
        ++count;
      });
      if (!is_same || count != entry.held.size()) indices.push_back(index);
    }
    return indices;
  }

  int Traverse(visitproc visit, void* arg) const {
    for (const Entry& entry : entries_) {
      Py_VISIT(entry.owner.ptr());
      for (const py::object& item : entry.held) Py_VISIT(item.ptr());
    }
    return 0;
  }

 private:
  struct Entry {
    Kind kind;
    py::object owner;
    py::object name;
    std::vector<py::object> held;
  };

  // No method that a subclass overrides is called.
  template <typename Visitor>
  static void Visit(const Entry& entry, Visitor visit) {
    PyObject* owner = entry.owner.ptr();
    if (entry.kind == Kind::kDict) {
      PyObject *key = nullptr, *value = nullptr;
      for (Py_ssize_t at = 0; PyDict_Next(owner, &at, &key, &value);) {
        visit(key);
        visit(value);
      }
    } else if (entry.kind == Kind::kList) {
      for (Py_ssize_t i = 0; i < PyList_Size(owner); ++i)
        visit(PyList_GetItem(owner, i));
    } else if (entry.kind == Kind::kKey) {
      visit(PyDict_GetItem(owner, entry.name.ptr()));
    } else if (entry.kind == Kind::kAttribute) {
      const auto value = py::reinterpret_steal<py::object>(
          PyObject_GenericGetAttr(owner, entry.name.ptr()));
      if (!value) PyErr_Clear();
      visit(value.ptr());
    }
  }

  std::vector<Entry> entries_;
};

// What it holds may refer back to it, so the garbage collector must see that.
void ShowToCollector(PyHeapTypeObject* heap_type) {
  heap_type->ht_type.tp_flags |= Py_TPFLAGS_HAVE_GC;
  heap_type->ht_type.tp_traverse = [](PyObject* self, visitproc visit,
                                      void* arg) {
    Py_VISIT(Py_TYPE(self));
    const bool is_made = reinterpret_cast<py::detail::instance*>(self)
                             ->get_value_and_holder()
                             .holder_constructed();
    return is_made
               ? py::handle(self).cast<const Holdings&>().Traverse(visit, arg)
               : 0;
  };
}

}  // namespace

void BindSnapshot(py::module_& module) {
  py::class_<Holdings>(module, "Holdings",
                       py::custom_type_setup(ShowToCollector))
      .def(py::init<>())
      .def("add",
           [](Holdings& self, int kind, py::object owner, py::object name) {
             self.Add(static_cast<Holdings::Kind>(kind), std::move(owner),
                      std::move(name));
           })
      .def("changed", &Holdings::Changed);
}

}  // namespace wick::python
