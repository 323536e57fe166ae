#include "runtime/refusals.h"

#include <algorithm>
#include <stdexcept>
#include <utility>
#include <vector>

#include "ATen/SequenceNumber.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "torch/csrc/autograd/function.h"
#include "torch/csrc/autograd/functions/utils.h"

namespace wick::runtime {
namespace {

namespace autograd = torch::autograd;

thread_local CallRefusals* current_call = nullptr;

class RefusedBackward final : public autograd::Node {
 public:
  RefusedBackward(std::string message, autograd::edge_list inputs)
      : Node(std::move(inputs)), message_(std::move(message)) {}

  std::string name() const override { return "RefusedBackward"; }

 private:
  autograd::variable_list apply(autograd::variable_list&&) override {
    throw std::runtime_error(message_);
  }

  std::string message_;
};

class RefusingHook final : public autograd::FunctionPreHook {
 public:
  RefusingHook(std::string message, uint32_t output)
      : message_(std::move(message)), output_(output) {}

  autograd::variable_list operator()(
      const autograd::variable_list& gradients) override {
    if (gradients.at(output_).defined()) throw std::runtime_error(message_);
    return gradients;
  }

 private:
  std::string message_;
  uint32_t output_;
};

void AddRefusingHook(const at::Tensor& made, std::string message) {
  const auto& node = made.grad_fn();
  node->add_tensor_pre_hook(
      std::make_unique<RefusingHook>(std::move(message), made.output_nr()));
}

c10::ArrayRef<c10::IValue> ItemsOf(const c10::IValue& value) {
  if (value.isTuple()) return value.toTupleRef().elements().asArrayRef();
  return value.isList() ? value.toListRef() : c10::ArrayRef<c10::IValue>();
}

void ForEachTensor(const c10::IValue& value,
                   absl::FunctionRef<void(const at::Tensor&)> visit) {
  if (value.isTensor() && value.toTensor().defined()) visit(value.toTensor());
  for (const c10::IValue& item : ItemsOf(value)) ForEachTensor(item, visit);
}

c10::IValue MapTensors(const c10::IValue& value,
                       absl::FunctionRef<at::Tensor(const at::Tensor&)> map) {
  if (value.isTensor()) return map(value.toTensor());
  if (ItemsOf(value).empty()) return value;
  std::vector<c10::IValue> items;
  for (const c10::IValue& item : ItemsOf(value))
    items.push_back(MapTensors(item, map));
  if (value.isTuple()) return c10::ivalue::Tuple::create(std::move(items));
  c10::impl::GenericList list(value.toList().elementType());
  for (c10::IValue& item : items) list.push_back(std::move(item));
  return list;
}

bool ReachesALeaf(const at::Tensor& tensor) {
  if (tensor.is_leaf()) return tensor.requires_grad();
  std::vector<const autograd::Node*> pending = {tensor.grad_fn().get()};
  absl::flat_hash_set<const autograd::Node*> seen;
  while (!pending.empty()) {
    const autograd::Node* node = pending.back();
    pending.pop_back();
    if (node == nullptr || !seen.insert(node).second) continue;
    if (node->next_edges().empty() &&
        dynamic_cast<const RefusedBackward*>(node) == nullptr) {
      return true;
    }
    for (const autograd::Edge& edge : node->next_edges())
      pending.push_back(edge.function.get());
  }
  return false;
}

}  // namespace

bool IsDifferentiable(const at::Tensor& tensor) {
  return tensor.is_floating_point() || tensor.is_complex();
}

bool RequiresGradients(const c10::IValue& value) {
  if (value.isTensor())
    return value.toTensor().defined() && value.toTensor().requires_grad();
  return std::ranges::any_of(ItemsOf(value), RequiresGradients);
}

bool LeadsToGradients(const c10::IValue& value) {
  bool leads = false;
  ForEachTensor(value, [&](const at::Tensor& tensor) {
    leads = leads || ReachesALeaf(tensor);
  });
  return leads;
}

at::Tensor WithFailingBackward(const at::Tensor& tensor, std::string message,
                               at::TensorList inputs) {
  at::Tensor alias = tensor.detach();
  autograd::set_history(
      alias, c10::make_intrusive<RefusedBackward>(
                 std::move(message), autograd::collect_next_edges(inputs)));
  return alias;
}

CallRefusals::CallRefusals()
    : outer_(std::exchange(current_call, this)),
      first_node_(at::sequence_number::peek()) {}

CallRefusals::~CallRefusals() { current_call = outer_; }

bool CallRefusals::HasMade(const at::Tensor& tensor) const {
  return !tensor.is_leaf() && tensor.grad_fn()->sequence_nr() >= first_node_;
}

void CallRefusals::Refuse(const at::Tensor& tensor, std::string message) {
  if (current_call == nullptr) return;
  // A hook on the caller's tensor would also fail the caller's other graphs.
  if (tensor.defined() && current_call->HasMade(tensor)) {
    AddRefusingHook(tensor, std::move(message));
  } else if (!current_call->message_) {
    current_call->message_ = std::move(message);
  }
}

void CallRefusals::RefuseAllResults(std::string message) {
  Refuse({}, std::move(message));
  if (current_call != nullptr) current_call->covers_all_results_ = true;
}

void CallRefusals::MarkWritten(std::span<const c10::IValue> values) const {
  if (!message_) return;
  for (const c10::IValue& value : values) {
    ForEachTensor(value, [&](const at::Tensor& tensor) {
      if (HasMade(tensor)) AddRefusingHook(tensor, *message_);
    });
  }
}

void CallRefusals::MarkResults(std::span<c10::IValue> results,
                               std::span<const c10::IValue> inputs) const {
  MarkWritten(results);
  if (!covers_all_results_) return;
  absl::flat_hash_map<const c10::TensorImpl*, at::Tensor> marked;
  for (const c10::IValue& input : inputs) {
    ForEachTensor(input, [&](const at::Tensor& tensor) {
      marked[tensor.unsafeGetTensorImpl()] = tensor;
    });
  }
  auto mark = [&](const at::Tensor& tensor) {
    if (!IsDifferentiable(tensor) || tensor.is_inference() || HasMade(tensor))
      return tensor;
    at::Tensor& twin = marked[tensor.unsafeGetTensorImpl()];
    if (!twin.defined()) twin = WithFailingBackward(tensor, *message_);
    return twin;
  };
  // Kept until the end, so that no address in `marked` is used again.
  const std::vector<c10::IValue> plain(results.begin(), results.end());
  for (c10::IValue& result : results) result = MapTensors(result, mark);
}

}  // namespace wick::runtime
