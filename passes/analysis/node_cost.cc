#include "passes/analysis/node_cost.h"

#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "ir/operators.h"
#include "passes/analysis/einsum_equation.h"

namespace wick::analysis {
namespace {

using ir::Operand;
using ir::SizeExpr;
using Sizes = std::span<const SizeExpr>;
using Count = std::optional<Flops>;

// The sizes from the end of a shape, or all but those.
Sizes Last(Sizes sizes, size_t count) {
  return sizes.last(std::min(count, sizes.size()));
}
Sizes AllButLast(Sizes sizes, size_t count) {
  return sizes.first(sizes.size() - std::min(count, sizes.size()));
}

struct Call {
  const Operand& operator[](std::string_view name) const {
    return ir::ArgumentOf(node, name);
  }
  Sizes SizesOf(const Operand& operand) const {
    return operand.value() ? Sizes(type_of(operand.value()).sizes()) : Sizes();
  }
  Sizes Input(size_t index = 0) const {
    return index < node.operands().size() ? SizesOf(node.operand(index))
                                          : Sizes();
  }
  // An operator with no result has written its first operand.
  Sizes Output() const {
    return node.results().empty() ? Input() : SizesOf(node.result());
  }
  Formula InputElements(size_t index = 0) const {
    return Formula::ProductOf(Input(index));
  }
  Formula OutputElements() const { return Formula::ProductOf(Output()); }

  const ir::Node& node;
  TypeLookup type_of;
};

// One operation on each result for each of the bias, residual and activation.
Flops WithEpilogue(const Call& call, const Formula& multiplications) {
  const Operand& activation = call["activation"];
  const int steps = !call["bias"].is_none() + !call["residual"].is_none() +
                    (!activation.is_none() && activation != Operand("none"));
  return {multiplications * 2, call.OutputElements() * steps};
}

Formula DotProducts(const Call& call, size_t left) {
  return call.OutputElements() * Formula::ProductOf(Last(call.Input(left), 1));
}

Count Product(const Call& call) {
  return WithEpilogue(call, DotProducts(call, 0));
}

// The weight's size is a number, where the input's may be a symbol.
Count Linear(const Call& call) {
  return WithEpilogue(call, DotProducts(call, 1));
}

Count AddedProduct(const Call& call) {
  return Flops{DotProducts(call, 1) * 2, call.OutputElements()};
}

Count SummedProducts(const Call& call) {
  return Flops{
      call.InputElements(1) * Formula::ProductOf(Last(call.Output(), 1)) * 2,
      call.OutputElements()};
}

Count GroupedProduct(const Call& call) {
  // With two matrices, the groups divide the dimension that is summed.
  if (call.Input(0).size() == 3 || call.Input(1).size() == 3) {
    return Product(call);
  }
  return WithEpilogue(
      call, call.InputElements() * Formula::ProductOf(Last(call.Input(1), 1)));
}

Count Bilinear(const Call& call) {
  const Formula second = Formula::ProductOf(Last(call.Input(1), 1));
  return WithEpilogue(call,
                      (DotProducts(call, 0) + call.OutputElements()) * second);
}

Count TensorDot(const Call& call) {
  const auto dims = call["dims_self"].AsInts();
  if (!dims) return std::nullopt;
  const Sizes input = call.Input();
  const auto rank = static_cast<int64_t>(input.size());
  Formula multiplications = call.OutputElements();
  for (const int64_t dim : *dims) {
    if (dim < -rank || dim >= rank) return std::nullopt;
    multiplications = multiplications * input[(dim + rank) % rank];
  }
  return Flops{multiplications * 2, 0};
}

Count Convolution(const Call& call) {
  const bool is_transposed =
      call["transposed"] == Operand(true) ||
      call.node.name().find("_transpose") != std::string::npos;
  const Sizes weight = call.Input(1);
  if (weight.empty()) return std::nullopt;
  return WithEpilogue(
      call, (is_transposed ? call.InputElements() : call.OutputElements()) *
                Formula::ProductOf(weight.subspan(1)));
}

constexpr int kSoftmaxSteps = 5;

// A mask saves nothing, as in PyTorch's own count.
Count Attention(const Call& call) {
  const Formula scores =
      Formula::ProductOf(AllButLast(call.Output(), 1)) *
      Formula::ProductOf(AllButLast(Last(call.Input(1), 2), 1));
  const Formula depth = Formula::ProductOf(Last(call.Input(0), 1)) +
                        Formula::ProductOf(Last(call.Input(2), 1));
  return Flops{scores * depth * 2, scores * (kSoftmaxSteps + 1)};
}

// Each step of each sequence meets each weight once.
Count Recurrent(const Call& call) {
  Operand::List weights = {call["w_ih"], call["w_hh"], call["weight0"],
                           call["weight1"]};
  if (!call["params"].is_none()) {
    const auto* listed = call["params"].As<Operand::List>();
    if (listed == nullptr) return std::nullopt;
    weights = *listed;
  }
  const Formula steps = Formula::ProductOf(AllButLast(call.Input(), 1));
  Flops flops;
  for (const Operand& weight : weights) {
    const Sizes sizes = call.SizesOf(weight);
    if (sizes.size() != 2) continue;
    flops += {steps * Formula::ProductOf(sizes) * 2, steps * sizes[0] * 2};
  }
  return flops;
}

// The sizes of an operand of `einsum`, but for those that are 1.
using Subscripts = std::map<int, SizeExpr>;

Formula Elements(const Subscripts& subscripts) {
  Formula elements = 1;
  for (const auto& [subscript, size] : subscripts) elements = elements * size;
  return elements;
}

// Contracts two operands at a time, from the left or as `path` says.
Count Einsum(const Call& call) {
  const std::optional<Equation> equation = EquationOf(call.node);
  if (!equation) return std::nullopt;
  std::deque<Subscripts> operands;
  for (const Equation::Term& term : equation->terms) {
    Subscripts& own = operands.emplace_back();
    const Sizes sizes = call.SizesOf(term.tensor);
    for (size_t d = 0; d < sizes.size(); ++d) {
      if (!sizes[d].SameAs(1)) own[term.subscripts[d]] = sizes[d];
    }
  }
  const auto is_needed = [&](int subscript) {
    return std::ranges::count(equation->result, subscript) > 0 ||
           std::ranges::any_of(operands, [&](const Subscripts& other) {
             return other.contains(subscript);
           });
  };
  Flops flops;
  // What only one side has is summed beforehand.
  const auto sum_alone = [&](Subscripts& own, const Subscripts& other) {
    const Formula before = Elements(own);
    if (std::erase_if(own, [&](const auto& entry) {
          return !other.contains(entry.first) && !is_needed(entry.first);
        }) > 0) {
      flops.other += before;
    }
  };
  const std::vector<int64_t> path =
      call["path"].AsInts().value_or(std::vector<int64_t>());
  const auto take = [&](size_t index) {
    Subscripts taken = std::move(operands[index]);
    operands.erase(operands.begin() + index);
    return taken;
  };
  for (size_t step = 0; operands.size() > 1; step += 2) {
    size_t first = 0, second = 1;
    if (step + 1 < path.size()) {
      first = std::min(path[step], path[step + 1]);
      second = std::max(path[step], path[step + 1]);
      if (first >= second || second >= operands.size()) return std::nullopt;
    }
    Subscripts right = take(second), left = take(first);
    sum_alone(left, right);
    sum_alone(right, left);
    left.merge(right);
    const Formula pairs = Elements(left);
    const bool contracts = std::erase_if(left, [&](const auto& entry) {
                             return !is_needed(entry.first);
                           }) > 0;
    flops += contracts ? Flops{pairs * 2, 0} : Flops{0, pairs};
    operands.insert(path.empty() ? operands.begin() : operands.end(),
                    std::move(left));
  }
  Subscripts result = take(0);
  sum_alone(result, {});
  return flops;
}

template <int kSteps>
Count PerInput(const Call& call) {
  return Flops{0, call.InputElements() * kSteps};
}

template <int kSteps>
Count PerOutput(const Call& call) {
  return Flops{0, call.OutputElements() * kSteps};
}

Count Free(const Call&) { return Flops(); }

Count Dropout(const Call& call) {
  return call["train"] == Operand(false) ? Free(call) : PerInput<2>(call);
}

Count BatchNorm(const Call& call) {
  return call["training"] == Operand(true) ? PerInput<5>(call)
                                           : PerInput<2>(call);
}

Count Pool(const Call& call) {
  std::optional<std::vector<int64_t>> window = call["kernel_size"].AsInts();
  if (!window || window->empty()) return std::nullopt;
  const std::string& name = call.node.name();
  window->resize(name[name.find("pool") + 4] - '0', window->back());
  Formula work = call.OutputElements();
  for (const int64_t extent : *window) work = work * extent;
  return Flops{0, work};
}

Count Distances(const Call& call) { return Flops{0, DotProducts(call, 0) * 3}; }

// One for each element that is added or reduced into the first operand.
Count Accumulate(const Call& call) {
  for (const char* name : {"source", "index", "values"}) {
    if (call[name].value() != nullptr) {
      return Flops{0, Formula::ProductOf(call.SizesOf(call[name]))};
    }
  }
  return std::nullopt;
}

Count IndexPut(const Call& call) {
  return call["accumulate"] == Operand(true) ? Accumulate(call) : Free(call);
}

Count EmbeddingBag(const Call& call) {
  return Flops{
      0, call.InputElements(1) * Formula::ProductOf(Last(call.Input(), 1))};
}

using Rule = Count (*)(const Call&);

const absl::flat_hash_map<std::string_view, Rule>& Rules() {
  static const auto& rules = *[] {
    auto* table = new absl::flat_hash_map<std::string_view, Rule>();
    const auto add = [&](Rule rule, std::string_view names) {
      for (const std::string_view name : absl::StrSplit(names, ' ')) {
        table->emplace(name, rule);
      }
    };
    add(Product,
        "_int_mm _scaled_mm bmm dot inner linalg_matmul linalg_vecdot "
        "matmul mm mv vdot");
    add(Linear, "linear");
    add(AddedProduct, "_addmm_activation addmm addmv baddbmm");
    add(SummedProducts, "addbmm");
    add(GroupedProduct, "_grouped_mm");
    add(Bilinear, "bilinear");
    add(TensorDot, "tensordot");
    add(Einsum, "einsum");
    add(Convolution,
        "_convolution _convolution_mode conv1d conv2d conv3d conv_transpose1d "
        "conv_transpose2d conv_transpose3d convolution");
    add(Attention,
        "_scaled_dot_product_attention_math "
        "_scaled_dot_product_cudnn_attention "
        "_scaled_dot_product_efficient_attention "
        "_scaled_dot_product_flash_attention "
        "_scaled_dot_product_flash_attention_for_cpu "
        "scaled_dot_product_attention");
    add(Recurrent,
        "gru gru_cell lstm lstm_cell mkldnn_rnn_layer rnn_relu rnn_relu_cell "
        "rnn_tanh rnn_tanh_cell");
    add(PerInput<kSoftmaxSteps>,
        "_log_softmax _safe_softmax _softmax cross_entropy_loss log_softmax "
        "softmax");
    add(PerInput<5>,
        "group_norm instance_norm layer_norm native_group_norm "
        "native_layer_norm");
    add(PerInput<4>, "_fused_rms_norm _weight_norm rms_norm");
    add(PerInput<3>,
        "binary_cross_entropy binary_cross_entropy_with_logits huber_loss "
        "kl_div l1_loss mse_loss smooth_l1_loss");
    add(PerInput<6>, "cosine_similarity");
    add(BatchNorm,
        "_batch_norm_no_update _batch_norm_with_update "
        "_native_batch_norm_legit _native_batch_norm_legit_functional "
        "_native_batch_norm_legit_no_training batch_norm native_batch_norm");
    add(Dropout,
        "alpha_dropout dropout feature_alpha_dropout feature_dropout "
        "native_dropout");
    add(Pool,
        "avg_pool1d avg_pool2d avg_pool3d max_pool1d max_pool1d_with_indices "
        "max_pool2d max_pool2d_with_indices max_pool3d "
        "max_pool3d_with_indices");
    add(PerInput<1>,
        "_adaptive_avg_pool2d _adaptive_avg_pool3d _unique2 "
        "adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d "
        "adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d allclose "
        "argsort argwhere bincount bucketize cummax cummin cumprod cumsum diff "
        "equal histc isin kthvalue linalg_norm logcumsumexp median mode "
        "multinomial nanmean nonzero nonzero_numpy sort topk trace "
        "unique_consecutive");
    add(PerOutput<1>,
        "__and__ __iand__ __ior__ __ixor__ __or__ __xor__ bernoulli complex "
        "divide exponential floor_divide ger greater hardswish isclose "
        "isfinite kron less log_sigmoid log_sigmoid_forward masked_fill "
        "multiply normal outer polar prelu searchsorted subtract uniform "
        "where");
    add(PerOutput<2>, "glu");
    add(PerOutput<4>,
        "fake_quantize fake_quantize_per_channel_affine "
        "fake_quantize_per_tensor_affine "
        "upsample_linear1d");
    add(PerOutput<8>, "grid_sampler grid_sampler_2d upsample_bilinear2d");
    add(PerOutput<16>, "upsample_trilinear3d");
    add(PerOutput<32>, "upsample_bicubic2d");
    add(Distances, "_cdist_forward cdist");
    add(Accumulate, "index_add index_reduce scatter_add scatter_reduce");
    add(IndexPut, "index_put");
    add(EmbeddingBag, "_embedding_bag embedding_bag");
    // These move or make numbers, and compute none.
    add(Free,
        "_local_scalar_dense _pack_padded_sequence _pad_packed_sequence "
        "_to_copy _unsafe_index _unsafe_view as_strided_scatter atleast_1d "
        "atleast_2d atleast_3d broadcast_tensors cat channel_shuffle clone "
        "concat concatenate constant_pad_nd copy diag diag_embed "
        "diagonal_scatter embedding empty_like fill flip full_like gather "
        "hstack im2col index index_copy index_fill index_select is_nonzero "
        "item lift_fresh_copy masked_scatter masked_select meshgrid new_empty "
        "new_full new_ones new_zeros one_hot ones_like pad pad_sequence "
        "pixel_shuffle pixel_unshuffle rand_like randint_like randn_like "
        "reflection_pad1d reflection_pad2d repeat repeat_interleave "
        "replication_pad1d replication_pad2d roll rot90 scatter select_scatter "
        "set slice_scatter stack take take_along_dim tile tril triu type_as "
        "unsafe_chunk unsafe_split upsample_nearest1d upsample_nearest2d "
        "upsample_nearest3d vstack zero zeros_like");
    add(Free,
        "custom_backward get_rng_state manual_seed missing_backward print "
        "refuse_gradient requires_grad set_requires_grad set_rng_state");
    return table;
  }();
  return rules;
}

bool TakesTensors(const ir::Node& node) {
  bool found = false;
  node.ForEachInput(
      [&](const ir::Value* input) { found |= input->type().holds_tensors(); });
  return found;
}

// For an operator without a rule of its own: what its schema tells.
Rule RuleByKind(const ir::Node& node, const ir::OperatorSchema& schema) {
  if (!TakesTensors(node) || schema.changes_shape_in_place ||
      schema.base_name.ends_with("_copy") ||
      schema.base_name.starts_with("aten._assert") ||
      schema.base_name.starts_with("aten.sym_")) {
    return Free;
  }
  if (schema.is_pointwise) return PerOutput<1>;
  if (schema.is_reduction) return PerInput<1>;
  const ir::OperatorSchema::Argument& first = schema.arguments.front();
  return first.is_aliased && !first.is_written ? Free : nullptr;
}

Rule RuleFor(const ir::Node& node) {
  std::string_view name = ir::BaseNameOf(node);
  const ir::OperatorSchema* schema = ir::FindOperator(node.name());
  const bool is_aten = absl::ConsumePrefix(&name, "aten.");
  if (schema == nullptr || (!is_aten && !absl::ConsumePrefix(&name, "wick."))) {
    return nullptr;
  }
  const bool is_in_place = name.ends_with('_') && !name.ends_with("__");
  if (is_in_place) name.remove_suffix(1);
  if (const auto found = Rules().find(name); found != Rules().end()) {
    return found->second;
  }
  if (const Rule rule = RuleByKind(node, *schema)) return rule;
  // Only the plain form of an operator may have been tagged.
  const ir::OperatorSchema* plain =
      ir::FindOperator(absl::StrReplaceAll(node.name(), {{"_.", "."}}));
  return plain != nullptr && plain->is_pointwise ? PerOutput<1> : nullptr;
}

}  // namespace

std::optional<Flops> FlopsOf(const ir::Node& node) {
  return FlopsOf(node, [](const ir::Value* value) -> const ir::Type& {
    return value->type();
  });
}

std::optional<Flops> FlopsOf(const ir::Node& node, TypeLookup type_of) {
  if (node.kind() != ir::NodeKind::kOperator) return Flops();
  const Rule rule = RuleFor(node);
  return rule != nullptr ? rule({node, type_of}) : std::nullopt;
}

Parameters::Parameters(const ir::Program& program) : program_(program) {
  for (const ir::WeightKey& key : program.keys)
    kinds_.emplace(key.weight, key.kind);
}

bool Parameters::Has(const std::string& weight) const {
  using enum ir::WeightKey::Kind;
  const auto kind = kinds_.find(weight);
  if (kind == kinds_.end()) return program_.frozen;
  return kind->second == kParameter || kind->second == kFixedParameter;
}

int64_t Parameters::CountFor(const ir::Node& node) const {
  std::set<std::string> weights;
  const auto add = [&](const ir::Node* source) {
    if (source != nullptr && source->kind() == ir::NodeKind::kParam &&
        Has(source->name())) {
      weights.insert(source->name());
    }
  };
  add(&node);
  node.ForEachInput([&](const ir::Value* input) { add(input->node()); });
  Formula count;
  for (const std::string& name : weights) {
    count += Formula::ProductOf(program_.weights.at(name).type.sizes());
  }
  return count.constant().value_or(0);
}

}  // namespace wick::analysis
