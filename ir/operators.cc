#include "ir/operators.h"

#include <algorithm>
#include <mutex>

#include "ATen/core/dispatch/Dispatcher.h"
#include "absl/container/node_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "ir/tensors.h"
#include "torch/library.h"

namespace wick::ir {
namespace {

// Schemas alone: the runtime makes a kernel for each such node.
TORCH_LIBRARY_FRAGMENT(wick, library) {
  library.def(
      "linear(Tensor input, Tensor weight, Tensor? bias=None, "
      "Tensor? residual=None, str activation='none', Tensor? scales=None) "
      "-> Tensor");
  library.def(
      "convolution(Tensor input, Tensor weight, Tensor? bias, int[] stride, "
      "int[] padding, int[] dilation, int groups, Tensor? residual=None, "
      "str activation='none') -> Tensor");
}

struct Entry {
  c10::OperatorHandle handle;
  OperatorSchema schema;
};

class Table {
 public:
  static Table& Get() {
    static Table& table = *new Table();
    return table;
  }

  const OperatorSchema* Find(std::string_view name) {
    const std::lock_guard lock(mutex_);
    auto found = entries_.find(name);
    return found == entries_.end() ? nullptr : &found->second.schema;
  }

  const OperatorSchema& Add(const c10::OperatorHandle& handle,
                            OperatorSchema schema) {
    const std::lock_guard lock(mutex_);
    const std::string name = schema.name;
    auto [entry, is_new] =
        entries_.try_emplace(name, Entry{handle, std::move(schema)});
    if (is_new) entry->second.schema.handle = &entry->second.handle;
    return entry->second.schema;
  }

 private:
  std::mutex mutex_;
  absl::node_hash_map<std::string, Entry> entries_;
};

}  // namespace

std::optional<size_t> OperatorSchema::IndexOf(std::string_view argument) const {
  auto found = std::ranges::find(arguments, argument, &Argument::name);
  if (found == arguments.end()) return std::nullopt;
  return found - arguments.begin();
}

const OperatorSchema& SchemaOf(const c10::OperatorHandle& handle) {
  const c10::FunctionSchema& declared = handle.schema();
  OperatorSchema schema;
  schema.base_name = absl::StrReplaceAll(declared.name(), {{"::", "."}});
  schema.name = absl::StrCat(
      schema.base_name, ".",
      declared.overload_name().empty() ? "default" : declared.overload_name());
  if (const OperatorSchema* known = Table::Get().Find(schema.name))
    return *known;

  for (const c10::Argument& argument : declared.arguments()) {
    OperatorSchema::Argument& entry = schema.arguments.emplace_back();
    entry.name = argument.name();
    entry.is_aliased = argument.alias_info() != nullptr;
    entry.is_written = entry.is_aliased && argument.alias_info()->isWrite();
    if (!argument.default_value()) continue;
    auto constant =
        ToConstant(*argument.default_value(), argument.real_type().get());
    if (constant.ok()) entry.default_value = *constant;
  }
  schema.result_count = declared.returns().size();
  schema.is_composite = handle.hasKernelForDispatchKey(
      c10::DispatchKey::CompositeImplicitAutograd);
  schema.is_pointwise = handle.hasTag(at::Tag::pointwise);
  schema.is_reduction = handle.hasTag(at::Tag::reduction);
  schema.is_seeded = handle.hasTag(at::Tag::nondeterministic_seeded);
  schema.changes_shape_in_place = handle.hasTag(at::Tag::inplace_view);
  schema.may_hide_effects = handle.hasTag(at::Tag::maybe_aliasing_or_mutating);
  return Table::Get().Add(handle, std::move(schema));
}

const OperatorSchema* FindOperator(std::string_view name) {
  if (const OperatorSchema* known = Table::Get().Find(name)) return known;
  const std::vector<std::string> parts = absl::StrSplit(name, '.');
  if (parts.size() != 3) return nullptr;
  auto handle = c10::Dispatcher::singleton().findSchema(
      {absl::StrCat(parts[0], "::", parts[1]),
       parts[2] == "default" ? "" : parts[2]});
  return handle ? &SchemaOf(*handle) : nullptr;
}

const Operand& ArgumentOf(const Node& node, std::string_view argument) {
  static const Operand& none = *new Operand();
  const OperatorSchema* schema = FindOperator(node.name());
  std::optional<size_t> index =
      schema ? schema->IndexOf(argument) : std::nullopt;
  if (!index) return none;
  if (*index < node.operands().size()) return node.operand(*index);
  const auto& fallback = schema->arguments[*index].default_value;
  return fallback ? *fallback : none;
}

std::string_view BaseNameOf(const Node& node) {
  if (node.kind() != NodeKind::kOperator) return {};
  return std::string_view(node.name()).substr(0, node.name().rfind('.'));
}

}  // namespace wick::ir
