#include "runtime/plan_frame.h"

#include <algorithm>
#include <utility>

#include "ATen/EmptyTensor.h"
#include "absl/container/fixed_array.h"
#include "absl/container/flat_hash_map.h"
#include "ir/lists.h"
#include "ir/tensors.h"
#include "runtime/plan/threads.h"
#include "runtime/stopping.h"

namespace wick::runtime {
namespace {

using plan::Buffer;
using plan::Symbol;
using plan::View;

c10::IntArrayRef Ref(const plan::Dims& dims) {
  return {dims.data(), dims.size()};
}

// Whether its memory holds its numbers, and no subclass or transform has a say.
bool IsPlain(const at::Tensor& tensor) {
  constexpr c10::DispatchKeySet kPlain(
      {c10::DispatchKey::CPU, c10::DispatchKey::ADInplaceOrView,
       c10::DispatchKey::AutogradCPU, c10::DispatchKey::AutocastCPU});
  return tensor.defined() && tensor.is_cpu() &&
         (tensor.key_set() | kPlain) == kPlain;
}

bool Holds(const c10::IValue& value, const Symbol& expected) {
  if (const View* view = expected.As<View>()) {
    if (!value.isTensor() || !IsPlain(value.toTensor())) return false;
    const at::Tensor& tensor = value.toTensor();
    return tensor.sizes() == Ref(view->sizes) &&
           tensor.strides() == Ref(view->strides) &&
           tensor.scalar_type() == ir::ToScalarType(view->dtype);
  }
  const Symbol found = Describe(value);
  if (!found || !expected) return !found && !expected;
  return found.As<ir::Operand>() &&
         *found.As<ir::Operand>() == *expected.As<ir::Operand>();
}

// Makes the values that a plan leaves behind.
class Results {
 public:
  Results(const plan::Plan& plan, std::span<const at::Tensor> weights,
          const Stack& frame)
      : plan_(plan), weights_(weights), frame_(frame) {}

  c10::IValue Make(const Symbol& symbol) {
    if (const auto* slot = symbol.As<plan::Slot>()) return frame_[slot->number];
    if (const auto* weight = symbol.As<const plan::Weight*>()) {
      return weights_[(*weight)->number];
    }
    if (const auto* constant = symbol.As<ir::Operand>()) {
      return ir::ToIValue(*constant);
    }
    if (const auto* items = symbol.As<Symbol::List>()) {
      Stack values;
      for (const Symbol& item : *items) values.push_back(Make(item));
      return ir::ListOf(values);
    }
    const View* view = symbol.As<View>();
    if (view == nullptr) return {};
    if (view->identity == 0) return Base(view->address.buffer);
    at::Tensor& tensor = tensors_[view->identity];
    if (!tensor.defined()) tensor = MakeView(*view);
    return tensor;
  }

  const at::Tensor& Base(int index) {
    const Buffer& buffer = plan_.buffers[index];
    if (buffer.kind == Buffer::Kind::kInput)
      return frame_[buffer.source].toTensor();
    if (buffer.kind == Buffer::Kind::kWeight) return weights_[buffer.source];
    at::Tensor& base = bases_[index];
    if (!base.defined())
      base = at::detail::empty_cpu({buffer.count}, c10::kFloat);
    return base;
  }

 private:
  at::Tensor MakeView(const View& view) {
    const int index = view.address.buffer;
    const bool is_first = plan_.buffers[index].kind == Buffer::Kind::kResult &&
                          !bases_.contains(index);
    if (is_first && view.count() == plan_.buffers[index].count &&
        view.IsDense()) {
      return bases_[index] = at::detail::empty_strided_cpu(
                 Ref(view.sizes), Ref(view.strides), c10::kFloat);
    }
    const at::Tensor& base = Base(index);
    return base.as_strided(Ref(view.sizes), Ref(view.strides),
                           base.storage_offset() + view.address.offset);
  }

  const plan::Plan& plan_;
  std::span<const at::Tensor> weights_;
  const Stack& frame_;
  absl::flat_hash_map<int, at::Tensor> bases_;    // By buffer.
  absl::flat_hash_map<int, at::Tensor> tensors_;  // By identity.
};

}  // namespace

Symbol Describe(const c10::IValue& value) {
  if (value.isInt()) return ir::Operand(value.toInt());
  if (value.isBool()) return ir::Operand(value.toBool());
  if (value.isDouble()) return ir::Operand(value.toDouble());
  if (value.isNone()) return ir::Operand();
  if (!value.isTensor() || !IsPlain(value.toTensor())) return {};
  const at::Tensor& tensor = value.toTensor();
  const std::optional<ir::DType> dtype = ir::ToDType(tensor.scalar_type());
  if (!dtype) return {};
  return View{{},
              *dtype,
              {tensor.sizes().begin(), tensor.sizes().end()},
              {tensor.strides().begin(), tensor.strides().end()}};
}

bool Suits(const plan::Plan& plan, const Stack& frame) {
  return std::ranges::all_of(plan.inputs, [&](const auto& input) {
    return Holds(frame[input.first], input.second);
  });
}

void Execute(const plan::Plan& plan, std::span<const at::Tensor> weights,
             plan::ArenaPool& arenas, Stack& frame) {
  Results results(plan, weights, frame);
  Stack values;
  values.reserve(plan.outputs.size());
  for (const auto& [slot, symbol] : plan.outputs) {
    values.push_back(results.Make(symbol));
  }
  const int threads = plan::AvailableThreads();
  plan::Arena arena =
      arenas.Take((plan.arena + threads * plan.scratch) * sizeof(float));
  auto* floats = reinterpret_cast<float*>(arena.pages.data());
  absl::FixedArray<void*, 64> addresses(plan.buffers.size());
  for (size_t i = 0; i < addresses.size(); ++i) {
    const Buffer& buffer = plan.buffers[i];
    addresses[i] =
        buffer.kind == Buffer::Kind::kInner
            ? floats + buffer.place
            : const_cast<void*>(buffer.kind == Buffer::Kind::kWeight
                                    ? buffer.data
                                    : results.Base(i).const_data_ptr());
  }
  const plan::Memory memory{addresses.data(), floats + plan.arena, plan.scratch,
                            threads};
  const StopScope* stop = StopScope::Innermost();
  for (const plan::Step& step : plan.steps) {
    if (stop != nullptr) stop->ThrowToStop();
    step.run(memory);
  }
  arenas.GiveBack(std::move(arena));
  for (size_t i = 0; i < values.size(); ++i) {
    frame[plan.outputs[i].first] = std::move(values[i]);
  }
}

}  // namespace wick::runtime
