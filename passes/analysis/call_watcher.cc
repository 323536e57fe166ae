#include "passes/analysis/call_watcher.h"

#include "absl/strings/str_cat.h"

namespace wick::analysis {

void AppendTensors(const std::string& name, const c10::IValue& value,
                   NamedTensors& tensors) {
  if (value.isTensor() && value.toTensor().defined()) {
    tensors.emplace_back(name, value.toTensor());
  }
  for (size_t i = 0; value.isList() && i < value.toListRef().size(); ++i) {
    AppendTensors(absl::StrCat(name, ".", i), value.toListRef()[i], tensors);
  }
}

CallWatcher::CallWatcher(std::vector<CallValues> watched, Callback callback)
    : callback_(std::move(callback)) {
  for (CallValues& values : watched) {
    for (const CallValues::Named& named : values.values) {
      held_[named.value].is_output |= values.are_outputs;
    }
    std::vector<CallValues>& at_node = watched_[values.node];
    at_node.push_back(std::move(values));
  }
}

void CallWatcher::Enter(const ir::Region& region, Values arguments) {
  Hold(region.arguments(), arguments);
}

void CallWatcher::Begin(const ir::Node& node, Values) { Show(node, false); }

void CallWatcher::End(const ir::Node& node, Values results) {
  Hold(node.results(), results);
  Show(node, true);
}

void CallWatcher::Hold(const std::vector<ir::Value*>& values, Values contents) {
  for (size_t i = 0; i < std::min(values.size(), contents.size()); ++i) {
    const auto found = held_.find(values[i]);
    if (found == held_.end()) continue;
    Held& held = found->second;
    if (held.is_output) held.strong = contents[i];
    NamedTensors tensors;
    AppendTensors("", contents[i], tensors);
    held.tensors.clear();
    for (const auto& [suffix, tensor] : tensors) {
      held.tensors.emplace_back(suffix, WeakTensor(tensor.getIntrusivePtr()));
    }
  }
}

void CallWatcher::Show(const ir::Node& node, bool are_outputs) {
  const auto found = watched_.find(&node);
  if (found == watched_.end()) return;
  for (const CallValues& values : found->second) {
    if (values.are_outputs != are_outputs) continue;
    NamedTensors tensors;
    for (const auto& [name, value] : values.values) {
      for (const auto& [suffix, weak] : held_.at(value).tensors) {
        if (auto alive = weak.lock()) {
          tensors.emplace_back(name + suffix, at::Tensor(std::move(alive)));
        }
      }
    }
    callback_(values, tensors);
  }
  for (const CallValues& values : found->second) {
    if (!are_outputs || !values.are_outputs) continue;
    for (const auto& [name, value] : values.values) {
      held_.at(value).strong = c10::IValue();
    }
  }
}

}  // namespace wick::analysis
