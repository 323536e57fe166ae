#include "frontend/capture/shape_rules.h"

#include <algorithm>
#include <numeric>
#include <span>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/strip.h"
#include "ir/operators.h"

namespace wick::capture {
namespace {

using ir::Operand;
using ir::Primitive;
using ir::SizeExpr;
using Sizes = std::vector<SizeExpr>;

Sizes SizesOf(const Operand& operand) {
  return operand.value() ? operand.value()->type().sizes() : Sizes();
}

// The operator has run on the example, so its constant operands are in range. A
// rule returns sizes of the wrong rank, such as none, to say that it cannot
// tell.
struct Call {
  const Operand& operator[](std::string_view name) const {
    return ir::ArgumentOf(node, name);
  }
  Sizes Input(size_t index = 0) const { return SizesOf(node.operand(index)); }

  bool Proves(Primitive comparison, const SizeExpr& a,
              const SizeExpr& b) const {
    return facts.Decide(comparison, a, b) == true;
  }
  SizeExpr Smaller(const SizeExpr& a, const SizeExpr& b) const {
    return Proves(Primitive::kLe, a, b)   ? a
           : Proves(Primitive::kGe, a, b) ? b
                                          : Min(a, b);
  }
  SizeExpr Larger(const SizeExpr& a, const SizeExpr& b) const {
    return Proves(Primitive::kGe, a, b)   ? a
           : Proves(Primitive::kLe, a, b) ? b
                                          : Max(a, b);
  }

  // A list of ints. One alone is repeated `count` times, as pooling does.
  Sizes Ints(std::string_view name, size_t count = 1) const {
    Sizes ints;
    if (const auto* items = (*this)[name].As<Operand::List>()) {
      for (const Operand& item : *items) ints.push_back(IntValueOf(item));
    }
    return ints.size() == 1 ? Sizes(count, ints[0]) : ints;
  }

  const ir::Node& node;
  const ResultPlace& place;
  const ir::Facts& facts;
};

std::optional<size_t> Dim(const Operand& dim, size_t rank) {
  const int64_t* index = dim.As<int64_t>();
  const auto count = static_cast<int64_t>(rank);
  if (index == nullptr || *index < -count || *index >= count)
    return std::nullopt;
  return *index < 0 ? *index + count : *index;
}

SizeExpr Product(std::span<const SizeExpr> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), SizeExpr(1),
                         std::multiplies());
}

// Puts `middle` in the place of dimensions `begin` up to `end`.
Sizes Splice(Sizes sizes, size_t begin, size_t end, const Sizes& middle) {
  sizes.insert(sizes.erase(sizes.begin() + begin, sizes.begin() + end),
               middle.begin(), middle.end());
  return sizes;
}

Sizes ReplaceLast(const Sizes& sizes, const Sizes& last) {
  if (last.empty() || last.size() > sizes.size()) return {};
  return Splice(sizes, sizes.size() - last.size(), sizes.size(), last);
}

// Puts what `replace` makes of the size at `dim` in its place.
Sizes AtDim(const Call& call,
            absl::FunctionRef<Sizes(const SizeExpr&)> replace) {
  const Sizes input = call.Input();
  const std::optional<size_t> dim = Dim(call["dim"], input.size());
  return dim ? Splice(input, *dim, *dim + 1, replace(input[*dim])) : Sizes();
}

Sizes Broadcast(const Call& call, Sizes a, Sizes b) {
  if (a.size() < b.size()) std::swap(a, b);
  auto size = a.rbegin();
  for (auto other = b.rbegin(); other != b.rend(); ++other, ++size) {
    if (other->SameAs(1) || call.Proves(Primitive::kEq, *size, *other))
      continue;
    if (size->SameAs(1) || other->constant()) {
      *size = *other;
    } else if (!call.Proves(Primitive::kNe, *size, 1)) {
      *size =
          call.Proves(Primitive::kNe, *other, 1) ? *other : SizeExpr::Unknown();
    }
  }
  return a;
}

Sizes Pointwise(const Call& call) {
  Sizes sizes;
  call.node.ForEachInput([&](ir::Value* input) {
    sizes = Broadcast(call, sizes, input->type().sizes());
  });
  return sizes;
}

Sizes LikeFirst(const Call& call) { return call.Input(); }
Sizes LikeSecond(const Call& call) { return call.Input(1); }
Sizes Factory(const Call& call) { return call.Ints("size"); }

Sizes Reduction(const Call& call) {
  const Sizes input = call.Input();
  std::optional<std::vector<int64_t>> dims = call["dim"].AsInts();
  if (const auto* dim = call["dim"].As<int64_t>()) dims = {*dim};
  if (!dims || dims->empty() || input.empty()) return {};
  std::vector<bool> reduced(input.size());
  for (int64_t dim : *dims) reduced[Dim(dim, input.size()).value()] = true;
  Sizes sizes;
  for (size_t d = 0; d < input.size(); ++d) {
    if (!reduced[d] || call["keepdim"] == true)
      sizes.push_back(reduced[d] ? 1 : input[d]);
  }
  return sizes;
}

// Works out a -1, and gives up on what could become one.
Sizes FillIn(const Call& call, Sizes shape, const SizeExpr& elements) {
  auto open = std::ranges::find(shape, -1, &SizeExpr::constant);
  if (open != shape.end()) {
    *open = 1;
    *open = FloorDiv(elements, Product(shape));
    return shape;
  }
  for (SizeExpr& size : shape) {
    if (!call.Proves(Primitive::kGe, size, 0)) size = SizeExpr::Unknown();
  }
  return shape;
}

Sizes Reshape(const Call& call) {
  if (call["dtype"].As<ir::DType>()) return {};
  return FillIn(call, call.Ints(call["size"].is_none() ? "shape" : "size"),
                Product(call.Input()));
}

Sizes Expand(const Call& call) {
  Sizes sizes = call.Ints("size");
  const Sizes input = call.Input();
  for (size_t d = 0; d < sizes.size(); ++d) {
    if (sizes[d].SameAs(-1) && d + input.size() >= sizes.size()) {
      sizes[d] = input[d + input.size() - sizes.size()];
    } else if (!call.Proves(Primitive::kGe, sizes[d], 0)) {
      sizes[d] = SizeExpr::Unknown();
    }
  }
  return sizes;
}

Sizes Repeat(const Call& call) {
  Sizes sizes = call.Ints("repeats");
  const Sizes input = call.Input();
  std::transform(input.rbegin(), input.rend(), sizes.rbegin(), sizes.rbegin(),
                 std::multiplies());
  return sizes;
}

Sizes Flatten(const Call& call) {
  const Sizes input = call.Input();
  const auto first = Dim(call["start_dim"], input.size()),
             last = Dim(call["end_dim"], input.size());
  if (!first || !last) return {};
  return Splice(
      input, *first, *last + 1,
      {Product(std::span(input).subspan(*first, *last - *first + 1))});
}

Sizes Unflatten(const Call& call) {
  return AtDim(call, [&](const SizeExpr& size) {
    return FillIn(call, call.Ints("sizes"), size);
  });
}

Sizes Permute(const Call& call) {
  const Sizes input = call.Input();
  Sizes sizes;
  for (int64_t dim : call["dims"].AsInts().value_or(std::vector<int64_t>())) {
    sizes.push_back(input[Dim(dim, input.size()).value()]);
  }
  return sizes;
}

Sizes Transpose(const Call& call) {
  Sizes sizes = call.Input();
  const auto a = Dim(call["dim0"], sizes.size()),
             b = Dim(call["dim1"], sizes.size());
  if (!a || !b) return {};
  std::swap(sizes[*a], sizes[*b]);
  return sizes;
}

Sizes Reverse(const Call& call) {
  const Sizes input = call.Input();
  return {input.rbegin(), input.rend()};
}

Sizes Unsqueeze(const Call& call) {
  const auto dim = Dim(call["dim"], call.place.rank);
  return dim ? Splice(call.Input(), *dim, *dim, {1}) : Sizes();
}

Sizes Squeeze(const Call& call) {
  const std::vector<int> dims = DimensionsDecidingRank(call.node);
  Sizes sizes = call.Input();
  for (int d = static_cast<int>(sizes.size()) - 1; d >= 0; --d) {
    if (std::ranges::count(dims, d) > 0 &&
        call.Proves(Primitive::kEq, sizes[d], 1)) {
      sizes.erase(sizes.begin() + d);
    }
  }
  return sizes;
}

Sizes DropDim(const Call& call) {
  return AtDim(call, [](const SizeExpr&) { return Sizes(); });
}

Sizes Slice(const Call& call) {
  return AtDim(call, [&](const SizeExpr& size) -> Sizes {
    auto position = [&](const Operand& bound, const SizeExpr& otherwise) {
      if (bound.is_none() || bound == INT64_MAX) return otherwise;
      const SizeExpr index = IntValueOf(bound);
      if (call.Proves(Primitive::kGe, index, 0))
        return call.Smaller(index, size);
      if (call.Proves(Primitive::kLt, index, 0))
        return call.Larger(size + index, 0);
      return SizeExpr::Unknown();
    };
    if (call["start"] == INT64_MAX) return {0};
    const SizeExpr step = IntValueOf(call["step"]);
    const SizeExpr span = call.Larger(
        position(call["end"], size) - position(call["start"], 0), 0);
    return {FloorDiv(span + step - 1, step)};
  });
}

Sizes Narrow(const Call& call) {
  return AtDim(
      call, [&](const SizeExpr&) { return Sizes{IntValueOf(call["length"])}; });
}

Sizes TopK(const Call& call) {
  return AtDim(call,
               [&](const SizeExpr&) { return Sizes{IntValueOf(call["k"])}; });
}

Sizes IndexSelect(const Call& call) {
  return AtDim(call, [&](const SizeExpr&) {
    return Sizes{Product(SizesOf(call["index"]))};
  });
}

Sizes Nonzero(const Call& call) {
  return {SizeExpr::Unknown(), static_cast<int64_t>(call.Input().size())};
}

// With one tensor among the indices.
Sizes Index(const Call& call) {
  const auto* indices = call["indices"].As<Operand::List>();
  if (indices == nullptr || indices->empty() || indices->back().is_none() ||
      std::ranges::count(*indices, Operand()) + 1 != indices->size()) {
    return {};
  }
  const ir::Type& index = indices->back().value()->type();
  const size_t dim = indices->size() - 1;
  if (index.dtype() != ir::DType::kBool && index.dtype() != ir::DType::kU8) {
    return Splice(call.Input(), dim, dim + 1, index.sizes());
  }
  return Splice(call.Input(), dim, dim + index.rank(), {SizeExpr::Unknown()});
}

// The number of pieces is checked on each run, so all but the last are whole.
Sizes Split(const Call& call) {
  return AtDim(call, [&](const SizeExpr& size) -> Sizes {
    const Operand& given = call.node.operand(1);
    if (const auto* lengths = given.As<Operand::List>()) {
      return {IntValueOf(lengths->at(call.place.piece))};
    }
    SizeExpr length = IntValueOf(given);
    if (!call["chunks"].is_none()) length = FloorDiv(size + length - 1, length);
    const int before_last = call.place.pieces - 1;
    return {call.place.piece < before_last ? length
                                           : size - length * before_last};
  });
}

Sizes Join(const Call& call, bool is_stack) {
  const auto* parts = call["tensors"].As<Operand::List>();
  const auto dim = Dim(call["dim"], call.place.rank);
  if (!dim) return {};
  if (parts == nullptr) {
    const Sizes each = call["tensors"].value()->type().elements()[0].sizes();
    // `cat` skips empty tensors of rank 1, whatever the others' rank.
    if (each.size() + is_stack != call.place.rank) return {};
    return Splice(each, *dim, *dim + !is_stack, {SizeExpr::Unknown()});
  }
  Sizes sizes;
  SizeExpr total;
  for (const Operand& part : *parts) {
    const Sizes own =
        is_stack ? Splice(SizesOf(part), *dim, *dim, {1}) : SizesOf(part);
    if (own.size() != call.place.rank) return {};
    total = total + own[*dim];
    if (sizes.empty()) sizes = own;
    for (size_t d = 0; d < own.size(); ++d) {
      if (own[d].constant()) sizes[d] = own[d];
    }
  }
  return Splice(sizes, *dim, *dim + 1, {total});
}

Sizes Cat(const Call& call) { return Join(call, /*is_stack=*/false); }
Sizes Stack(const Call& call) { return Join(call, /*is_stack=*/true); }

Sizes Pad(const Call& call) {
  Sizes sizes = call.Input();
  const Sizes pad = call.Ints("pad");
  for (size_t i = 0; i < pad.size(); ++i) {
    SizeExpr& size = sizes.at(sizes.size() - 1 - i / 2);
    size = size + pad[i];
  }
  return sizes;
}

Sizes Arange(const Call& call) {
  auto value = [&](std::string_view name, int otherwise) {
    return call[name].is_none() ? SizeExpr(otherwise) : IntValueOf(call[name]);
  };
  const SizeExpr step = value("step", 1);
  if (!call.Proves(Primitive::kGt, step, 0)) return {};
  return {FloorDiv(value("end", 0) - value("start", 0) + step - 1, step)};
}

Sizes Linear(const Call& call) {
  const Sizes weight = call.Input(1);
  if (weight.size() != 2) return {};
  return Broadcast(call, ReplaceLast(call.Input(), {weight[0]}),
                   SizesOf(call["bias"]));
}

Sizes Embedding(const Call& call) {
  const Sizes indices = call.Input(1);
  return Splice(indices, indices.size(), indices.size(), {call.Input().back()});
}

Sizes MatrixProduct(const Call& call, size_t first) {
  const Sizes a = call.Input(first), b = call.Input(first + 1);
  if (a.size() < 2 || b.size() < 2) return {};
  Sizes sizes =
      Broadcast(call, {a.begin(), a.end() - 2}, {b.begin(), b.end() - 2});
  sizes.insert(sizes.end(), {a[a.size() - 2], b.back()});
  return sizes;
}

Sizes Matmul(const Call& call) { return MatrixProduct(call, 0); }
Sizes AddMatmul(const Call& call) { return MatrixProduct(call, 1); }

Sizes Attention(const Call& call) {
  const Sizes query = call.Input();
  Sizes sizes = ReplaceLast(query, {call.Input(2).back()});
  for (const Sizes& other : {call.Input(1), call.Input(2)}) {
    const size_t own = call["enable_gqa"] == true ? 3 : 2;
    sizes = Broadcast(
        call, sizes, ReplaceLast(other, Sizes(std::min(own, other.size()), 1)));
  }
  return sizes;
}

// The spatial sizes after sliding `window` over the input.
Sizes Slide(const Call& call, const Sizes& window) {
  const size_t count = window.size();
  const Sizes input = call.Input();
  if (call["padding"] == "same") return {input.end() - count, input.end()};
  auto setting = [&](std::string_view name, const Sizes& otherwise) {
    const Sizes given = call.Ints(name, count);
    return given.size() == count ? given : otherwise;
  };
  const Sizes stride = setting("stride", window),
              padding = setting("padding", Sizes(count, 0)),
              dilation = setting("dilation", Sizes(count, 1));
  Sizes sizes;
  for (size_t d = 0; d < count; ++d) {
    const SizeExpr room = input[input.size() - count + d] + padding[d] * 2 -
                          dilation[d] * (window[d] - 1) - 1;
    sizes.push_back(call["ceil_mode"] == true ? SizeExpr::Unknown()
                                              : FloorDiv(room, stride[d]) + 1);
  }
  return sizes;
}

Sizes Convolution(const Call& call) {
  const Sizes weight = call.Input(1);
  if (!call.Proves(Primitive::kGt, weight[1], 0))
    return {};  // It then gives no channels.
  return ReplaceLast(call.Input(),
                     Splice(Slide(call, {weight.begin() + 2, weight.end()}), 0,
                            0, {weight[0]}));
}

// The N of an operator that is named "...Nd".
size_t SpatialRank(const Call& call) {
  const std::string_view name = ir::BaseNameOf(call.node);
  return name[name.size() - 2] - '0';
}

Sizes Pool(const Call& call) {
  return ReplaceLast(call.Input(),
                     Slide(call, call.Ints("kernel_size", SpatialRank(call))));
}

Sizes Resize(const Call& call) {
  Sizes sizes = call.Ints("output_size", SpatialRank(call));
  sizes.resize(SpatialRank(call), SizeExpr::Unknown());
  return ReplaceLast(call.Input(), sizes);
}

using Rule = Sizes (*)(const Call&);

const absl::flat_hash_map<std::string_view, Rule>& Rules() {
  static const auto& rules = *[] {
    auto* table = new absl::flat_hash_map<std::string_view, Rule>();
    auto add = [&](Rule rule, std::initializer_list<std::string_view> names) {
      for (std::string_view name : names) table->emplace(name, rule);
    };
    add(LikeFirst, {"_softmax",
                    "_to_copy",
                    "_weight_norm",
                    "alias",
                    "alpha_dropout",
                    "argsort",
                    "batch_norm",
                    "contiguous",
                    "cumprod",
                    "cumsum",
                    "detach",
                    "dropout",
                    "empty_like",
                    "feature_dropout",
                    "flip",
                    "full_like",
                    "group_norm",
                    "hardswish",
                    "index_add",
                    "index_copy",
                    "index_fill",
                    "index_put",
                    "instance_norm",
                    "layer_norm",
                    "lift_fresh_copy",
                    "log_sigmoid",
                    "log_softmax",
                    "ones_like",
                    "prelu",
                    "rand_like",
                    "randn_like",
                    "rms_norm",
                    "roll",
                    "scatter",
                    "scatter_add",
                    "scatter_reduce",
                    "softmax",
                    "sort",
                    "to",
                    "tril",
                    "triu",
                    "type_as",
                    "zeros_like"});
    add(LikeSecond, {"expand_as", "reshape_as", "view_as"});
    add(Pointwise, {"__and__", "__or__", "__xor__", "floor_divide", "where"});
    add(Factory, {"empty", "full", "new_empty", "new_full", "new_ones",
                  "new_zeros", "ones", "rand", "randint", "randn", "zeros"});
    add([](const Call& call) { return SizesOf(call["index"]); }, {"gather"});
    add(Reshape, {"_unsafe_view", "reshape", "view"});
    add(Expand, {"broadcast_to", "expand"});
    add(Repeat, {"repeat"});
    add(Flatten, {"flatten"});
    add(Unflatten, {"unflatten"});
    add(Permute, {"permute"});
    add(Transpose, {"transpose"});
    add(Reverse, {"numpy_T", "t"});
    add(Unsqueeze, {"unsqueeze"});
    add(Squeeze, {"squeeze"});
    add(DropDim, {"select", "unbind"});
    add(Slice, {"slice"});
    add(Narrow, {"narrow"});
    add(TopK, {"topk"});
    add(IndexSelect, {"index_select"});
    add(Index, {"index"});
    add(Nonzero, {"argwhere", "nonzero"});
    add(Split, {"chunk", "split", "split_with_sizes"});
    add(Cat, {"cat", "concat", "concatenate"});
    add(Stack, {"stack"});
    add(Pad, {"constant_pad_nd", "pad"});
    add(Arange, {"arange"});
    add(Linear, {"linear"});
    add(Embedding, {"embedding"});
    add(Matmul, {"bmm", "matmul", "mm"});
    add(AddMatmul, {"addmm", "baddbmm"});
    add(Attention, {"scaled_dot_product_attention"});
    add(Convolution, {"conv1d", "conv2d", "conv3d"});
    add(Pool, {"avg_pool1d", "avg_pool2d", "avg_pool3d", "max_pool1d",
               "max_pool2d", "max_pool3d"});
    add(Resize,
        {"adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d",
         "adaptive_max_pool1d", "adaptive_max_pool2d", "upsample_bicubic2d",
         "upsample_bilinear2d", "upsample_linear1d", "upsample_nearest1d",
         "upsample_nearest2d"});
    return table;
  }();
  return rules;
}

// "squeeze" for aten.squeeze and for aten.squeeze_; empty outside aten.
std::string_view PlainNameOf(const ir::OperatorSchema& schema) {
  std::string_view name = schema.base_name;
  if (!absl::ConsumePrefix(&name, "aten.")) return "";
  return schema.changes_shape_in_place ? absl::StripSuffix(name, "_") : name;
}

Rule RuleFor(const ir::Node& node, const ResultPlace& place) {
  const ir::OperatorSchema& schema = *ir::FindOperator(node.name());
  const std::string_view name = PlainNameOf(schema);
  if (name.empty() || node.operands().empty()) return nullptr;
  if (schema.arguments[0].is_written && !schema.changes_shape_in_place) {
    return schema.result_count == 1 && name.ends_with('_') ? LikeFirst
                                                           : nullptr;
  }
  if (auto found = Rules().find(name); found != Rules().end()) {
    // The overload of `where` that gives a list is `nonzero`.
    return place.pieces > 0 && found->second == Pointwise ? nullptr
                                                          : found->second;
  }
  if (schema.IndexOf("out") || place.pieces > 0) return nullptr;
  return schema.is_pointwise   ? Pointwise
         : schema.is_reduction ? Reduction
                               : nullptr;
}

}  // namespace

std::vector<SizeExpr> InferSizes(const ir::Node& node, const ResultPlace& place,
                                 const ir::Facts& facts) {
  // The rules look into lists, which they cannot where the length varies.
  const bool takes_traced_list =
      std::ranges::any_of(node.operands(), [](const Operand& operand) {
        return operand.value() &&
               operand.value()->type().kind() == ir::Type::Kind::kList;
      });
  Rule rule = RuleFor(node, place);
  if (takes_traced_list && rule != Cat && rule != Stack) rule = nullptr;
  const Sizes sizes = rule != nullptr ? rule({node, place, facts}) : Sizes();
  return sizes.size() == place.rank ? sizes
                                    : Sizes(place.rank, SizeExpr::Unknown());
}

bool CountVaries(const ir::Node& node, const ir::Facts& facts) {
  std::string_view name = PlainNameOf(*ir::FindOperator(node.name()));
  name = absl::StripSuffix(absl::StripPrefix(name, "unsafe_"), "_copy");
  const bool follows_size =
      name == "unbind" || name == "split" || name == "chunk";
  if (!follows_size && name != "split_with_sizes" && name != "tensor_split")
    return false;
  const Sizes input = SizesOf(node.operand(0));
  const std::optional<size_t> dim =
      Dim(ir::ArgumentOf(node, "dim"), input.size());
  if (!dim) return false;
  if (name != "unbind") {
    if (node.operand(1).As<Operand::List>()) return false;
    if (node.operand(1).value() != nullptr) return true;
  }
  const ir::Range range = facts.RangeOf(input[*dim]);
  return follows_size && range.low != range.high;
}

std::vector<SizeExpr> InferPieceSizes(const ir::Node& node) {
  const Sizes input = SizesOf(node.operand(0));
  const size_t dim = Dim(ir::ArgumentOf(node, "dim"), input.size()).value();
  const bool drops = ir::BaseNameOf(node).starts_with("aten.unbind");
  return Splice(input, dim, dim + 1,
                drops ? Sizes() : Sizes{SizeExpr::Unknown()});
}

std::vector<int> DimensionsDecidingRank(const ir::Node& node) {
  const std::string_view name = PlainNameOf(*ir::FindOperator(node.name()));
  if (name != "squeeze" && name != "squeeze_copy") return {};
  const size_t rank = SizesOf(node.operand(0)).size();
  const Operand& given = ir::ArgumentOf(node, "dim");
  const auto* list = given.As<Operand::List>();
  std::vector<int> dims;
  for (size_t d = 0; d < rank; ++d) {
    auto names_it = [&](const Operand& dim) { return Dim(dim, rank) == d; };
    if (given.is_none() || names_it(given) ||
        (list && std::ranges::any_of(*list, names_it))) {
      dims.push_back(static_cast<int>(d));
    }
  }
  return dims;
}

}  // namespace wick::capture
