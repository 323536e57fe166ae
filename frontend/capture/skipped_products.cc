#include "frontend/capture/skipped_products.h"

#include <optional>
#include <string_view>
#include <utility>

#include "ATen/core/Tensor.h"
#include "c10/util/accumulate.h"

namespace wick::capture {
namespace {

using c10::IValue;
using Sizes = std::vector<int64_t>;

constexpr std::string_view kLinear = "aten.linear.default";
constexpr std::string_view kConvolution = "aten.conv2d.default";

struct Skipping {
  int64_t least_work = 0;
  std::function<void()> give_up;
  bool has_skipped = false;
};

thread_local Skipping skipping;

// With other operands, a result's dtype or strides are harder to foresee.
bool IsPlain(const at::Tensor& tensor) {
  return tensor.is_cpu() && tensor.layout() == at::kStrided &&
         !tensor.is_nested() && tensor.scalar_type() == at::kFloat &&
         tensor.numel() > 0 && tensor.is_contiguous() &&
         tensor.suggest_memory_format() == at::MemoryFormat::Contiguous;
}

bool SuitsAsBias(const IValue& bias, int64_t channels) {
  if (bias.isNone() || !bias.toTensor().defined()) return true;
  return IsPlain(bias.toTensor()) && bias.toTensor().dim() == 1 &&
         bias.toTensor().size(0) == channels;
}

// These give nothing for a call that may fail, which is left to do so.
std::optional<Sizes> LinearSizes(const at::Tensor& input,
                                 const at::Tensor& weight) {
  if (input.dim() < 2 || weight.dim() != 2 || input.size(-1) != weight.size(1))
    return std::nullopt;
  Sizes sizes = input.sizes().vec();
  sizes.back() = weight.size(0);
  return sizes;
}

std::optional<Sizes> ConvolutionSizes(const at::Tensor& input,
                                      const at::Tensor& weight,
                                      const std::vector<IValue>& values) {
  const int64_t groups = values[6].toInt();
  if (input.dim() != 4 || weight.dim() != 4 || groups < 1 ||
      weight.size(0) % groups != 0 ||
      input.size(1) != weight.size(1) * groups) {
    return std::nullopt;
  }
  Sizes sizes = {input.size(0), weight.size(0)};
  for (const int axis : {0, 1}) {
    auto option = [&](int index) -> int64_t {
      const c10::ArrayRef<IValue> items = values[index].toListRef();
      if (items.empty() || items.size() > 2) return -1;
      return items[axis % items.size()].toInt();
    };
    const int64_t stride = option(3), padding = option(4), dilation = option(5);
    const int64_t room = input.size(2 + axis) + 2 * padding -
                         dilation * (weight.size(2 + axis) - 1) - 1;
    if (stride < 1 || padding < 0 || dilation < 1 || room < 0)
      return std::nullopt;
    sizes.push_back(room / stride + 1);
  }
  return sizes;
}

}  // namespace

void StartSkippingProducts(int64_t least_work, std::function<void()> give_up) {
  skipping = {least_work, std::move(give_up)};
}

void StopSkippingProducts() { skipping = {}; }

bool& HasSkippedProduct() { return skipping.has_skipped; }

bool MaySkipProduct(const ir::Node& node) {
  return skipping.give_up && !node.mode.autocast &&
         (node.IsOperator(kLinear) || node.IsOperator(kConvolution));
}

bool TrySkippingProduct(const ir::Node& node, std::vector<IValue>& values) {
  const at::Tensor &input = values[0].toTensor(),
                   &weight = values[1].toTensor();
  if (!IsPlain(input) || !IsPlain(weight)) return false;
  const std::optional<Sizes> sizes =
      node.IsOperator(kLinear) ? LinearSizes(input, weight)
                               : ConvolutionSizes(input, weight, values);
  if (!sizes || !SuitsAsBias(values[2], weight.size(0))) return false;
  const int64_t work_for_each = weight.numel() / weight.size(0);
  if (c10::multiply_integers(*sizes) < skipping.least_work / work_for_each)
    return false;
  values = {input.new_zeros(*sizes)};
  skipping.has_skipped = true;
  return true;
}

void RequireTrueNumbers() {
  if (skipping.has_skipped) skipping.give_up();
}

}  // namespace wick::capture
