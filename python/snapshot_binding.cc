#include "python/snapshot_binding.h"

#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include "pybind11/stl.h"
#include "torch/csrc/autograd/python_variable.h"

namespace wick::python {
namespace {

namespace py = pybind11;

// Finds which of many Python objects no longer hold the very things that they
// held. Capture asks after each path, for all that a model can reach.
class Holdings {
 public:
  enum class Kind { kDict, kList, kKey, kAttribute, kSet, kUnknown };

  // A dict's keys and values, the items of a list or a set, or what `name`
  // gives in `owner`. One of the kind kUnknown is always reported.
  void Add(Kind kind, py::object owner, py::object name) {
    Entry& entry =
        entries_.emplace_back(kind, std::move(owner), std::move(name));
    Visit(entry, [&](PyObject* item) {
      entry.held.push_back(py::reinterpret_borrow<py::object>(item));
    });
    entry.is_gradient_flag = IsAttribute(entry, "requires_grad") &&
                             THPVariable_CheckExact(entry.owner.ptr());
    stamps_.push_back(StampOf(entry));
  }

  // In the order of their adding.
  std::vector<size_t> Changed() {
    std::vector<size_t> indices;
    for (size_t index = 0; index < entries_.size(); ++index) {
      Stamp& stamp = stamps_[index];
      if (stamp.word != nullptr && Read(stamp.word) == stamp.value) continue;
      if (!IsSame(entries_[index])) {
        indices.push_back(index);
      } else if (stamp.word != nullptr) {
        stamp.value = Read(stamp.word);
      }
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
    bool is_gradient_flag = false;
  };

  // While that word of an object has this value, the object holds what it held.
  struct Stamp {
    const void* word = nullptr;
    uint64_t value = 0;
  };

  static uint64_t Read(const void* word) {
    uint64_t value = 0;
    std::memcpy(&value, word, sizeof value);
    return value;
  }

  static PyObject* DictOf(PyObject* owner) {
    if (!PyType_Check(owner)) return owner;
    auto* type = reinterpret_cast<PyTypeObject*>(owner);
#if PY_VERSION_HEX >= 0x030C0000
    // The interpreter keeps those of built-in types, for as long as it lives.
    return py::reinterpret_steal<py::object>(PyType_GetDict(type)).ptr();
#else
    return type->tp_dict;
#endif
  }

  // Null if no word of the dict changes with each write.
  static const void* VersionOf([[maybe_unused]] PyObject* dict) {
#if PY_VERSION_HEX >= 0x030D0000
    return nullptr;  // A write to an object's attribute may pass its dict by.
#else
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    return &reinterpret_cast<PyDictObject*>(dict)->ma_version_tag;
#pragma GCC diagnostic pop
#endif
  }

  // Whether it is that attribute, and no Python code stands in for it.
  static bool IsAttribute(const Entry& entry, const char* name) {
    if (entry.kind != Kind::kAttribute ||
        PyUnicode_CompareWithASCIIString(entry.name.ptr(), name) != 0) {
      return false;
    }
    PyObject* descriptor =
        _PyType_Lookup(Py_TYPE(entry.owner.ptr()), entry.name.ptr());
    return descriptor != nullptr && Py_IS_TYPE(descriptor, &PyGetSetDescr_Type);
  }

  static Stamp StampOf(const Entry& entry) {
    PyObject* owner = entry.owner.ptr();
    const void* word = nullptr;
    if (entry.kind == Kind::kDict || entry.kind == Kind::kKey) {
      word = VersionOf(DictOf(owner));
    } else if (entry.kind == Kind::kSet && entry.held.empty()) {
      word = &reinterpret_cast<PySetObject*>(owner)->used;
    } else if (IsAttribute(entry, "__class__") &&
               entry.held[0].is(py::type::handle_of(owner))) {
      word = static_cast<const void*>(&owner->ob_type);
    } else if (PyCell_Check(owner) && IsAttribute(entry, "cell_contents")) {
      word = static_cast<const void*>(
          &reinterpret_cast<PyCellObject*>(owner)->ob_ref);
    }
    return {word, word != nullptr ? Read(word) : 0};
  }

  static bool IsSame(const Entry& entry) {
    if (entry.is_gradient_flag) {
      return THPVariable_Unpack(entry.owner.ptr()).requires_grad() ==
             (entry.held[0].ptr() == Py_True);
    }
    bool is_same = entry.kind != Kind::kUnknown;
    size_t count = 0;
    Visit(entry, [&](PyObject* item) {
      is_same &= count < entry.held.size() && entry.held[count].ptr() == item;
      ++count;
    });
    return is_same && count == entry.held.size();
  }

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
    } else if (entry.kind == Kind::kSet) {
      const auto* set = reinterpret_cast<PySetObject*>(owner);
      for (const setentry& slot : std::span(set->table, set->mask + 1)) {
        // A removed item leaves a slot with that hash.
        if (slot.key != nullptr && slot.hash != -1) visit(slot.key);
      }
    } else if (entry.kind == Kind::kKey) {
      visit(PyDict_GetItem(DictOf(owner), entry.name.ptr()));
    } else if (entry.kind == Kind::kAttribute) {
      const auto value = py::reinterpret_steal<py::object>(
          PyObject_GenericGetAttr(owner, entry.name.ptr()));
      if (!value) PyErr_Clear();
      visit(value.ptr());
    }
  }

  std::vector<Entry> entries_;
  std::vector<Stamp> stamps_;  // Apart, so that a search reads little memory.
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
