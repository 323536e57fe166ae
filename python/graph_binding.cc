// Lets Python read a program's graphs.

#include <cstdint>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "ir/diagnostic.h"
#include "ir/program.h"
#include "ir/tree_forms.h"
#include "pybind11/stl.h"
#include "python/bindings.h"
#include "python/graph_bindings.h"
#include "python/handles.h"
#include "python/trees.h"

namespace wick::python {
namespace {

py::object Text(const std::string& bytes) {
  return py::bytes(bytes).attr("decode")("utf-8", "replace");
}

template <typename Part>
const Part* AddressOf(const Part& part) {
  return &part;
}
template <typename Part>
const Part* AddressOf(Part* const& part) {
  return part;
}
template <typename Part>
const Part* AddressOf(const std::unique_ptr<Part>& part) {
  return part.get();
}

template <typename Owner, typename Part>
py::object Wrap(const Handle<Owner>& owner, const Part* part) {
  return part == nullptr ? py::none() : py::cast(owner.To(part));
}

template <typename Owner, typename Parts>
py::list WrapAll(const Handle<Owner>& owner, const Parts& parts) {
  py::list handles;
  for (const auto& part : parts) handles.append(Wrap(owner, AddressOf(part)));
  return handles;
}

template <typename Owner>
py::object WrapOperand(const Handle<Owner>& owner, const ir::Operand& operand) {
  if (operand.value() != nullptr) return Wrap(owner, operand.value());
  if (const auto* text = operand.As<std::string>()) return Text(*text);
  const auto* items = operand.As<ir::Operand::List>();
  if (items == nullptr) return ToPython(operand);
  py::list list;
  for (const ir::Operand& item : *items) list.append(WrapOperand(owner, item));
  return list;
}

// An int, the text of a formula in symbols, or None if it is unknown.
py::object WrapSize(const ir::SizeExpr& size) {
  if (size.constant()) return py::int_(*size.constant());
  return size.is_known() ? Text(size.ToString()) : py::none();
}

// A Python class for the handles on one kind of part.
template <typename Part>
class Class {
 public:
  using Self = Handle<Part>;

  Class(py::module_& module, const char* name) : class_(module, name) {
    class_.def("__eq__", [](const Self& self, const py::object& other) {
      return py::isinstance<Self>(other) &&
             other.cast<Self>().part == self.part;
    });
    class_.def("__hash__", [](const Self& self) {
      return std::hash<const Part*>()(self.part.get());
    });
  }

  Class& Get(const char* name, py::object (*getter)(const Self&)) {
    class_.def_property_readonly(name, getter);
    return *this;
  }

  py::class_<Self>& get() { return class_; }

 private:
  py::class_<Self> class_;
};

// The body of a property, as a function of `self`.
#define WICK_GETTER(...) \
  [](const auto& self) -> py::object { return __VA_ARGS__; }

py::object KindOf(const ir::Type& type) {
  constexpr const char* kNames[] = {"none",     "bool",   "int",
                                    "float",    "tensor", "any_tensor",
                                    "optional", "list",   "tuple"};
  return py::str(kNames[static_cast<int>(type.kind())]);
}

py::object KindOf(const ir::Node& node) {
  constexpr const char* kNames[] = {"operator", "primitive", "param", "read",
                                    "write",    "call",      "guard", "raise",
                                    "if",       "loop",      "yield"};
  return py::str(kNames[static_cast<int>(node.kind())]);
}

py::object SizesOf(const ir::Type& type) {
  py::list sizes;
  for (const ir::SizeExpr& size : type.sizes()) sizes.append(WrapSize(size));
  return sizes;
}

py::object MetadataOf(const ir::Metadata& metadata) {
  py::dict entries;
  for (const auto& [key, value] : metadata)
    entries[Text(key)] = ToPython(value);
  return entries;
}

void BindNodes(py::module_& module) {
  Class<ir::Type>(module, "IrType")
      .Get("kind", WICK_GETTER(KindOf(*self)))
      .Get("dtype", WICK_GETTER(ToPython(self->dtype())))
      .Get("device", WICK_GETTER(Text(self->device())))
      .Get("sizes", WICK_GETTER(SizesOf(*self)))
      .Get("int_value", WICK_GETTER(WrapSize(self->int_value())))
      .Get("elements", WICK_GETTER(WrapAll(self, self->elements())))
      .Get("text", WICK_GETTER(Text(self->ToString())));
  Class<ir::Value>(module, "IrValue")
      .Get("name", WICK_GETTER(Text(self->name())))
      .Get("type", WICK_GETTER(Wrap(self, &self->type())))
      .Get("node", WICK_GETTER(Wrap(self, self->node())))
      .Get("users", WICK_GETTER(WrapAll(self, self->users())));
  Class<ir::SourceLocation>(module, "IrLocation")
      .Get("file", WICK_GETTER(Text(self->file)))
      .Get("line", WICK_GETTER(py::int_(self->line)))
      .Get("function", WICK_GETTER(Text(self->function)))
      .Get("text", WICK_GETTER(Text(self->text)));
  Class<ir::ModuleCall>(module, "IrModuleCall")
      .Get("path", WICK_GETTER(Text(self->path)))
      .Get("index", WICK_GETTER(py::int_(self->index)))
      .Get("parent", WICK_GETTER(Wrap(self, self->parent)))
      .Get("arguments", WICK_GETTER(Wrap(self, &self->arguments)));
  Class<ir::Node>(module, "IrNode")
      .Get("kind", WICK_GETTER(KindOf(*self)))
      .Get("name", WICK_GETTER(Text(self->name())))
      .Get("operands", WICK_GETTER(WrapOperand(self, self->operands())))
      .Get("results", WICK_GETTER(WrapAll(self, self->results())))
      .Get("regions", WICK_GETTER(WrapAll(self, self->regions())))
      .Get("location", WICK_GETTER(Wrap(self, self->origin.location.get())))
      .Get("module_call", WICK_GETTER(Wrap(self, self->origin.call)))
      .Get("autocast",
           WICK_GETTER(self->mode.autocast ? ToPython(*self->mode.autocast)
                                           : py::none()))
      .Get("metadata", WICK_GETTER(MetadataOf(self->metadata)))
      .get()
      .def("diagnostic",
           [](const Handle<ir::Node>& self, const std::string& what,
              const std::string& why, const std::string& fix) {
             return Text(ir::Diagnostic(what, self->origin, why, fix));
           });
  Class<ir::Region>(module, "IrRegion")
      .Get("arguments", WICK_GETTER(WrapAll(self, self->arguments())))
      .Get("nodes", WICK_GETTER(WrapAll(self, self->nodes())));
  Class<ir::Function>(module, "IrFunction")
      .Get("name", WICK_GETTER(Text(self->name())))
      .Get("body", WICK_GETTER(Wrap(self, &self->body())))
      .Get("result_types", WICK_GETTER(WrapAll(self, self->result_types)))
      .Get("module_calls", WICK_GETTER(WrapAll(self, self->calls)));
}

py::object ArgumentOf(const ir::Tree& tree) {
  const std::optional<ir::Argument> argument = ir::ArgumentBehind(tree);
  if (!argument) return py::none();
  return py::make_tuple(argument->path, argument->is_changed);
}

py::object KeysOf(const ir::Program& program) {
  py::list keys;
  for (const ir::WeightKey& key : program.keys)
    keys.append(py::make_tuple(key.key, ir::NameOf(key.kind), key.weight));
  return keys;
}

void BindInterfaces(py::module_& module) {
  Class<ir::Tree>(module, "IrTree")
      .Get("kind", WICK_GETTER(py::str(ir::NameOf(self->kind))))
      .Get("class_name", WICK_GETTER(Text(self->class_name)))
      .Get("constant", WICK_GETTER(ToPython(self->constant)))
      .Get("keys", WICK_GETTER(ToPython(self->keys)))
      .Get("children", WICK_GETTER(WrapAll(self, self->children)))
      .Get("any_order", WICK_GETTER(py::bool_(self->any_order)))
      .Get("leaf_count", WICK_GETTER(py::int_(self->CountLeaves())))
      .Get("is_repeated", WICK_GETTER(py::bool_(ir::IsRepeated(*self))))
      .Get("has_changes", WICK_GETTER(py::bool_(ir::HasChanges(*self))))
      .Get("argument", WICK_GETTER(ArgumentOf(*self)));
  Class<ir::Parameter>(module, "IrParameter")
      .Get("name", WICK_GETTER(Text(self->name)))
      .Get("kind", WICK_GETTER(py::str(ir::NameOf(self->kind))))
      .Get("tree", WICK_GETTER(Wrap(self, &self->tree)))
      .Get("has_default", WICK_GETTER(py::bool_(!!self->default_value)))
      .Get("default",
           WICK_GETTER(ToPython(self->default_value.value_or(ir::Operand()))));
  Class<ir::Method>(module, "IrMethod")
      .Get("name", WICK_GETTER(Text(self->name)))
      .Get("function", WICK_GETTER(Text(self->function)))
      .Get("parameters", WICK_GETTER(WrapAll(self, self->parameters)))
      .Get("result", WICK_GETTER(Wrap(self, &self->result)));
  Class<ir::ModuleInfo>(module, "IrModule")
      .Get("path", WICK_GETTER(Text(self->path)))
      .Get("class_name", WICK_GETTER(Text(self->class_name)))
      .Get("training", WICK_GETTER(py::bool_(self->training)))
      .Get("same_as", WICK_GETTER(py::cast(self->same_as)));
  Class<ir::Program>(module, "IrProgram")
      .Get("functions", WICK_GETTER(WrapAll(self, self->functions)))
      .Get("methods", WICK_GETTER(WrapAll(self, self->methods)))
      .Get("modules", WICK_GETTER(WrapAll(self, self->modules)))
      .Get("keys", WICK_GETTER(KeysOf(*self)));
}

#undef WICK_GETTER

}  // namespace

void BindGraph(py::module_& module) {
  BindNodes(module);
  BindInterfaces(module);
  module.def("read_program", [](py::handle native) {
    return Handle<ir::Program>{ProgramOf(native)};
  });
}

}  // namespace wick::python
