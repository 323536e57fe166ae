#include "python/trees.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "ir/lists.h"
#include "ir/tensors.h"
#include "ir/tree_forms.h"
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

constexpr size_t kMaxDepth = 32;  // Deeper than any real argument.

py::handle TypeHandle(PyTypeObject& type) {
  return reinterpret_cast<PyObject*>(&type);
}

std::string NameOfClass(py::handle type) {
  return absl::StrCat(py::str(type.attr("__module__")).cast<std::string>(), ":",
                      type.attr("__qualname__").cast<std::string>());
}

bool HasMethod(py::handle object, const char* name) {
  return py::hasattr(py::type::handle_of(object), name);
}

// Past any `__getattribute__` of its class.
py::dict AttributesOf(py::handle object) {
  PyObject* attributes = PyObject_GenericGetDict(object.ptr(), nullptr);
  if (attributes == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::dict>(attributes);
}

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

  Tree Flatten(py::handle object) {
    if (IsOrdinaryTensor(object)) return Leaf(THPVariable_Unpack(object.ptr()));
    if (std::optional<Operand> constant = ToConstant(object)) {
      // An object's flags are many, and each would double the model's paths.
      const bool is_number =
          constant->AsReal() || (constant->As<bool>() && !is_in_object_);
      return is_number && options_.numbers_are_leaves
                 ? Leaf(ir::ToIValue(*constant))
                 : Tree::Constant(*constant);
    }
    const size_t leaves_before = leaves_.size();
    std::optional<Tree> tree;
    if (open_.size() < kMaxDepth &&
        std::ranges::count(open_, object.ptr()) == 0) {
      open_.push_back(object.ptr());
      tree = Open(object);
      open_.pop_back();
    }
    if (!tree) {
      leaves_.resize(leaves_before);
      tree = Tree::Of(Kind::kOpaque);
    }
    if (tree->kind != Kind::kLeaf && tree->class_name.empty() &&
        !ir::IsRepeated(*tree) && !PyTuple_CheckExact(object.ptr()) &&
        !PyList_CheckExact(object.ptr()) && !PyDict_CheckExact(object.ptr())) {
      tree->class_name = NoteClass(py::type::handle_of(object));
    }
    if (tree->is_container() && tree->kind != Kind::kTuple &&
        options_.containers != nullptr) {
      tree->constant = NumberOf(object);
    }
    return *std::move(tree);
  }

 private:
  std::string NoteClass(py::handle type) const {
    std::string name = NameOfClass(type);
    if (options_.classes) py::handle(options_.classes)[py::str(name)] = type;
    return name;
  }

  int64_t NumberOf(py::handle object) const {
    std::vector<py::object>& known = *options_.containers;
    const int64_t number =
        std::ranges::find(known, object.ptr(),
                          [](const py::object& each) { return each.ptr(); }) -
        known.begin();
    if (std::cmp_equal(number, known.size()))
      known.push_back(py::reinterpret_borrow<py::object>(object));
    return number;
  }

  Tree Leaf(c10::IValue leaf) {
    leaves_.push_back(std::move(leaf));
    return {};
  }

  std::optional<Tree> Sequence(Kind kind, py::handle object) {
    Tree tree = Tree::Of(kind);
    for (py::handle item : object) tree.children.push_back(Flatten(item));
    if (PyTuple_CheckExact(object.ptr()) || kind == Kind::kList) return tree;
    const py::object fields =
        py::getattr(object, "__match_args__", py::tuple());
    if (py::len(fields) != tree.children.size()) return tree;
    for (py::handle field : fields)
      tree.keys.emplace_back(field.cast<std::string>());
    return tree;
  }

  std::optional<Tree> Mapping(Kind kind, py::handle object) {
    Tree tree = Tree::Of(kind);
    for (py::handle item : object.attr("items")()) {
      std::optional<Operand> key = ToConstant(item[py::int_(0)]);
      if (!key) return std::nullopt;
      tree.keys.push_back(*std::move(key));
      tree.children.push_back(Flatten(item[py::int_(1)]));
    }
    return tree;
  }

  std::optional<Tree> Dataclass(py::handle object) {
    py::dict fields;
    for (py::handle field :
         py::module_::import("dataclasses").attr("fields")(object)) {
      const py::str name = field.attr("name");
      if (py::hasattr(object, name)) fields[name] = object.attr(name);
    }
    fields.attr("update")(py::getattr(object, "__dict__", py::dict()));
    return Mapping(Kind::kObject, fields);
  }

  std::optional<Tree> PlainObject(py::handle object) {
    const bool was_in_object = std::exchange(is_in_object_, true);
    std::optional<Tree> tree = Mapping(Kind::kObject, AttributesOf(object));
    is_in_object_ = was_in_object;
    return tree;
  }

  // It gives an item whose leaves are indices into its lists of leaves.
  Tree TracedSequence(py::handle object) {
    const py::tuple parts = object.attr("_wick_each_item")();
    const py::list columns = parts[1];
    std::vector<c10::IValue> indices;
    const FlattenOptions options{.classes = options_.classes,
                                 .opens_objects = options_.opens_objects};
    Tree item = Flattener(indices, options).Flatten(parts[0]);
    for (const c10::IValue& index : indices)
      leaves_.push_back(LeafFromPython(columns[index.toInt()]));
    return ir::Repeated(
        PyTuple_Check(object.ptr()) ? Kind::kTuple : Kind::kList,
        std::move(item));
  }

  Tree Class(py::handle type) const {
    Tree tree = Tree::Of(Kind::kEnum);
    tree.class_name = ir::kClassOfClasses;
    tree.constant = NoteClass(type);
    return tree;
  }

  std::optional<Tree> Open(py::handle object) {
    if (HasMethod(object, "_wick_each_item")) return TracedSequence(object);
    if (HasHiddenAttributes(object)) return std::nullopt;
    if (PyTuple_Check(object.ptr())) return Sequence(Kind::kTuple, object);
    if (PyList_Check(object.ptr())) return Sequence(Kind::kList, object);
    if (PyDict_Check(object.ptr())) return Mapping(Kind::kDict, object);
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
      return Mapping(Kind::kDict, object);
    if (IsDataclass(py::type::handle_of(object))) return Dataclass(object);
    if (!options_.opens_objects) return std::nullopt;
    if (PyType_Check(object.ptr()) && IsPlainClass(object))
      return Class(object);
    if (IsPlainClass(py::type::handle_of(object))) return PlainObject(object);
    return std::nullopt;
  }

  std::vector<c10::IValue>& leaves_;
  const FlattenOptions& options_;
  std::vector<PyObject*> open_;  // The containers around the present one.
  bool is_in_object_ = false;
};

// Turns the numbers of the containers into marks of those that are arguments.
void MarkArguments(Tree& tree, const std::vector<py::object>& containers,
                   py::handle returned, py::set& marked) {
  for (Tree& child : tree.children)
    MarkArguments(child, containers, returned, marked);
  const auto* number = tree.constant.As<int64_t>();
  if (!tree.is_container() || number == nullptr) return;
  const py::handle container = containers[*number];
  tree.constant = {};
  for (auto [path, argument] : py::dict(returned.attr("arguments"))) {
    if (!argument.is(container)) continue;
    ir::MarkAs(tree, {path.cast<std::string>(),
                      returned.attr("changed").contains(path)});
    marked.add(path);
  }
}

Tree FlattenReturned(py::handle returned, std::vector<c10::IValue>& leaves,
                     PyObject* classes) {
  std::vector<py::object> containers;
  const FlattenOptions options{
      .classes = classes, .opens_objects = true, .containers = &containers};
  py::set marked;
  Tree whole = Tree::Of(Kind::kObject);
  whole.class_name = ir::kResultAndChanges;
  auto add = [&](std::string path, const py::object& value) {
    whole.keys.emplace_back(std::move(path));
    whole.children.push_back(Flattener(leaves, options).Flatten(value));
    MarkArguments(whole.children.back(), containers, returned, marked);
  };
  add("output", returned.attr("result"));
  for (py::handle path : returned.attr("changed")) {
    if (!marked.contains(path))
      add(path.cast<std::string>(), returned.attr("arguments")[path]);
  }
  return whole.children.size() == 1 ? whole.children[0] : whole;
}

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

bool DerivesFrom(py::handle type, py::handle base) {
  return PyType_IsSubtype(reinterpret_cast<PyTypeObject*>(type.ptr()),
                          reinterpret_cast<PyTypeObject*>(base.ptr())) != 0;
}

py::object ClassIn(const char* module, const char* name) {
  return py::module_::import(module).attr(name);
}

// The nearest of its classes that is written in C, and so has no Python to run.
py::handle NativeBaseOf(py::handle type) {
  for (py::handle base : type.attr("__mro__")) {
    const py::object make = base.attr("__dict__").attr("get")("__new__");
    if (PyCFunction_Check(make.ptr()) || base.is(TypeHandle(PyODict_Type)))
      return base;
  }
  return TypeHandle(PyBaseObject_Type);
}

void SetAttributes(py::handle object, const py::dict& attributes) {
  const py::handle type = py::type::handle_of(object);
  for (auto [name, value] : attributes) {
    const py::object slot = py::getattr(type, py::str(name), py::none());
    if (Py_IS_TYPE(slot.ptr(), &PyMemberDescr_Type)) {
      slot.attr("__set__")(object, value);
    } else if (py::hasattr(object, "__dict__")) {
      AttributesOf(object)[name] = value;
    }
  }
}

py::object AsMapping(const py::dict& plain, const py::object& type) {
  if (!IsDataclass(type) || !DerivesFrom(type, TypeHandle(PyDict_Type))) {
    py::object mapping = type();
    mapping.attr("update")(plain);
    return mapping;
  }
  const py::handle base = NativeBaseOf(type);
  py::object mapping = base.attr("__new__")(type);
  py::dict fields;
  for (py::handle field : ClassIn("dataclasses", "fields")(type))
    fields[field.attr("name")] = py::none();
  for (auto [key, value] : plain) {
    base.attr("__setitem__")(mapping, key, value);
    if (py::isinstance<py::str>(key)) fields[key] = value;
  }
  SetAttributes(mapping, fields);
  return mapping;
}

// A file can name any class. So it must be of the tree's own kind, and its
// constructor gets nothing from the file: that has had its effect already.
py::object AsClass(Kind kind, const py::object& plain, const py::object& type) {
  if (type.is_none() || py::hasattr(type, "__del__")) return plain;
  if (kind == Kind::kEnum) {
    if (!DerivesFrom(type, ClassIn("enum", "Enum"))) return plain;
    return type.attr("__members__").attr("get")(plain, plain);
  }
  if (kind == Kind::kObject) {
    if (!IsDataclass(type) && !IsPlainClass(type)) return plain;
    py::object object = NativeBaseOf(type).attr("__new__")(type);
    SetAttributes(object, plain);
    return object;
  }
  if (!DerivesFrom(type, py::type::handle_of(plain)) &&
      !(kind == Kind::kDict &&
        DerivesFrom(type, ClassIn("collections", "UserDict")))) {
    return plain;
  }
  if (kind == Kind::kDict) return AsMapping(plain, type);
  py::object sequence = NativeBaseOf(type).attr("__new__")(type, plain);
  if (kind == Kind::kList)
    TypeHandle(PyList_Type).attr("extend")(sequence, plain);
  return sequence;
}

// Gives the caller's container what the model has left in it.
void Refill(py::handle container, const py::object& plain) {
  if (PyList_Check(container.ptr())) {
    TypeHandle(PyList_Type).attr("clear")(container);
    TypeHandle(PyList_Type).attr("extend")(container, plain);
  } else if (PyDict_Check(container.ptr()) ||
             IsInstance(container, "collections", "UserDict")) {
    container.attr("clear")();
    for (auto [key, value] : py::dict(plain)) container[key] = value;
  } else {
    if (py::hasattr(container, "__dict__")) AttributesOf(container).clear();
    SetAttributes(container, plain);
  }
}

class Builder {
 public:
  Builder(py::handle classes, const py::dict& arguments)
      : classes_(classes), arguments_(arguments) {}

  py::object Build(const Tree& tree, const py::object*& leaf) const {
    if (tree.kind == Kind::kLeaf) {
      const py::object& value = *leaf++;
      return !tree.class_name.empty() && PyList_Check(value.ptr())
                 ? py::tuple(value)
                 : value;
    }
    if (ir::HasChanges(tree)) {
      py::list parts;
      for (const Tree& part : tree.children) parts.append(Build(part, leaf));
      return parts[0];
    }
    py::object plain = Plain(tree, leaf);
    const std::optional<ir::Argument> argument = ir::ArgumentBehind(tree);
    if (argument && arguments_.contains(argument->path)) {
      py::object given = arguments_[py::str(argument->path)];
      if (argument->is_changed) Refill(given, plain);
      return given;
    }
    if (tree.class_name.empty() || tree.kind == Kind::kOpaque) return plain;
    if (tree.kind == Kind::kEnum && tree.class_name == ir::kClassOfClasses) {
      py::object type = FindClass(plain.cast<std::string>(), classes_);
      return !type.is_none() && IsPlainClass(type) ? type : plain;
    }
    return AsClass(tree.kind, plain, FindClass(tree.class_name, classes_));
  }

 private:
  py::object Plain(const Tree& tree, const py::object*& leaf) const {
    if (!tree.is_container()) return ToPython(tree.constant);
    if (tree.kind > Kind::kList) {
      py::dict entries;
      for (size_t i = 0; i < tree.children.size(); ++i)
        entries[ToPython(tree.keys[i])] = Build(tree.children[i], leaf);
      return entries;
    }
    py::list items;
    if (ir::IsRepeated(tree)) {
      const size_t width = tree.CountLeaves();
      items = EachItem(tree.children.at(0),
                       {std::exchange(leaf, leaf + width), width});
    } else {
      for (const Tree& child : tree.children) items.append(Build(child, leaf));
    }
    return tree.kind == Kind::kList ? py::object(items) : py::tuple(items);
  }

  py::list EachItem(const Tree& item,
                    std::span<const py::object> columns) const {
    py::list items;
    std::vector<py::object> row(columns.size());
    for (size_t i = 0; !columns.empty() && i < py::len(columns[0]); ++i) {
      for (size_t at = 0; at < row.size(); ++at)
        row[at] = columns[at][py::int_(i)];
      const py::object* leaf = row.data();
      items.append(Build(item, leaf));
    }
    return items;
  }

  py::handle classes_;
  const py::dict& arguments_;
};

}  // namespace

bool IsPlainClass(py::handle type) {
  if (type.is(ClassIn("types", "SimpleNamespace"))) return true;
  const py::list bases(type.attr("__mro__"));
  auto holds_nothing_hidden = [](py::handle base) {
    const py::object members = base.attr("__dict__");
    return base.is(TypeHandle(PyBaseObject_Type)) ||
           (PyType_HasFeature(reinterpret_cast<PyTypeObject*>(base.ptr()),
                              Py_TPFLAGS_HEAPTYPE) &&
            !PyCFunction_Check(members.attr("get")("__new__").ptr()) &&
            !members.contains("__del__") &&
            !py::bool_(members.attr("get")("__slots__")));
  };
  for (py::handle base : bases) {
    if (!holds_nothing_hidden(base)) return false;
  }
  // Python's own classes stand for files, threads and processes.
  const std::string name = NameOfClass(type);
  return type.attr("__dictoffset__").cast<int64_t>() != 0 &&
         !ClassIn("sys", "stdlib_module_names")
              .contains(name.substr(0, name.find_first_of(".:"))) &&
         !DerivesFrom(type, ClassIn("torch.nn", "Module")) &&
         !DerivesFrom(type, ClassIn("enum", "Enum"));
}

Tree Flatten(py::handle object, std::vector<c10::IValue>& leaves,
             const FlattenOptions& options) {
  if (HasMethod(object, "_wick_is_returned"))
    return FlattenReturned(object, leaves, options.classes);
  return Flattener(leaves, options).Flatten(object);
}

py::object Unflatten(const Tree& tree, std::span<const py::object> leaves,
                     py::handle classes, const py::dict& arguments) {
  if (leaves.size() != tree.CountLeaves())
    throw py::value_error("wrong number of leaves");
  const py::object* leaf = leaves.data();
  return Builder(classes, arguments).Build(tree, leaf);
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
