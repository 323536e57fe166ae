#include "python/trees.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "ir/lists.h"
#include "ir/tensors.h"
#include "torch/csrc/Device.h"
#include "torch/csrc/Dtype.h"
#include "torch/csrc/MemoryFormat.h"
#include "torch/csrc/autograd/python_variable.h"
#include "torch/csrc/utils/python_symnode.h"

namespace wick::python {
namespace {

using ir::Operand;
using ir::Tree;
using Kind = Tree::Kind;

// Deeper than any real argument; it ends the walk through a list that holds
// itself.
constexpr int kMaxDepth = 32;

bool IsInstance(py::handle object, const char* module, const char* name) {
  return py::isinstance(object, py::module_::import(module).attr(name));
}

bool IsDataclass(py::handle type) {
  return py::hasattr(type, "__dataclass_fields__");
}

// A subclass with `__torch_function__` can change what any operator does.
bool IsOrdinaryTensor(py::handle object) {
  return THPVariable_CheckExact(object.ptr()) ||
         (THPVariable_Check(object.ptr()) &&
          object.attr("__torch_function__")
              .is(py::module_::import("torch._C")
                      .attr("_disabled_torch_function_impl")));
}

// Whether a subclass of a container holds more than its items, which a tree
// would lose.
bool HasHiddenAttributes(py::handle object) {
  PyObject* raw = object.ptr();
  if (PyTuple_CheckExact(raw) || PyList_CheckExact(raw) ||
      PyDict_CheckExact(raw) ||
      !(PyTuple_Check(raw) || PyList_Check(raw) || PyDict_Check(raw))) {
    return false;
  }
  for (auto [name, value] :
       py::dict(py::getattr(object, "__dict__", py::dict()))) {
    if (!value.is_none() && !(PyDict_Check(raw) && object.contains(name)))
      return true;
  }
  return false;
}

class Flattener {
 public:
  Flattener(std::vector<c10::IValue>& leaves, const FlattenOptions& options)
      : leaves_(leaves), options_(options) {}

  Tree Flatten(py::handle object, int depth) {
    if (IsOrdinaryTensor(object)) return Leaf(THPVariable_Unpack(object.ptr()));
    if (std::optional<Operand> constant = ToConstant(object)) {
      const bool is_number = constant->AsReal() || constant->As<bool>();
      return is_number && options_.numbers_are_leaves
                 ? Leaf(ir::ToIValue(*constant))
                 : Tree::Constant(*constant);
    }
    const size_t leaves_before = leaves_.size();
    std::optional<Tree> tree;
    if (depth < kMaxDepth) tree = Open(object, depth + 1);
    if (!tree) {
      leaves_.resize(leaves_before);
      tree = Tree::Of(Kind::kOpaque);
    }
    const py::handle type = py::type::handle_of(object);
    if (tree->kind != Kind::kLeaf && !PyTuple_CheckExact(object.ptr()) &&
        !PyList_CheckExact(object.ptr()) && !PyDict_CheckExact(object.ptr())) {
      tree->class_name =
          absl::StrCat(py::str(type.attr("__module__")).cast<std::string>(),
                       ":", type.attr("__qualname__").cast<std::string>());
      if (options_.classes)
        py::handle(options_.classes)[py::str(tree->class_name)] = type;
    }
    return *std::move(tree);
  }

 private:
  Tree Leaf(c10::IValue leaf) {
    leaves_.push_back(std::move(leaf));
    return {};
  }

  std::optional<Tree> Sequence(Kind kind, py::handle object, int depth) {
    Tree tree = Tree::Of(kind);
    for (py::handle item : object)
      tree.children.push_back(Flatten(item, depth));
    if (PyTuple_CheckExact(object.ptr()) || kind == Kind::kList) return tree;
    const py::object fields =
        py::getattr(object, "__match_args__", py::tuple());
    if (py::len(fields) != tree.children.size()) return tree;
    for (py::handle field : fields)
      tree.keys.emplace_back(field.cast<std::string>());
    return tree;
  }

  std::optional<Tree> Mapping(Kind kind, py::handle object, int depth) {
    Tree tree = Tree::Of(kind);
    for (py::handle item : object.attr("items")()) {
      std::optional<Operand> key = ToConstant(item[py::int_(0)]);
      if (!key) return std::nullopt;
      tree.keys.push_back(*std::move(key));
      tree.children.push_back(Flatten(item[py::int_(1)], depth));
    }
    return tree;
  }

  std::optional<Tree> Dataclass(py::handle object, int depth) {
    py::dict fields;
    for (py::handle field :
         py::module_::import("dataclasses").attr("fields")(object)) {
      const py::str name = field.attr("name");
      if (py::hasattr(object, name)) fields[name] = object.attr(name);
    }
    fields.attr("update")(py::getattr(object, "__dict__", py::dict()));
    return Mapping(Kind::kObject, fields, depth);
  }

  // A leaf for a list or a tuple whose length is known only at run time.
  std::optional<Tree> TracedSequence(py::handle object) {
    const py::object column = object.attr("_wick_column")();
    if (column.is_none()) return std::nullopt;
    Tree tree = Leaf(LeafFromPython(column));
    if (PyTuple_Check(object.ptr())) tree.class_name = "builtins:tuple";
    return tree;
  }

  std::optional<Tree> Open(py::handle object, int depth) {
    if ((PyTuple_Check(object.ptr()) || PyList_Check(object.ptr())) &&
        py::hasattr(py::type::handle_of(object), "_wick_column")) {
      return TracedSequence(object);
    }
    if (HasHiddenAttributes(object)) return std::nullopt;
    if (PyTuple_Check(object.ptr()))
      return Sequence(Kind::kTuple, object, depth);
    if (PyList_Check(object.ptr())) return Sequence(Kind::kList, object, depth);
    if (PyDict_Check(object.ptr())) return Mapping(Kind::kDict, object, depth);
    if (torch::is_symint(object)) return Leaf(object.cast<c10::SymInt>());
    if (torch::is_symfloat(object)) return Leaf(object.cast<c10::SymFloat>());
    if (torch::is_symbool(object)) return Leaf(object.cast<c10::SymBool>());
    if (IsInstance(object, "enum", "Enum") &&
        py::isinstance<py::str>(object.attr("name"))) {
      Tree tree = Tree::Of(Kind::kEnum);
      tree.constant = object.attr("name").cast<std::string>();
      return tree;
    }
    if (IsInstance(object, "collections", "UserDict"))
      return Mapping(Kind::kDict, object, depth);
    if (IsDataclass(py::type::handle_of(object)))
      return Dataclass(object, depth);
    return std::nullopt;
  }

  std::vector<c10::IValue>& leaves_;
  const FlattenOptions& options_;
};

// None if the class is not at hand. It reads `__dict__`, since `getattr` can
// import.
py::object FindClass(const std::string& name, py::handle classes) {
  py::object found = classes.attr("get")(name);
  if (!found.is_none()) return found;
  const std::pair<std::string, std::string> parts = absl::StrSplit(name, ':');
  found = py::handle(PyImport_GetModuleDict()).attr("get")(parts.first);
  for (std::string_view step : absl::StrSplit(parts.second, '.')) {
    found = py::getattr(found, "__dict__", py::dict()).attr("get")(step);
  }
  return PyType_Check(found.ptr()) ? found : py::none();
}

// A file can name any class, so only one of the tree's own kind is ever called.
py::object AsClass(Kind kind, const py::object& plain, const py::object& type) {
  auto derives_from = [&](py::handle base) {
    return PyObject_IsSubclass(type.ptr(), base.ptr()) == 1;
  };
  if (type.is_none()) return plain;
  if (kind == Kind::kEnum) {
    if (!derives_from(py::module_::import("enum").attr("Enum"))) return plain;
    return type.attr("__members__").attr("get")(plain, plain);
  }
  if (kind == Kind::kObject) {
    if (!IsDataclass(type)) return plain;
    // `__post_init__` has had its effect on the fields already.
    const py::handle base(reinterpret_cast<PyObject*>(&PyBaseObject_Type));
    py::object object = base.attr("__new__")(type);
    for (auto [name, value] : py::dict(plain))
      base.attr("__setattr__")(object, name, value);
    return object;
  }
  if (!derives_from(py::type::handle_of(plain)) &&
      !(kind == Kind::kDict &&
        derives_from(py::module_::import("collections").attr("UserDict")))) {
    return plain;
  }
  if (kind != Kind::kDict)
    return py::hasattr(type, "_make") ? type.attr("_make")(plain) : type(plain);
  if (IsDataclass(type)) return type(**plain);
  py::object mapping = type();
  mapping.attr("update")(plain);
  return mapping;
}

py::object Build(const Tree& tree, const py::object*& leaf,
                 py::handle classes) {
  if (tree.kind == Kind::kLeaf) {
    const py::object& value = *leaf++;
    return !tree.class_name.empty() && PyList_Check(value.ptr())
               ? py::tuple(value)
               : value;
  }
  py::object plain;
  if (!tree.is_container()) {
    plain = ToPython(tree.constant);
  } else if (tree.kind <= Kind::kList) {
    py::list items;
    for (const Tree& child : tree.children)
      items.append(Build(child, leaf, classes));
    plain = tree.kind == Kind::kList ? py::object(items) : py::tuple(items);
  } else {
    plain = py::dict();
    for (size_t i = 0; i < tree.children.size(); ++i) {
      plain[ToPython(tree.keys[i])] = Build(tree.children[i], leaf, classes);
    }
  }
  if (tree.class_name.empty() || tree.kind == Kind::kOpaque) return plain;
  return AsClass(tree.kind, plain, FindClass(tree.class_name, classes));
}

}  // namespace

Tree Flatten(py::handle object, std::vector<c10::IValue>& leaves,
             const FlattenOptions& options) {
  return Flattener(leaves, options).Flatten(object, 0);
}

py::object Unflatten(const Tree& tree, std::span<const py::object> leaves,
                     py::handle classes) {
  if (leaves.size() != tree.CountLeaves())
    throw py::value_error("wrong number of leaves");
  const py::object* leaf = leaves.data();
  return Build(tree, leaf, classes);
}

std::optional<Operand> ToConstant(py::handle object) {
  PyObject* raw = object.ptr();
  if (object.is_none()) return Operand();
  if (PyBool_Check(raw)) return raw == Py_True;
  if (PyFloat_Check(raw)) return PyFloat_AS_DOUBLE(raw);
  if (PyLong_CheckExact(raw)) {
    int overflow = 0;
    const int64_t number = PyLong_AsLongLongAndOverflow(raw, &overflow);
    if (overflow == 0) return number;
  }
  if (PyComplex_CheckExact(raw)) {
    return std::complex(PyComplex_RealAsDouble(raw),
                        PyComplex_ImagAsDouble(raw));
  }
  if (PyUnicode_CheckExact(raw)) return object.cast<std::string>();
  if (THPDevice_Check(raw))
    return ir::Device{reinterpret_cast<THPDevice*>(raw)->device.str()};
  if (THPDtype_Check(raw))
    return ir::ToDType(reinterpret_cast<THPDtype*>(raw)->scalar_type);
  if (THPMemoryFormat_Check(raw)) {
    return ir::FormatNamed(
        py::str(object).cast<std::string>().substr(sizeof "torch"));
  }
  return std::nullopt;
}

py::object ToPython(const Operand& constant) {
  auto from_torch = [](std::string_view name) -> py::object {
    return py::module_::import("torch").attr(py::str(name));
  };
  if (const auto* flag = constant.As<bool>()) return py::bool_(*flag);
  if (const auto* number = constant.As<int64_t>()) return py::int_(*number);
  if (const auto* number = constant.As<double>()) return py::float_(*number);
  if (const auto* number = constant.As<std::complex<double>>()) {
    return py::reinterpret_steal<py::object>(
        PyComplex_FromDoubles(number->real(), number->imag()));
  }
  if (const auto* text = constant.As<std::string>()) return py::str(*text);
  if (const auto* dtype = constant.As<ir::DType>())
    return from_torch(TorchNameOf(*dtype));
  if (const auto* format = constant.As<ir::Format>())
    return from_torch(NameOf(*format));
  if (const auto* device = constant.As<ir::Device>())
    return from_torch("device")(device->name);
  if (const auto* items = constant.As<Operand::List>()) {
    py::list list;
    for (const Operand& item : *items) list.append(ToPython(item));
    return list;
  }
  return py::none();
}

c10::IValue LeafFromPython(py::handle object) {
  if (THPVariable_Check(object.ptr())) return THPVariable_Unpack(object.ptr());
  if (torch::is_symint(object)) return object.cast<c10::SymInt>();
  if (torch::is_symfloat(object)) return object.cast<c10::SymFloat>();
  if (torch::is_symbool(object)) return object.cast<c10::SymBool>();
  if (!PyList_CheckExact(object.ptr()))
    return ir::ToIValue(ToConstant(object).value());
  std::vector<c10::IValue> items;
  for (py::handle item : object) items.push_back(LeafFromPython(item));
  return ir::ListOf(items);
}

py::object LeafToPython(const c10::IValue& leaf) {
  auto traced = [](const char* type, const c10::SymNode& node) {
    return py::module_::import("wick._traced_numbers").attr(type)(node);
  };
  if (leaf.isTensor()) return py::cast(leaf.toTensor());
  if (leaf.isSymInt()) return traced("TracedInt", leaf.toSymInt().toSymNode());
  if (leaf.isSymFloat())
    return traced("TracedFloat", leaf.toSymFloat().toSymNodeImpl());
  if (leaf.isSymBool())
    return traced("TracedBool", leaf.toSymBool().toSymNodeImpl());
  if (!leaf.isList() && !leaf.isTuple())
    return ToPython(ir::ToConstant(leaf).value_or(Operand()));
  py::list items;
  for (const c10::IValue& item :
       leaf.isList() ? leaf.toListRef()
                     : leaf.toTupleRef().elements().asArrayRef()) {
    items.append(LeafToPython(item));
  }
  return leaf.isList() ? py::object(items) : py::tuple(items);
}

}  // namespace wick::python
