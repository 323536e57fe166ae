#include "runtime/kernels/ending.h"

#include <algorithm>
#include <string>
#include <utility>

namespace wick::plan {
namespace {

using simd::Function;
using enum Function;

struct NamedActivation {
  std::string_view name;
  Function function;
};

constexpr NamedActivation kActivations[] = {
    {"none", kCopy},           {"relu", kRelu},
    {"relu6", kRelu6},         {"gelu", kGelu},
    {"gelu_tanh", kGeluTanh},  {"silu", kSilu},
    {"sigmoid", kSigmoid},     {"tanh", kTanh},
    {"hardswish", kHardswish}, {"hardsigmoid", kHardsigmoid}};

}  // namespace

Symbol PlanEnding(Builder& builder, const View& output, int64_t channels,
                  const Symbol& bias, Arguments last_two,
                  absl::FunctionRef<bool(const Ending&)> add_product) {
  const View* residual = last_two[0].floats();
  const auto* named =
      std::ranges::find(kActivations, *last_two[1].Constant<std::string>(),
                        &NamedActivation::name);
  if (named == std::end(kActivations) || !(residual || last_two[0].is_none()) ||
      (bias.floats() ? bias.floats()->sizes != Dims{channels}
                     : !bias.is_none())) {
    return {};
  }
  Ending ending{.output = output.address};
  if (bias.floats())
    ending.bias = builder.WithStrides(*bias.floats(), {1}).address;
  if (residual == nullptr || residual->sizes == output.sizes) {
    if (residual) {
      ending.residual = builder.WithStrides(*residual, output.strides).address;
    }
    ending.activation = named->function;
    return add_product(ending) ? output : Symbol();
  }
  // A residual that broadcasts is added afterwards, and so the activation too.
  if (!add_product(ending)) return {};
  const std::optional<View> sum = builder.TryMap(kAdd, {output, *residual});
  if (!sum || named->function == kCopy) return sum;
  return builder.Map(named->function, {*sum});
}

}  // namespace wick::plan
