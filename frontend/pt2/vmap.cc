#include "frontend/pt2/vmap.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "frontend/pt2/failures.h"
#include "ir/effects.h"
#include "ir/support/status_macros.h"

namespace wick::pt2 {
namespace {

using ir::Operand;

constexpr std::string_view kPrefix = "torch._functorch.predispatch.";

absl::Status NeedsDecomposing(std::string_view what) {
  return Refused(what, "; save the program after run_decompositions()");
}

// What does not depend on the batch runs once, as under vmap, and later nodes
// may use it.
absl::Status MoveOutUnbatchedNodes(ir::Node& loop) {
  auto is_batched = [&](const ir::Value* value) {
    return value->region().owner() == &loop;
  };
  absl::flat_hash_set<const ir::Value*> read_in_loop;
  for (ir::Node* node : ir::CollectPreOrder(loop.region(1))) {
    const ir::Effects effects = ir::EffectsOf(*node);
    if (effects.draws_random && !effects.is_opaque) {
      return NeedsDecomposing("a vmap draws random numbers");
    }
    bool stays = &node->parent() != &loop.region(1) ||
                 !node->regions().empty() ||
                 node->kind() == ir::NodeKind::kYield;
    node->ForEachInput([&](ir::Value* input) { stays |= is_batched(input); });
    if (stays) {
      node->ForEachInput([&](ir::Value* input) { read_in_loop.insert(input); });
      continue;
    }
    if (std::ranges::any_of(effects.written, [&](const ir::Value* target) {
          return read_in_loop.contains(target) && !effects.is_opaque;
        })) {
      return NeedsDecomposing("a vmap writes to a tensor that it has read");
    }
    node->MoveBefore(loop);
  }
  return absl::OkStatus();
}

}  // namespace

bool Vmaps::Handles(const Node& node) {
  return node.target.starts_with(kPrefix);
}

absl::Status Vmaps::Import(const Node& node) {
  const std::string_view name =
      std::string_view(node.target).substr(kPrefix.size());
  if (name == "lazy_load_decompositions") return absl::OkStatus();
  std::vector<Operand> operands;
  for (const Input& input : node.inputs) {
    WICK_ASSIGN_OR_RETURN(operands.emplace_back(),
                          scope_.Resolve(input.argument));
  }
  int& depth = scope_.context().vmap_depth;
  constexpr int kMaxDepth = 64;
  if (name == "_vmap_increment_nesting" && !operands.empty() &&
      depth < kMaxDepth) {
    ++depth;
    const bool is_empty = operands[0] == 0;
    levels_.push_back(
        {CountedLoop(scope_.builder(), 0, is_empty ? 1 : operands[0]),
         is_empty});
    return absl::OkStatus();
  }
  if (name == "_vmap_decrement_nesting" && !levels_.empty()) {
    --depth;
    return End();
  }
  const bool has_tensor = !levels_.empty() && node.outputs.size() == 1;
  // (tensor, dim, level)
  if (name == "_add_batch_dim" && has_tensor && operands.size() == 3 &&
      operands[1].As<int64_t>() && operands[2] == depth) {
    return AddBatchDim(node.outputs[0], operands[0],
                       *operands[1].As<int64_t>());
  }
  // (tensor, level, batch size, dim)
  if (name == "_remove_batch_dim" && has_tensor && operands.size() == 4 &&
      operands[1] == depth) {
    WICK_ASSIGN_OR_RETURN(ir::Value * list,
                          levels_.back().loop.Collect(operands[0]));
    levels_.back().results.push_back({node.outputs.data(), list, operands[3]});
    return absl::OkStatus();
  }
  return NeedsDecomposing(absl::StrCat("its graph calls ", name,
                                       ", for a transform of torch.func"));
}

absl::Status Vmaps::AddBatchDim(const Argument& output, const Operand& batch,
                                int64_t dim) {
  const Level& level = levels_.back();
  Operand items = batch;
  if (level.is_empty) {
    const ir::Type type = WithoutSizes(TypeOrNone(batch));
    items = scope_.builder().Operator(
        "aten.sum.dim_IntList",
        {batch, Operand::List{dim}, /*keepdim=*/true, type.dtype()}, type);
  }
  WICK_ASSIGN_OR_RETURN(const Operand item, Select(scope_.builder(), items, dim,
                                                   level.loop.index()));
  scope_.Bind(output, {item});
  return absl::OkStatus();
}

absl::Status Vmaps::End() {
  Level level = std::move(levels_.back());
  levels_.pop_back();
  level.loop.Close();
  WICK_RETURN_IF_ERROR(MoveOutUnbatchedNodes(level.loop.node()));
  for (const Result& result : level.results) {
    WICK_ASSIGN_OR_RETURN(const ir::Type type, scope_.TypeOf(*result.output));
    Builder& builder = scope_.builder();
    ir::Value* batch =
        builder.Operator("aten.stack.default",
                         {level.loop.FinalValueOf(result.list), result.dim},
                         level.is_empty ? WithoutSizes(type) : type);
    if (level.is_empty) {
      batch = builder.Operator("aten.narrow.default", {batch, result.dim, 0, 0},
                               type);
    }
    scope_.Bind(*result.output, {batch});
  }
  return absl::OkStatus();
}

absl::Status Vmaps::Finish() const {
  if (levels_.empty()) return absl::OkStatus();
  return NeedsDecomposing("a vmap does not end in the graph where it begins");
}

}  // namespace wick::pt2
