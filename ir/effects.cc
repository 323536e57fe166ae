#include "ir/effects.h"

#include <algorithm>
#include <span>
#include <string_view>

#include "ir/gradient_operators.h"
#include "ir/operators.h"

namespace wick::ir {
namespace {

// A composite operator can return its input without its schema saying so, as
// `type_as` and `einsum` do. Beside pointwise ones and reductions, these are
// known to allocate their results.
constexpr std::string_view kFreshComposites[] = {"adaptive_avg_pool1d",
                                                 "adaptive_avg_pool2d",
                                                 "adaptive_avg_pool3d",
                                                 "adaptive_max_pool1d",
                                                 "argsort",
                                                 "avg_pool1d",
                                                 "batch_norm",
                                                 "bilinear",
                                                 "concat",
                                                 "concatenate",
                                                 "conv1d",
                                                 "conv2d",
                                                 "conv3d",
                                                 "conv_transpose1d",
                                                 "conv_transpose2d",
                                                 "conv_transpose3d",
                                                 "cosine_similarity",
                                                 "fake_quantize",
                                                 "group_norm",
                                                 "gru",
                                                 "gru_cell",
                                                 "index_select",
                                                 "instance_norm",
                                                 "layer_norm",
                                                 "linear",
                                                 "log_softmax",
                                                 "lstm",
                                                 "lstm_cell",
                                                 "matmul",
                                                 "max_pool1d",
                                                 "max_pool2d",
                                                 "max_pool3d",
                                                 "one_hot",
                                                 "outer",
                                                 "pad",
                                                 "prelu",
                                                 "repeat_interleave",
                                                 "rms_norm",
                                                 "rnn_relu",
                                                 "rnn_tanh",
                                                 "scaled_dot_product_attention",
                                                 "softmax",
                                                 "tile",
                                                 "upsample_bicubic2d",
                                                 "upsample_bilinear2d",
                                                 "upsample_nearest1d",
                                                 "upsample_nearest2d",
                                                 "where",
                                                 "_weight_norm",
                                                 "__and__",
                                                 "__or__",
                                                 "__xor__"};

// These return views of their input, although their schemas deny it.
constexpr std::string_view kUndeclaredViews[] = {
    "_unsafe_view", "conj_physical", "lift",
    "unsafe_chunk", "unsafe_split",  "unsafe_split_with_sizes"};

constexpr std::string_view kSeeStrides[] = {"_reshape_alias",
                                            "_reshape_alias_copy",
                                            "_unsafe_view",
                                            "as_strided",
                                            "as_strided_",
                                            "as_strided_copy",
                                            "as_strided_scatter",
                                            "is_contiguous",
                                            "is_set_to",
                                            "resize",
                                            "resize_",
                                            "resize_as",
                                            "resize_as_",
                                            "set",
                                            "set_",
                                            "storage_offset",
                                            "stride",
                                            "sym_is_contiguous",
                                            "sym_storage_offset",
                                            "sym_stride",
                                            "view",
                                            "view_as",
                                            "view_as_complex",
                                            "view_as_complex_copy",
                                            "view_copy"};

// Arguments that normalization and fake quantization update without saying so.
constexpr std::string_view kRunningStatistics[] = {
    "running_mean", "running_var", "running_min", "running_max"};

// One of these as false or zero turns off an operator's updates and randomness.
constexpr std::string_view kSwitches[] = {
    "train", "training", "use_input_stats", "dropout", "dropout_p"};

bool Lists(std::span<const std::string_view> names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

void AppendTensors(const Operand& operand, std::vector<Value*>& values) {
  operand.ForEachValue([&](Value* value) {
    if (value->type().holds_tensors()) values.push_back(value);
  });
}

std::vector<Value*> TensorsOf(const Node& node) {
  std::vector<Value*> tensors;
  for (const Operand& operand : node.operands())
    AppendTensors(operand, tensors);
  return tensors;
}

Effects Anything(const Node& node) {
  return {TensorsOf(node), TensorsOf(node), true, true, true, true, true};
}

bool IsSwitchedOff(const Node& node, const OperatorSchema& schema) {
  return std::ranges::any_of(schema.arguments, [&](const auto& argument) {
    if (!Lists(kSwitches, argument.name)) return false;
    const Operand& setting = ArgumentOf(node, argument.name);
    return setting == false || setting.AsReal() == 0.0;
  });
}

Effects EffectsOfOperator(const Node& node) {
  const OperatorSchema* schema = FindOperator(node.name());
  if (schema == nullptr) return Anything(node);
  std::string_view name = schema->base_name;
  if (!name.starts_with("aten.") && !name.starts_with("wick.")) {
    return Anything(node);
  }
  name.remove_prefix(name.find('.') + 1);

  Effects effects;
  const bool is_off = IsSwitchedOff(node, *schema);
  // The forms that decomposing makes return the statistics, or leave them be.
  const bool keeps_statistics = name.ends_with("_functional") ||
                                name.ends_with("_no_training") ||
                                name.ends_with("_no_update");
  const size_t count =
      std::min(node.operands().size(), schema->arguments.size());
  for (size_t i = 0; i < count; ++i) {
    const OperatorSchema::Argument& argument = schema->arguments[i];
    if (argument.is_aliased) AppendTensors(node.operand(i), effects.aliased);
    // The observer of fake quantization also rewrites its scale.
    const bool is_statistic =
        Lists(kRunningStatistics, argument.name) ||
        (schema->IndexOf("running_min") &&
         (argument.name == "scale" || argument.name == "zero_point"));
    if (argument.is_written || (is_statistic && !is_off && !keeps_statistics)) {
      AppendTensors(node.operand(i), effects.written);
    }
  }
  const bool is_fresh = Lists(kFreshComposites, name) || schema->is_reduction ||
                        (schema->is_pointwise && !schema->may_hide_effects);
  if (effects.aliased.empty() &&
      (Lists(kUndeclaredViews, name) || (schema->is_composite && !is_fresh))) {
    effects.aliased = TensorsOf(node);
  }
  // Its schema hides that `self` takes over the source's memory.
  if (name == "set_") effects.aliased = TensorsOf(node);
  effects.may_copy = schema->is_composite && !effects.aliased.empty() &&
                     effects.written.empty();
  effects.draws_random = schema->is_seeded && !is_off;
  // A custom backward need not be linear, so two of them cannot become one.
  effects.must_run = (schema->result_count == 0 && effects.written.empty()) ||
                     node.IsOperator(kCustomBackward);
  // Random numbers fill a tensor in the order of its memory.
  effects.sees_strides = Lists(kSeeStrides, name) || effects.draws_random;
  return effects;
}

Effects EffectsOfPrimitive(const Node& node) {
  using enum Primitive;
  const Primitive primitive = *node.primitive();
  Effects effects;
  if (primitive >= kList && primitive != kLen && primitive != kIsNone &&
      primitive != kToList) {
    effects.aliased = TensorsOf(node);
  }
  // Python saw the number of items, whether or not it used them.
  effects.must_run = primitive == kUnpack || primitive == kUnwrap;
  effects.sees_strides = primitive == kStride || primitive == kStorageOffset ||
                         primitive == kIsContiguous;
  return effects;
}

}  // namespace

Effects EffectsOf(const Node& node) {
  Effects effects;
  switch (node.kind()) {
    case NodeKind::kOperator:
      return EffectsOfOperator(node);
    case NodeKind::kPrimitive:
      return EffectsOfPrimitive(node);
    case NodeKind::kCall:
      return Anything(node);
    case NodeKind::kWriteState:
      effects.sees_strides = true;  // A later call may look at them.
      [[fallthrough]];
    case NodeKind::kGuard:
    case NodeKind::kRaise:
    case NodeKind::kYield:
      effects.must_run = true;
      break;
    case NodeKind::kParam:
    case NodeKind::kReadState:
    case NodeKind::kIf:
    case NodeKind::kLoop:
      break;
  }
  return effects;
}

}  // namespace wick::ir
