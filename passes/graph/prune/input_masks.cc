#include "passes/graph/prune/input_masks.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "ir/diagnostic.h"
#include "passes/transform/adapters.h"

namespace wick::pruning {
namespace {

using ir::DType;
using ir::Operand;
using ir::SizeExpr;
using ir::Type;
using ir::Value;

Type Like(const Value* tensor, DType dtype) {
  return Type::Tensor(dtype, tensor->type().sizes(), tensor->type().device());
}

class Masker {
 public:
  Masker(ir::Node& node, const MaskOptions& options, int64_t channel)
      : add_(node), options_(options), channel_(channel) {}

  // Bools that broadcast to `input`.
  Value* Kept(Value* input) const {
    Value* scores = ScoresOf(input);
    if (options_.given.has_threshold()) {
      // Not `gt`, which would hide a NaN.
      return add_.Same(
          "aten.logical_not.default",
          {Compare("aten.le.Scalar", scores, options_.given.threshold())});
    }
    Value* kept =
        options_.given.has_pattern() ? ByPattern(scores) : ByShare(scores);
    return add_.Op("aten.reshape_as.default", {kept, scores},
                   Like(scores, DType::kBool));
  }

 private:
  Value* ScoresOf(Value* input) const {
    Value* scores = add_.Same("aten.abs.default",
                              {add_.Same("aten.detach.default", {input})});
    const int rank = input->type().rank();
    if (options_.given.unit() == PruneOptions::INPUT_CHANNEL && rank > 1) {
      Operand::List others;
      std::vector<SizeExpr> sizes(rank, 1);
      sizes[channel_] = input->type().sizes()[channel_];
      for (int d = 0; d < rank; ++d) {
        if (d != channel_) others.emplace_back(d);
      }
      scores = add_.Op("aten.mean.dim", {scores, others, true},
                       input->type().WithSizes(sizes));
    }
    if (!options_.is_random()) return scores;
    return add_.Op("aten.rand_like.default", {scores, DType::kF32},
                   Like(scores, DType::kF32));
  }

  Value* Compare(std::string_view op, Value* tensor,
                 const Operand& bound) const {
    return add_.Op(op, {tensor, bound}, Like(tensor, DType::kBool));
  }

  // False for the `count` lowest along `dim`.
  Value* AllBut(const Operand& count, Value* scores, int64_t dim) const {
    Value* order = add_.Op("aten.argsort.stable", {scores, true, dim},
                           Like(scores, DType::kI64));
    Value* ranks = add_.Same("aten.argsort.stable", {order, true, dim});
    return Compare("aten.ge.Scalar", ranks, count);
  }

  Value* ByShare(Value* scores) const {
    SizeExpr elements = 1;
    for (const SizeExpr& size : scores->type().sizes())
      elements = elements * size;
    Value* flat = add_.Op("aten.flatten.using_ints", {scores},
                          scores->type().WithSizes({elements}));
    Value* size = add_.Number("size", {flat, 0}, Type::Int(elements));
    Value* share =
        add_.Number("mul", {size, options_.given.sparsity()}, Type::Float());
    return AllBut(add_.Number("round", {share}, Type::Int()), flat, 0);
  }

  Value* ByPattern(Value* scores) const {
    std::vector<SizeExpr> sizes = scores->type().sizes();
    sizes[channel_] = FloorDiv(sizes[channel_], options_.run);
    sizes.insert(sizes.begin() + channel_ + 1, options_.run);
    Value* runs = add_.Op("aten.unflatten.int",
                          {scores, channel_, Operand::List{-1, options_.run}},
                          scores->type().WithSizes(sizes));
    return AllBut(options_.run - options_.kept, runs, channel_ + 1);
  }

  transform::Inserter add_;
  const MaskOptions& options_;
  int64_t channel_;
};

}  // namespace

absl::Status MaskInput(const transform::Site& site,
                       const MaskOptions& options) {
  const transform::Slot& slot = *site.Find(transform::Role::kInput);
  if (options.given.has_pattern()) {
    const transform::Slot& weight = *site.Find(transform::Role::kWeight);
    const int64_t channels =
        slot.type.sizes()
            .at(slot.channel_dim)
            .constant()
            .value_or(site.category == transform::kLinear
                          ? weight.type.sizes()[1 - weight.channel_dim].offset()
                          : 0);
    if (channels % options.run != 0) {
      return absl::InvalidArgumentError(ir::Diagnostic(
          absl::StrCat("input: ", channels,
                       " channels do not divide into runs of ", options.run),
          site.node->origin, "", "give this layer a rule of its own"));
    }
  }
  Value* input = site.node->operand(slot.operand).value();
  Value* kept = Masker(*site.node, options, slot.channel_dim).Kept(input);
  transform::ReplaceInput(
      *site.node, slot.operand,
      transform::Inserter(*site.node)
          .Same("aten.mul.Tensor", {input, kept}, transform::Part::kInputMask));
  return absl::OkStatus();
}

}  // namespace wick::pruning
