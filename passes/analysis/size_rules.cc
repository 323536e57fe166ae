#include "passes/analysis/size_rules.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_split.h"
#include "ir/operators.h"
#include "passes/analysis/einsum_equation.h"

namespace wick::analysis {
namespace {

using ir::Operand;
using ir::SizeExpr;
using Sizes = std::vector<SizeExpr>;

// A rule gives sizes of the wrong rank, such as none, if it cannot tell.
struct Call {
  const Operand& operator[](std::string_view name) const {
    return ir::ArgumentOf(node, name);
  }
  Sizes SizesOf(const Operand& operand) const {
    return known(operand).type.sizes();
  }
  Sizes Input(size_t index = 0) const {
    return index < node.operands().size() ? SizesOf(node.operand(index))
                                          : Sizes();
  }
  SizeExpr Int(const Operand& operand) const {
    return known(operand).type.int_value();
  }
  // A list of `count` ints, for which one alone may stand.
  Sizes Ints(std::string_view name, size_t count,
             const SizeExpr& absent) const {
    const auto* items = (*this)[name].As<Operand::List>();
    if (items == nullptr || items->empty()) {
      return Sizes(count, (*this)[name].value() ? SizeExpr::Unknown() : absent);
    }
    Sizes ints;
    ints.reserve(count);
    for (const Operand& item : *items) ints.push_back(Int(item));
    ints.resize(count, ints.back());
    return ints;
  }
  std::optional<size_t> Dim(std::string_view name, size_t count) const {
    const std::optional<int64_t> dim = Int((*this)[name]).constant();
    const auto limit = static_cast<int64_t>(count);
    if (!dim || *dim < -limit || *dim >= limit) return std::nullopt;
    return (*dim + limit) % limit;
  }

  const ir::Node& node;
  size_t result;
  size_t rank;
  KnownLookup known;
  SizeAlgebra& algebra;
};

SizeExpr Product(const Sizes& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), SizeExpr(1),
                         std::multiplies());
}

Sizes DropLast(Sizes sizes, size_t count) {
  sizes.resize(sizes.size() - std::min(count, sizes.size()));
  return sizes;
}

Sizes Joined(Sizes first, const Sizes& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Sizes Broadcast(const Call& call, Sizes a, Sizes b) {
  if (a.size() < b.size()) std::swap(a, b);
  const size_t shift = a.size() - b.size();
  for (size_t d = 0; d < b.size(); ++d) {
    a[d + shift] = call.algebra.Broadcast(a[d + shift], b[d]);
  }
  return a;
}

Sizes Pointwise(const Call& call) {
  Sizes sizes;
  for (const Operand& operand : call.node.operands()) {
    sizes = Broadcast(call, std::move(sizes), call.SizesOf(operand));
  }
  return sizes;
}

Sizes LikeFirst(const Call& call) {
  return call.result == 0 ? call.Input() : Sizes();
}

Sizes Reshape(const Call& call) {
  if (call["dtype"].As<ir::DType>()) return {};
  Sizes sizes = call.Ints(call["size"].is_none() ? "shape" : "size", call.rank,
                          SizeExpr::Unknown());
  const auto open = std::ranges::find(sizes, -1, &SizeExpr::constant);
  if (open != sizes.end()) {
    *open = 1;
    *open = FloorDiv(Product(call.Input()), Product(sizes));
  }
  return sizes;
}

Sizes Expand(const Call& call) {
  Sizes sizes = call.Ints("size", call.rank, SizeExpr::Unknown());
  const Sizes input = call.Input();
  for (size_t d = 1; d <= std::min(input.size(), sizes.size()); ++d) {
    SizeExpr& size = sizes[sizes.size() - d];
    if (size.SameAs(-1)) size = input[input.size() - d];
  }
  return sizes;
}

Sizes Slice(const Call& call) {
  Sizes sizes = call.Input();
  const std::optional<size_t> dim = call.Dim("dim", sizes.size());
  if (!dim) return {};
  const Operand &start = call["start"], &end = call["end"];
  SizeExpr& size = sizes[*dim];
  size = call.algebra.SliceLength(size, start.is_none() ? 0 : call.Int(start),
                                  end.is_none() ? size : call.Int(end),
                                  call.Int(call["step"]));
  return sizes;
}

// With tensors of integers. A mask gives a size that its numbers decide.
Sizes Index(const Call& call) {
  const auto* indices = call["indices"].As<Operand::List>();
  const Sizes input = call.Input();
  if (indices == nullptr || indices->size() > input.size()) return {};
  Sizes picked, kept;
  std::vector<size_t> dims;
  for (size_t d = 0; d < input.size(); ++d) {
    const ir::Value* index =
        d < indices->size() ? (*indices)[d].value() : nullptr;
    if (index == nullptr) {
      kept.push_back(input[d]);
      continue;
    }
    if (index->type().dtype() <= ir::DType::kU8) return {};
    picked = Broadcast(call, std::move(picked), call.SizesOf((*indices)[d]));
    dims.push_back(d);
  }
  if (dims.empty()) return {};
  const bool are_adjacent = dims.back() - dims.front() + 1 == dims.size();
  kept.insert(kept.begin() + (are_adjacent ? dims.front() : 0), picked.begin(),
              picked.end());
  return kept;
}

Sizes JoinList(const Call& call) {
  const Known list = call.known(call["tensors"]);
  const std::optional<size_t> dim = call.Dim("dim", call.rank);
  if (!call["tensors"].value() || !dim || list.type.elements().empty())
    return {};
  Sizes sizes = list.type.elements()[0].sizes();
  if (sizes.size() + 1 == call.rank) sizes.insert(sizes.begin() + *dim, 1);
  if (sizes.size() == call.rank) sizes[*dim] = sizes[*dim] * list.length;
  return sizes;
}

Sizes WithResidual(const Call& call, Sizes sizes) {
  return Broadcast(call, std::move(sizes), call.SizesOf(call["residual"]));
}

Sizes Linear(const Call& call) {
  const Sizes input = call.Input(), weight = call.Input(1);
  if (input.empty() || weight.empty()) return {};
  call.algebra.Equate(input.back(), weight.back());
  return WithResidual(call, Joined(DropLast(input, 1), DropLast(weight, 1)));
}

Sizes MatrixProduct(const Call& call, const Sizes& a, const Sizes& b) {
  if (a.empty() || b.empty()) return {};
  call.algebra.Equate(a.back(), b[b.size() > 1 ? b.size() - 2 : 0]);
  Sizes sizes = Broadcast(call, DropLast(a, 2), DropLast(b, 2));
  if (a.size() > 1) sizes.push_back(a[a.size() - 2]);
  if (b.size() > 1) sizes.push_back(b.back());
  return sizes;
}

Sizes Matmul(const Call& call) {
  return MatrixProduct(call, call.Input(0), call.Input(1));
}

Sizes AddedMatmul(const Call& call) {
  return MatrixProduct(call, call.Input(1), call.Input(2));
}

Sizes Attention(const Call& call) {
  const Sizes query = call.Input(0), key = call.Input(1), value = call.Input(2);
  if (query.size() < 2 || key.size() < 2 || value.size() < 2) return {};
  Sizes batch = DropLast(query, 2);
  for (Sizes other : {DropLast(key, 2), DropLast(value, 2)}) {
    if (call["enable_gqa"] == true && !other.empty()) other.back() = 1;
    batch = Broadcast(call, std::move(batch), std::move(other));
  }
  const SizeExpr &rows = query[query.size() - 2], &keys = key[key.size() - 2];
  call.algebra.Equate(query.back(), key.back());
  call.algebra.Equate(keys, value[value.size() - 2]);
  Broadcast(call, Joined(batch, {rows, keys}), call.SizesOf(call["attn_mask"]));
  return Joined(batch, {rows, value.back()});
}

Sizes Einsum(const Call& call) {
  const std::optional<Equation> equation = EquationOf(call.node);
  if (!equation) return {};
  std::map<int, SizeExpr> extents;
  for (const Equation::Term& term : equation->terms) {
    const Sizes sizes = call.SizesOf(term.tensor);
    for (size_t d = 0; d < sizes.size(); ++d) {
      SizeExpr& extent =
          extents.try_emplace(term.subscripts[d], 1).first->second;
      extent = call.algebra.Broadcast(extent, sizes[d]);
    }
  }
  Sizes sizes;
  sizes.reserve(call.rank);
  for (const int subscript : equation->result)
    sizes.push_back(extents[subscript]);
  return sizes;
}

// The spatial sizes after a window has slid over the input.
Sizes Slide(const Call& call, const Sizes& window, bool is_transposed) {
  const size_t count = window.size();
  const Sizes input = call.Input();
  if (input.size() <= count) return {};
  Sizes sizes(input.end() - count, input.end());
  if (call["padding"] == "same") return sizes;
  const bool has_stride = call["stride"] != Operand(Operand::List());
  const Sizes stride = has_stride ? call.Ints("stride", count, 1) : window,
              padding = call.Ints("padding", count, 0),
              dilation = call.Ints("dilation", count, 1),
              extra = call.Ints("output_padding", count, 0);
  for (size_t d = 0; d < count; ++d) {
    const SizeExpr reach = dilation[d] * (window[d] - 1) + 1 - padding[d] * 2;
    SizeExpr& size = sizes[d];
    if (is_transposed) {
      size = (size - 1) * stride[d] + reach + extra[d];
    } else if (call["ceil_mode"] == true) {
      // No window may start in the padding at the end.
      size = call.algebra.Smaller(
                 FloorDiv(size - reach + stride[d] - 1, stride[d]),
                 FloorDiv(size + padding[d] - 1, stride[d])) +
             1;
    } else {
      size = FloorDiv(size - reach, stride[d]) + 1;
    }
  }
  return sizes;
}

Sizes Convolution(const Call& call) {
  const Sizes input = call.Input(), weight = call.Input(1);
  if (weight.size() < 3 || input.size() + 1 < weight.size()) return {};
  const bool is_transposed =
      call["transposed"] == true ||
      call.node.name().starts_with("aten.conv_transpose");
  const Sizes window(weight.begin() + 2, weight.end());
  SizeExpr in = weight[1] * call.Int(call["groups"]), out = weight[0];
  if (is_transposed) std::swap(in, out);
  Sizes sizes = DropLast(input, window.size());
  call.algebra.Equate(std::exchange(sizes.back(), out), in);
  return WithResidual(call, Joined(sizes, Slide(call, window, is_transposed)));
}

Sizes Pool(const Call& call) {
  const std::string& name = call.node.name();
  const size_t count = name[name.find("pool") + 4] - '0';
  return Joined(
      DropLast(call.Input(), count),
      Slide(call, call.Ints("kernel_size", count, SizeExpr::Unknown()),
            /*is_transposed=*/false));
}

Sizes Upsample(const Call& call) {
  Sizes sizes = call.Input();
  if (sizes.size() < 3) return {};
  const Sizes given =
      call.Ints("output_size", sizes.size() - 2, SizeExpr::Unknown());
  const auto* scales = call["scale_factors"].As<Operand::List>();
  for (size_t d = 0; d < given.size(); ++d) {
    constexpr int kDenominator = 64;
    const double scale =
        scales && d < scales->size() ? (*scales)[d].AsReal().value_or(0) : 0;
    const double parts = scale * kDenominator;
    const bool is_exact =
        parts > 0 && parts < 1e9 && parts == std::floor(parts);
    sizes[d + 2] =
        is_exact
            ? FloorDiv(sizes[d + 2] * static_cast<int64_t>(parts), kDenominator)
            : given[d];
  }
  return sizes;
}

// The states that a recurrent layer starts from: one, or a list of two.
Sizes StateOf(const Call& call, size_t index) {
  const auto* states = call["hx"].As<Operand::List>();
  if (states == nullptr) return call.SizesOf(call["hx"]);
  return index < states->size() ? call.SizesOf((*states)[index]) : Sizes();
}

Sizes Recurrent(const Call& call) {
  if (call.result > 0) return StateOf(call, call.result - 1);
  const Sizes input = call.Input(), state = StateOf(call, 0);
  const auto* weights = call["params"].As<Operand::List>();
  if (state.empty() || input.empty() || !weights || weights->empty()) return {};
  const Sizes first = call.SizesOf(weights->front());
  if (!first.empty()) call.algebra.Equate(input.back(), first.back());
  return Joined(DropLast(input, 1),
                {state.back() * (call["bidirectional"] == true ? 2 : 1)});
}

Sizes RecurrentCell(const Call& call) { return StateOf(call, call.result); }

Sizes MoveDim(const Call& call) {
  Sizes sizes = call.Input();
  const auto from = call.Dim("source", sizes.size()),
             to = call.Dim("destination", sizes.size());
  if (!from || !to) return {};
  const SizeExpr moved = sizes[*from];
  sizes.erase(sizes.begin() + *from);
  sizes.insert(sizes.begin() + *to, moved);
  return sizes;
}

Sizes SwapLast(const Call& call) {
  Sizes sizes = call.Input();
  if (sizes.size() > 1) std::swap(sizes.back(), sizes[sizes.size() - 2]);
  return sizes;
}

Sizes Scaled(const Call& call, const SizeExpr& times, int64_t divisor) {
  Sizes sizes = call.Input();
  const std::optional<size_t> dim = call.Dim("dim", sizes.size());
  if (!dim) return {};
  sizes[*dim] = FloorDiv(sizes[*dim] * times, divisor);
  return sizes;
}

Sizes Unfold(const Call& call) {
  Sizes sizes = call.Input();
  const std::optional<size_t> dim = call.Dim("dimension", sizes.size());
  if (!dim) return {};
  const SizeExpr window = call.Int(call["size"]);
  sizes[*dim] = FloorDiv(sizes[*dim] - window, call.Int(call["step"])) + 1;
  return Joined(sizes, {window});
}

Sizes PixelShuffle(const Call& call) {
  const Sizes input = call.Input();
  if (input.size() < 3) return {};
  const SizeExpr factor = call.Int(call["upscale_factor"]);
  const auto last = input.end();
  return Joined(DropLast(input, 3), {FloorDiv(last[-3], factor * factor),
                                     last[-2] * factor, last[-1] * factor});
}

Sizes OneHot(const Call& call) {
  const SizeExpr classes = call.Int(call["num_classes"]);
  return Joined(call.Input(),
                {classes.SameAs(-1) ? SizeExpr::Unknown() : classes});
}

using Rule = Sizes (*)(const Call&);

const absl::flat_hash_map<std::string_view, Rule>& Rules() {
  static const auto& rules = *[] {
    auto* table = new absl::flat_hash_map<std::string_view, Rule>();
    const auto add = [&](Rule rule, std::string_view names) {
      for (const std::string_view name : absl::StrSplit(names, ' ')) {
        table->emplace(name, rule);
      }
    };
    add(Pointwise,
        "__and__ __or__ __xor__ complex divide floor_divide isclose "
        "masked_fill "
        "multiply polar subtract where");
    add(LikeFirst,
        "_log_softmax _safe_softmax bernoulli bucketize cummax cummin "
        "fake_quantize fake_quantize_per_channel_affine "
        "fake_quantize_per_tensor_affine fill isfinite isin logcumsumexp "
        "native_batch_norm native_dropout native_group_norm native_layer_norm "
        "masked_scatter select_scatter slice_scatter batch_norm contiguous "
        "dropout group_norm layer_norm log_softmax rms_norm softmax to");
    add(Reshape, "_unsafe_view reshape view");
    add(Expand, "broadcast_to expand");
    add(Slice, "slice");
    add(Index, "index");
    add(JoinList, "cat concat concatenate stack");
    add(Linear, "linear");
    add(Matmul, "bmm matmul mm mv");
    add(AddedMatmul, "addmm addmv baddbmm");
    add(Attention, "scaled_dot_product_attention");
    add(Einsum, "einsum");
    add(Convolution,
        "conv1d conv2d conv3d conv_transpose1d conv_transpose2d "
        "conv_transpose3d convolution");
    add(Pool,
        "avg_pool1d avg_pool2d avg_pool3d max_pool1d max_pool1d_with_indices "
        "max_pool2d max_pool2d_with_indices max_pool3d "
        "max_pool3d_with_indices");
    add(Upsample,
        "upsample_bicubic2d upsample_bilinear2d upsample_linear1d "
        "upsample_nearest1d upsample_nearest2d upsample_nearest3d "
        "upsample_trilinear3d");
    add(Recurrent, "gru lstm rnn_relu rnn_tanh");
    add(RecurrentCell, "gru_cell lstm_cell rnn_relu_cell rnn_tanh_cell");
    add(MoveDim, "moveaxis movedim");
    add(SwapLast, "adjoint mH mT");
    add(Unfold, "unfold");
    add(PixelShuffle, "pixel_shuffle");
    add(OneHot, "one_hot");
    add([](const Call& call) { return Scaled(call, 1, 2); }, "glu");
    add(
        [](const Call& call) {
          return Scaled(call, call.Int(call["repeats"]), 1);
        },
        "repeat_interleave");
    add([](const Call& call) { return Joined(call.Input(0), call.Input(1)); },
        "outer");
    add([](const Call& call) { return Joined(call.Input(), {2}); },
        "view_as_real");
    add([](const Call& call) { return DropLast(call.Input(), 1); },
        "view_as_complex");
    return table;
  }();
  return rules;
}

Rule RuleFor(const ir::Node& node) {
  const ir::OperatorSchema* schema = ir::FindOperator(node.name());
  std::string_view name = ir::BaseNameOf(node);
  if (!schema || !(name.starts_with("aten.") || name.starts_with("wick."))) {
    return nullptr;
  }
  name.remove_prefix(name.find('.') + 1);
  if (const auto found = Rules().find(name); found != Rules().end()) {
    return found->second;
  }
  return schema->is_pointwise && !schema->IndexOf("out") ? Pointwise : nullptr;
}

}  // namespace

std::vector<SizeExpr> InferSizes(const ir::Node& node, size_t result,
                                 KnownLookup known, SizeAlgebra& algebra) {
  const size_t rank = node.result(result)->type().sizes().size();
  const Rule rule = RuleFor(node);
  Sizes sizes = rule ? rule({node, result, rank, known, algebra}) : Sizes();
  if (sizes.size() != rank) sizes.assign(rank, SizeExpr::Unknown());
  return sizes;
}

Known InferPieces(const ir::Node& node, KnownLookup known) {
  const std::string_view name = ir::BaseNameOf(node);
  if (name != "aten.unbind" && name != "aten.split") return {};
  SizeAlgebra unused;
  const Call call = {node, 0, 0, known, unused};
  const ir::Type whole = known(node.operand(0)).type;
  Sizes sizes = whole.sizes();
  const std::optional<size_t> dim = call.Dim("dim", sizes.size());
  if (!dim) return {};
  SizeExpr count = sizes[*dim];
  if (name == "aten.unbind") {
    sizes.erase(sizes.begin() + *dim);
  } else {
    const SizeExpr piece = call.Int(node.operand(1));
    sizes[*dim] = Mod(count, piece).SameAs(0) ? piece : SizeExpr::Unknown();
    count = FloorDiv(count + piece - 1, piece);
  }
  return {ir::Type::List(whole.WithSizes(std::move(sizes))), count};
}

}  // namespace wick::analysis
