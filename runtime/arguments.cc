#include "runtime/arguments.h"

#include <algorithm>
#include <utility>

#include "ATen/core/jit_type.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "ir/diagnostic.h"
#include "ir/lists.h"
#include "ir/support/spelling.h"
#include "ir/support/status_macros.h"
#include "ir/tensors.h"
#include "ir/tree_forms.h"
#include "ir/whole_values.h"

namespace wick::runtime {
namespace {

using ir::Tree;
using Kind = Tree::Kind;

template <typename... Parts>
absl::Status Bad(const Parts&... message) {
  return absl::InvalidArgumentError(absl::StrCat(message...));
}

int64_t NumberOf(const c10::IValue& container, Stack& containers) {
  const int64_t number = std::ranges::find_if(containers,
                                              [&](const c10::IValue& other) {
                                                return other.is(container);
                                              }) -
                         containers.begin();
  if (std::cmp_equal(number, containers.size()))
    containers.push_back(container);
  return number;
}

absl::StatusOr<Tree> Flatten(const c10::IValue& value, Arguments& arguments) {
  if (value.isTensor() || value.isInt() || value.isDouble() || value.isBool()) {
    arguments.leaves.push_back(value);
    return Tree();
  }
  Tree tree = Tree::Of(value.isTuple() ? Kind::kTuple : Kind::kList);
  if (value.isGenericDict() || value.isList())
    tree.constant = NumberOf(value, arguments.containers);
  if (value.isGenericDict()) {
    tree.kind = Kind::kDict;
    for (const auto& entry : value.toGenericDict()) {
      WICK_ASSIGN_OR_RETURN(tree.keys.emplace_back(),
                            ir::ToConstant(entry.key()));
      WICK_ASSIGN_OR_RETURN(tree.children.emplace_back(),
                            Flatten(entry.value(), arguments));
    }
  } else if (value.isTuple() || value.isList()) {
    for (const c10::IValue& item :
         value.isTuple() ? value.toTupleRef().elements().asArrayRef()
                         : value.toListRef()) {
      WICK_ASSIGN_OR_RETURN(tree.children.emplace_back(),
                            Flatten(item, arguments));
    }
  } else {
    WICK_ASSIGN_OR_RETURN(ir::Operand constant, ir::ToConstant(value));
    tree = Tree::Constant(constant);
  }
  return tree;
}

// The module is left out, since it is `__main__` in one process and not in the
// next.
std::string_view ClassOf(const Tree& tree) {
  return std::string_view(tree.class_name)
      .substr(tree.class_name.find(':') + 1);
}

std::string DescribeValue(const c10::IValue& value) {
  if (value.isTensor()) return "a tensor";
  auto constant = ir::ToConstant(value);
  if (value.isNone()) return "None";
  return constant.ok() ? ir::Describe(*constant) : value.tagKind();
}

std::string DescribeTree(const Tree& tree) {
  if (tree.kind == Kind::kLeaf) return "a tensor or a number";
  if (tree.kind == Kind::kConstant) {
    return tree.constant.is_none() ? "None" : ir::Describe(tree.constant);
  }
  if (tree.kind == Kind::kEnum) {
    if (tree.class_name == ir::kClassOfClasses)
      return "the class " + *tree.constant.As<std::string>();
    return absl::StrCat(ClassOf(tree), ".", *tree.constant.As<std::string>());
  }
  std::string text(tree.class_name.empty() ? NameOf(tree.kind) : ClassOf(tree));
  text.insert(0, text.find_first_of("AEIOaeio") == 0 || text == "ndarray"
                     ? "an "
                     : "a ");
  if (!tree.is_container()) return text;
  if (ir::IsRepeated(tree)) return text;
  if (tree.keys.empty())
    return absl::StrCat(text, " of ", tree.children.size());
  return absl::StrCat(text, " with ", ir::Operand(tree.keys).ToString());
}

std::string_view AdviceOnMismatch(const Tree& wanted, const Tree& given,
                                  const std::string& path) {
  if (wanted.kind == Kind::kLeaf &&
      std::ranges::count(given.keys, ir::Operand(path)) > 0) {
    return "; pass its items as keywords, as in program(**batch)";
  }
  const bool may_convert =
      wanted.kind == Kind::kLeaf &&
      (given.kind == Kind::kList || given.kind == Kind::kOpaque);
  return may_convert
             ? "; convert it to a tensor, or capture the model again with it"
             : "; to pass that, capture the model again with it";
}

// A part of the arguments, and the first of its leaves.
struct Given {
  const Tree* tree = nullptr;
  const c10::IValue* leaves = nullptr;
};

std::vector<Given> ChildrenOf(Given parent) {
  std::vector<Given> children;
  children.reserve(parent.tree->children.size());
  for (const Tree& child : parent.tree->children) {
    children.push_back({&child, parent.leaves});
    parent.leaves += child.CountLeaves();
  }
  return children;
}

class Binder {
 public:
  Binder(const ir::Method& method, const Arguments& arguments)
      : method_(method), arguments_(arguments) {}

  absl::StatusOr<Stack> Bind() {
    const c10::IValue* leaves = arguments_.leaves.data();
    positional_ = ChildrenOf({&arguments_.positional, leaves});
    keywords_ = ChildrenOf(
        {&arguments_.keywords, leaves + arguments_.positional.CountLeaves()});
    // A misspelt name explains more than the missing argument that it causes.
    WICK_RETURN_IF_ERROR(CheckKeywordNames());
    for (const ir::Parameter& parameter : method_.parameters) {
      WICK_RETURN_IF_ERROR(BindParameter(parameter));
    }
    if (next_ < positional_.size()) {
      return Bad(method_.name, "() takes ", next_,
                 " positional arguments, but got ", positional_.size());
    }
    return std::move(inputs_);
  }

  // For the containers that `result` refers to, once the arguments are bound.
  absl::Status FindContainers(const Tree& result,
                              ContainerNumbers& numbers) const {
    for (const Tree& child : result.children)
      WICK_RETURN_IF_ERROR(FindContainers(child, numbers));
    const std::optional<ir::Argument> argument = ir::ArgumentBehind(result);
    if (!argument) return absl::OkStatus();
    const auto found =
        std::ranges::find(containers_, argument->path, &GivenContainer::path);
    if (found != containers_.end()) numbers[found->path] = found->number;
    if (!argument->is_changed) return absl::OkStatus();
    if (found == containers_.end()) {
      return Bad("the model changes '", argument->path,
                 "', so it cannot be a tuple");
    }
    for (const GivenContainer& other : containers_) {
      if (other.number != found->number || &other == &*found) continue;
      return Bad("the model changes '", found->path, "', and '", other.path,
                 "' is the same object; pass a copy for one of them");
    }
    return absl::OkStatus();
  }

 private:
  using Passing = ir::Parameter::Kind;

  struct GivenContainer {
    std::string path;
    int64_t number = 0;
  };

  static bool TakesKeyword(const ir::Parameter& parameter) {
    return parameter.kind == Passing::kEither ||
           parameter.kind == Passing::kKeywordOnly;
  }

  absl::Status CheckKeywordNames() const {
    if (keywords_.empty()) return absl::OkStatus();
    std::vector<std::string> known;
    for (const ir::Parameter& parameter : method_.parameters) {
      if (TakesKeyword(parameter)) known.push_back(parameter.name);
      if (parameter.kind != Passing::kExtraKeywords) continue;
      for (size_t i = 0; i < parameter.tree.children.size(); ++i) {
        known.push_back(parameter.tree.StepTo(i));
      }
    }
    const std::vector<ir::Operand>& keys = arguments_.keywords.keys;
    for (size_t i = 0; i < keys.size(); ++i) {
      const std::string name = arguments_.keywords.StepTo(i);
      if (std::ranges::count(known, name) == 0) {
        for (size_t j = 0; j < keys.size(); ++j)
          std::erase(known, arguments_.keywords.StepTo(j));
        return Bad(
            method_.name, "() was not captured with an argument '", name, "'",
            DidYouMean(name, known),
            "\n  fix:  leave it out, or capture the model again with it");
      }
      if (std::ranges::count(keys, keys[i]) > 1) return GivenTwice(name);
    }
    return absl::OkStatus();
  }

  absl::Status GivenTwice(std::string_view name) const {
    return Bad(method_.name, "() got the argument '", name, "' twice");
  }
  absl::Status Missing(std::string_view name) const {
    return Bad(method_.name, "() is missing the argument '", name, "'");
  }

  // Each keyword can be taken once.
  Given TakeKeyword(const ir::Operand& name) {
    const std::vector<ir::Operand>& keys = arguments_.keywords.keys;
    auto found = std::ranges::find(keys, name);
    if (found == keys.end()) return {};
    return std::exchange(keywords_[found - keys.begin()], {});
  }

  absl::Status BindExtraKeywords(const Tree& wanted) {
    std::vector<ir::Operand> order;
    for (size_t i = 0; i < keywords_.size(); ++i) {
      if (keywords_[i].tree) order.push_back(arguments_.keywords.keys[i]);
    }
    for (size_t i = 0; i < wanted.children.size(); ++i) {
      const Given given = TakeKeyword(wanted.keys.at(i));
      if (given.tree == nullptr) return Missing(wanted.StepTo(i));
      WICK_RETURN_IF_ERROR(Match(wanted.children[i], given, wanted.StepTo(i)));
    }
    return CheckOrder(wanted, order, "the extra keywords");
  }

  absl::Status BindParameter(const ir::Parameter& parameter) {
    const Tree& wanted = parameter.tree;
    const std::string& name = parameter.name;
    if (parameter.kind == Passing::kExtraKeywords)
      return BindExtraKeywords(wanted);
    if (parameter.kind == Passing::kExtraPositional) {
      for (size_t i = 0; i < wanted.children.size(); ++i) {
        const std::string path = ir::JoinPath(name, wanted.StepTo(i));
        if (next_ == positional_.size()) return Missing(path);
        WICK_RETURN_IF_ERROR(
            Match(wanted.children[i], positional_[next_++], path));
      }
      return absl::OkStatus();
    }
    Given given = TakesKeyword(parameter) ? TakeKeyword(name) : Given();
    if (parameter.kind != Passing::kKeywordOnly && next_ < positional_.size()) {
      if (given.tree != nullptr) return GivenTwice(name);
      given = positional_[next_++];
    }
    if (given.tree != nullptr) return Match(wanted, given, name);
    if (wanted.kind == Kind::kOpaque) return absl::OkStatus();
    if (!parameter.default_value) return Missing(name);
    const c10::IValue value = ir::ToIValue(*parameter.default_value);
    const Tree tree = value.isScalar() &&
                              !parameter.default_value->As<ir::DType>() &&
                              !parameter.default_value->As<ir::Format>()
                          ? Tree()
                          : Tree::Constant(*parameter.default_value);
    return Match(wanted, {&tree, &value}, name).ok() ? absl::OkStatus()
                                                     : Missing(name);
  }

  absl::Status CheckOrder(const Tree& wanted,
                          const std::vector<ir::Operand>& keys,
                          std::string_view what) const {
    if (wanted.any_order || !arguments_.exact || keys == wanted.keys) {
      return absl::OkStatus();
    }
    return Bad("the model depends on the order of ", what, "; pass them as ",
               ir::Operand(wanted.keys).ToString());
  }

  bool SameConstant(const Tree& wanted, Given given) const {
    if (given.tree->kind == Kind::kLeaf) {
      auto constant = ir::ToConstant(*given.leaves);
      // C++ can say a dtype only as an int.
      return constant.ok() &&
             (*constant == wanted.constant ||
              (!arguments_.exact && wanted.constant.As<ir::DType>() &&
               *given.leaves == ir::ToIValue(wanted.constant)));
    }
    // A class that is not imported comes out of a program as its name.
    const bool takes_a_name =
        !arguments_.exact || wanted.class_name == ir::kClassOfClasses;
    return !given.tree->is_container() && given.tree->kind != Kind::kOpaque &&
           given.tree->constant == wanted.constant &&
           (takes_a_name || ClassOf(*given.tree) == ClassOf(wanted));
  }

  bool SameContainer(const Tree& wanted, const Tree& given) const {
    auto is_sequence = [](const Tree& tree) {
      return tree.kind <= Kind::kList;
    };
    // A plain container may stand for a class that the caller has not imported.
    const bool is_stand_in =
        given.class_name.empty() && !wanted.class_name.empty();
    if (!given.is_container() || is_sequence(given) != is_sequence(wanted) ||
        (given.children.size() != wanted.children.size() &&
         !ir::IsRepeated(wanted))) {
      return false;
    }
    return (!arguments_.exact || is_stand_in ||
            (given.kind == wanted.kind && ClassOf(given) == ClassOf(wanted))) &&
           (is_sequence(given) ||
            std::ranges::is_permutation(given.keys, wanted.keys));
  }

  absl::Status MatchEach(const Tree& item, Given given,
                         const std::string& path) {
    const size_t first = inputs_.size(), width = item.CountLeaves();
    for (size_t i = 0; i < width; ++i) inputs_.emplace_back(ir::ListOf({}));
    int index = 0;
    for (const Given& child : ChildrenOf(given)) {
      WICK_RETURN_IF_ERROR(
          Match(item, child, absl::StrCat(path, ".", index++)));
      for (size_t i = first; i < first + width; ++i)
        inputs_[i].toList().push_back(inputs_[i + width]);
      inputs_.resize(first + width);
    }
    return absl::OkStatus();
  }

  absl::Status Match(const Tree& wanted, Given given, const std::string& path) {
    if (wanted.kind == Kind::kOpaque) {
      return Bad("the example left out '", path,
                 "', so calls must too; to pass it, "
                 "capture the model again with it");
    }
    if (wanted.kind == Kind::kLeaf && given.tree->kind == Kind::kLeaf) {
      inputs_.push_back(*given.leaves);
      return absl::OkStatus();
    }
    if (wanted.kind == Kind::kLeaf && wanted.class_name == ir::kWholeValue) {
      const Stack leaves(given.leaves,
                         given.leaves + given.tree->CountLeaves());
      inputs_.push_back(NestResult(*given.tree, leaves, {}, {}));
      return absl::OkStatus();
    }
    const bool matches =
        wanted.is_container()
            ? SameContainer(wanted, *given.tree)
            : wanted.kind != Kind::kLeaf && SameConstant(wanted, given);
    if (!matches) {
      return Bad("'", path, "' must be ", DescribeTree(wanted),
                 ", as it was in the example, but is ",
                 given.tree->kind == Kind::kLeaf ? DescribeValue(*given.leaves)
                                                 : DescribeTree(*given.tree),
                 AdviceOnMismatch(wanted, *given.tree, path));
    }
    const auto* number = given.tree->constant.As<int64_t>();
    if (wanted.is_container() && number != nullptr)
      containers_.push_back({path, *number});
    if (ir::IsRepeated(wanted))
      return MatchEach(wanted.children.at(0), given, path);
    const std::vector<ir::Operand>& keys = given.tree->keys;
    if (wanted.kind == Kind::kDict) {
      WICK_RETURN_IF_ERROR(
          CheckOrder(wanted, keys, absl::StrCat("the keys of '", path, "'")));
    }
    const std::vector<Given> children = ChildrenOf(given);
    for (size_t i = 0; i < children.size(); ++i) {
      const size_t at =
          wanted.kind <= Kind::kList
              ? i
              : std::ranges::find(keys, wanted.keys[i]) - keys.begin();
      WICK_RETURN_IF_ERROR(Match(wanted.children[i], children[at],
                                 ir::JoinPath(path, wanted.StepTo(i))));
    }
    return absl::OkStatus();
  }

  const ir::Method& method_;
  const Arguments& arguments_;
  std::vector<Given> positional_;
  std::vector<Given> keywords_;
  std::vector<GivenContainer> containers_;
  size_t next_ = 0;
  Stack inputs_;
};

using Symbols = absl::flat_hash_map<std::string_view, int64_t>;

// These return what is wrong, or nothing.
std::string CheckSize(const ir::SizeExpr& wanted, int64_t size,
                      Symbols& symbols) {
  int64_t expected = wanted.constant().value_or(size);
  if (wanted.symbol()) {
    expected = symbols.try_emplace(*wanted.symbol(), size).first->second;
  }
  return size == expected ? "" : absl::StrCat(expected, ", but has ", size);
}

std::string CheckTensor(const ir::Type& type, const at::Tensor& tensor,
                        const DeviceMap& devices, Symbols& symbols) {
  if (!tensor.defined() || tensor.is_nested() ||
      tensor.layout() != c10::kStrided) {
    return "must be a dense tensor";
  }
  if (tensor.scalar_type() != ir::ToScalarType(type.dtype())) {
    std::optional<ir::DType> dtype = ir::ToDType(tensor.scalar_type());
    return absl::StrCat(
        "must have dtype ", TorchNameOf(type.dtype()), ", but has ",
        dtype ? TorchNameOf(*dtype) : c10::toString(tensor.scalar_type()));
  }
  if (tensor.dim() != type.rank()) {
    return absl::StrCat("must have rank ", type.rank(), ", but has rank ",
                        tensor.dim(), " (shape [",
                        absl::StrJoin(tensor.sizes(), ", "), "])");
  }
  const c10::Device device = devices.Map(type.device());
  if (tensor.device().type() != device.type() ||
      (device.has_index() && !device.is_cpu() && tensor.device() != device)) {
    return absl::StrCat("must be on ", device.str(), ", but is on ",
                        tensor.device().str());
  }
  for (int d = 0; d < type.rank(); ++d) {
    std::string fault = CheckSize(type.sizes()[d], tensor.size(d), symbols);
    if (!fault.empty()) return absl::StrCat("must have size(", d, ") ", fault);
  }
  return "";
}

std::string CheckValue(const ir::Type& type, const c10::IValue& value,
                       const DeviceMap& devices, Symbols& symbols) {
  using enum ir::Type::Kind;
  if (type.is_tensor() && value.isTensor()) {
    return CheckTensor(type, value.toTensor(), devices, symbols);
  }
  if (type.kind() == kInt && value.isInt()) {
    std::string fault = CheckSize(type.int_value(), value.toInt(), symbols);
    return fault.empty() ? "" : "must have the value " + fault;
  }
  if ((type.kind() == kFloat && value.isDouble()) ||
      (type.kind() == kBool && value.isBool()) ||
      (type.kind() == kAnyTensor && value.isTensor()) ||
      ((type.kind() == kNone || type.kind() == kOptional) && value.isNone())) {
    return "";
  }
  if (type.kind() == kOptional)
    return CheckValue(type.elements()[0], value, devices, symbols);
  const bool is_list = type.kind() == kList && value.isList();
  if (is_list || (type.kind() == kTuple && value.isTuple() &&
                  value.toTupleRef().size() == type.elements().size())) {
    const c10::ArrayRef<c10::IValue> items =
        is_list ? value.toListRef()
                : value.toTupleRef().elements().asArrayRef();
    std::string fault;
    for (size_t i = 0; i < items.size() && fault.empty(); ++i)
      fault = CheckValue(type.elements()[is_list ? 0 : i], items[i], devices,
                         symbols);
    return fault;
  }
  return absl::StrCat("must be ",
                      type.is_tensor()      ? "a tensor"
                      : type.kind() == kInt ? "an int"
                                            : "a " + type.ToString(),
                      ", but is ", DescribeValue(value));
}

// From the leaves of a list of any length, those of each item.
std::vector<Stack> RowsOf(c10::ArrayRef<c10::IValue> columns) {
  std::vector<Stack> rows(columns.empty() ? 0 : columns[0].toListRef().size());
  for (const c10::IValue& column : columns) {
    const c10::ArrayRef<c10::IValue> entries = column.toListRef();
    TORCH_CHECK(entries.size() == rows.size(),
                "the parts of a list's items differ in number");
    for (size_t i = 0; i < rows.size(); ++i) rows[i].push_back(entries[i]);
  }
  return rows;
}

class Nester {
 public:
  Nester(const Stack& containers, const ContainerNumbers& numbers)
      : containers_(containers), numbers_(numbers) {}

  c10::IValue Nest(const Tree& tree, const c10::IValue*& leaf) const {
    if (tree.kind == Kind::kLeaf) {
      const c10::IValue& value = *leaf++;
      if (tree.class_name.empty() || !value.isList()) return value;
      return c10::ivalue::Tuple::create(value.toListRef().vec());
    }
    if (!tree.is_container()) return ir::ToIValue(tree.constant);
    Stack children = Children(tree, leaf);
    if (ir::HasChanges(tree)) return children[0];
    if (tree.kind == Kind::kTuple)
      return c10::ivalue::Tuple::create(std::move(children));
    const std::optional<ir::Argument> argument = ir::ArgumentBehind(tree);
    if (!argument || !numbers_.contains(argument->path)) {
      if (tree.kind == Kind::kList) return ir::ListOf(children);
      return Fill(
          c10::impl::GenericDict(c10::AnyType::get(), c10::AnyType::get()),
          tree, children);
    }
    const c10::IValue& given = containers_.at(numbers_.at(argument->path));
    return argument->is_changed ? Fill(given, tree, children) : given;
  }

 private:
  Stack Children(const Tree& tree, const c10::IValue*& leaf) const {
    Stack children;
    if (!ir::IsRepeated(tree)) {
      for (const Tree& child : tree.children)
        children.push_back(Nest(child, leaf));
      return children;
    }
    const c10::ArrayRef<c10::IValue> columns(leaf, tree.CountLeaves());
    leaf = columns.end();
    for (const Stack& row : RowsOf(columns)) {
      const c10::IValue* own = row.data();
      children.push_back(Nest(tree.children.at(0), own));
    }
    return children;
  }

  static c10::IValue Fill(c10::IValue container, const Tree& tree,
                          const Stack& children) {
    if (tree.kind == Kind::kList) {
      const c10::impl::GenericList list = container.toList();
      list.clear();
      for (const c10::IValue& child : children) list.push_back(child);
      return container;
    }
    const c10::impl::GenericDict dict = container.toGenericDict();
    dict.clear();
    for (size_t i = 0; i < children.size(); ++i) {
      const bool is_int = tree.keys[i].As<int64_t>() != nullptr;
      dict.insert(is_int ? ir::ToIValue(tree.keys[i]) : tree.StepTo(i),
                  children[i]);
    }
    return container;
  }

  const Stack& containers_;
  const ContainerNumbers& numbers_;
};

}  // namespace

absl::StatusOr<Arguments> FlattenArguments(
    const std::vector<c10::IValue>& positional,
    const std::vector<std::pair<std::string, c10::IValue>>& keywords) {
  Arguments arguments;
  arguments.exact = false;
  for (const c10::IValue& value : positional) {
    WICK_ASSIGN_OR_RETURN(arguments.positional.children.emplace_back(),
                          Flatten(value, arguments));
  }
  for (const auto& [name, value] : keywords) {
    arguments.keywords.keys.emplace_back(name);
    WICK_ASSIGN_OR_RETURN(arguments.keywords.children.emplace_back(),
                          Flatten(value, arguments));
  }
  return arguments;
}

absl::StatusOr<Stack> BindArguments(const ir::Method& method,
                                    const Arguments& arguments,
                                    ContainerNumbers* numbers) {
  Binder binder(method, arguments);
  WICK_ASSIGN_OR_RETURN(Stack inputs, binder.Bind());
  if (numbers != nullptr)
    WICK_RETURN_IF_ERROR(binder.FindContainers(method.result, *numbers));
  return inputs;
}

absl::Status CheckInputs(const ir::Method& method, const ir::Function& function,
                         const DeviceMap& devices, const Stack& inputs) {
  const std::vector<ir::Value*>& wanted = function.body().arguments();
  if (inputs.size() != wanted.size()) {
    return Bad(method.name, "() takes ", wanted.size(), " inputs (",
               absl::StrJoin(method.InputPaths(), ", "), "), but got ",
               inputs.size());
  }
  Symbols symbols;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ir::Type& type = wanted[i]->type();
    const bool is_list =
        type.kind() == ir::Type::Kind::kList && inputs[i].isList();
    const c10::ArrayRef<c10::IValue> items =
        is_list ? inputs[i].toListRef() : c10::ArrayRef(inputs[i]);
    for (size_t item = 0; item < items.size(); ++item) {
      const std::string fault = CheckValue(is_list ? type.elements()[0] : type,
                                           items[item], devices, symbols);
      if (fault.empty()) continue;
      const std::string path = method.InputPaths()[i];
      return Bad("input '", is_list ? ir::PathOfItem(path, item) : path, "' ",
                 fault,
                 "; convert it, or capture the model again with such an input");
    }
  }
  return absl::OkStatus();
}

c10::IValue NestResult(const ir::Tree& tree, const Stack& leaves,
                       const Stack& containers,
                       const ContainerNumbers& numbers) {
  const c10::IValue* leaf = leaves.data();
  return Nester(containers, numbers).Nest(tree, leaf);
}

}  // namespace wick::runtime
