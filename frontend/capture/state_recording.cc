#include "frontend/capture/state_recording.h"

#include <algorithm>

#include "frontend/capture/traced_tensor.h"
#include "ir/effects.h"
#include "ir/lists.h"
#include "ir/tensors.h"

namespace wick::capture {
namespace {

using c10::IValue;
using ir::NodeKind;
using ir::Type;

// Copies tensors, and keeps one that is given twice as one.
class Copier {
 public:
  IValue operator()(const IValue& value) {
    if (value.isList()) {
      std::vector<IValue> items;
      for (const IValue& item : value.toListRef())
        items.push_back((*this)(item));
      return ir::ListOf(items);
    }
    if (!value.isTensor()) return value;
    at::Tensor& copy = copies_[value.unsafeToTensorImpl()];
    if (!copy.defined()) copy = value.toTensor().detach().clone();
    return copy;
  }

 private:
  absl::flat_hash_map<const c10::TensorImpl*, at::Tensor> copies_;
};

// The operands that may become `value` as they are, or as a view.
std::vector<const ir::Value*> SourcesOf(const ir::Value& value) {
  const ir::Node* node = value.node() ? value.node() : value.region().owner();
  if (node == nullptr) return {};
  if (node->regions().empty()) {
    const ir::Effects effects = ir::EffectsOf(*node);
    return {effects.aliased.begin(), effects.aliased.end()};
  }
  const auto& peers =
      value.node() ? node->results() : value.region().arguments();
  const size_t index = std::ranges::find(peers, &value) - peers.begin();
  std::vector<const ir::Value*> sources;
  for (const ir::Node* giver :
       {node->kind() == NodeKind::kLoop ? node : &node->region(0).yield(),
        static_cast<const ir::Node*>(&node->region(1).yield())}) {
    if (index >= giver->operands().size()) continue;
    giver->operand(index).ForEachValue(
        [&](ir::Value* source) { sources.push_back(source); });
  }
  return sources;
}

}  // namespace

StateValue StateValue::Of(const IValue& plain) {
  if (plain.isTensor()) {
    absl::StatusOr<Type> type = ir::StaticTypeOf(plain.toTensor());
    TORCH_CHECK(type.ok(), type.status().message());
    return {*std::move(type), plain, {plain.toTensor()}};
  }
  if (!plain.isList()) {
    return {
        WithConstantsOnly(ir::TypeOf(ir::ToConstant(plain).value()).value()),
        plain};
  }
  StateValue list{Type::List(Type::None()), plain};
  for (const IValue& item : plain.toListRef()) {
    StateValue one = Of(item);
    one.type = Type::List(one.type);
    list.Widen(one);
  }
  return list;
}

bool StateValue::Widen(const StateValue& other) {
  const std::string before = type.ToString();
  const size_t count = weights.size();
  type = CommonType(type, other.type);
  for (const at::Tensor& weight : other.weights) {
    auto is_it = [&](const at::Tensor& own) { return own.is_same(weight); };
    if (std::ranges::none_of(weights, is_it)) weights.push_back(weight);
  }
  return type.ToString() != before || weights.size() != count;
}

void StateRecording::TakeOver(const std::string& name,
                              const at::Tensor& tensor) {
  const c10::impl::ExcludeDispatchKeyGuard beneath(kRecordingKey);
  ir::Weight& weight =
      recorder_.program_.weights.at(recorder_.OutsiderFor(tensor, name).weight);
  weight.data = weight.data->Snapshot();
  recorder_.taken_over_[tensor.storage().unsafeGetStorageImpl()] = name;
}

void StateRecording::Declare(const std::string& name, const StateValue& value,
                             bool is_optional, const IValue& start) {
  const c10::impl::ExcludeDispatchKeyGuard beneath(kRecordingKey);
  ir::State& state = recorder_.program_.states[name];
  state.type = is_optional ? Type::Optional(value.type) : value.type;
  if (start.isTensor()) {
    state.initial_weight = recorder_.OutsiderFor(start.toTensor(), name).weight;
  } else {
    state.initial_value = ir::ToConstant(start).value();
  }
  recorder_.weights_in_states_[name] = value.weights;
}

std::vector<IValue> StateRecording::Read(
    const std::vector<std::pair<std::string, IValue>>& examples) {
  const c10::impl::ExcludeDispatchKeyGuard beneath(kRecordingKey);
  Copier copy;
  std::vector<IValue> values;
  for (const auto& [name, example] : examples) {
    const Type& declared = recorder_.program_.states.at(name).type;
    const bool is_optional = declared.kind() == Type::Kind::kOptional;
    Leaf leaf{{},
              is_optional ? declared.elements()[0] : declared,
              copy(example),
              !recorder_.weights_in_states_.at(name).empty()};
    ir::Node* node = trace_.Append(NodeKind::kReadState, name, {});
    if (is_optional) {
      node = trace_.Append(NodeKind::kPrimitive, "unwrap",
                           {node->AddResult(declared)});
    }
    leaf.operand = node->AddResult(leaf.type = recorder_.Complete(leaf));
    leaf.operand.value()->set_name(name.substr(name.find_last_of(".#") + 1));
    values.push_back(recorder_.Give(std::move(leaf)));
  }
  return values;
}

void StateRecording::Write(const std::string& name, const IValue& value) {
  trace_.Append(NodeKind::kWriteState, name,
                {recorder_.TakeLeaf(value, *trace_.path()).operand});
}

StateValue StateRecording::Describe(const IValue& traced) {
  const Leaf leaf = recorder_.TakeLeaf(traced, *trace_.path());
  const c10::impl::ExcludeDispatchKeyGuard beneath(kRecordingKey);
  // The end of the path undoes its writes to the example.
  StateValue value{WithConstantsOnly(leaf.type), Copier()(leaf.example)};
  if (!leaf.is_protected) return value;
  leaf.operand.ForEachValue([&](ir::Value* part) {
    value.Widen({value.type, {}, WeightsBehind(*part, leaf.example)});
  });
  return value;
}

std::vector<at::Tensor> StateRecording::WeightsBehind(
    const ir::Value& value, const IValue& example) const {
  absl::flat_hash_set<const ir::Value*> seen = {&value};
  std::vector<const ir::Value*> pending = {&value};
  std::vector<at::Tensor> weights;
  bool is_one_path = true;
  while (!pending.empty()) {
    const ir::Value& next = *pending.back();
    pending.pop_back();
    const ir::Node* node = next.node();
    is_one_path &= node != nullptr && node->regions().empty();
    if (node != nullptr && node->kind() == NodeKind::kReadState) {
      const auto& held = recorder_.weights_in_states_.at(node->name());
      weights.insert(weights.end(), held.begin(), held.end());
      is_one_path = false;
    }
    for (const ir::Value* source : SourcesOf(next)) {
      if (seen.insert(source).second) pending.push_back(source);
    }
  }
  // On one path the example tells better than the operators' schemas.
  std::vector<at::Tensor> certain;
  for (const auto& [impl, outsider] : recorder_.outsiders_) {
    if (!seen.contains(outsider.value)) continue;
    weights.push_back(outsider.tensor);
    if (example.isTensor() && example.toTensor().is_alias_of(outsider.tensor))
      certain.push_back(outsider.tensor);
  }
  return is_one_path && !certain.empty() ? certain : weights;
}

}  // namespace wick::capture
