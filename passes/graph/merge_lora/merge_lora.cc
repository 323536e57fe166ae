#include "passes/graph/merge_lora/merge_lora.h"

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "ir/alteration.h"
#include "ir/diagnostic.h"
#include "passes/manager/registry.h"
#include "passes/transform/adapters.h"
#include "passes/transform/layers.h"
#include "passes/transform/notes.h"
#include "passes/transform/weight_edits.h"
#include "passes/transform/weight_math.h"

namespace wick {
namespace {

using ir::Operand;
using ir::Weight;
using transform::Adapter;
using transform::Compute;
using transform::Role;

absl::StatusOr<Weight> Merged(const ir::Program& program,
                              const transform::Slot& slot,
                              const Adapter& adapter) {
  const ir::DType dtype = slot.type.dtype();
  const Operand wide = dtype == ir::DType::kF64 ? dtype : ir::DType::kF32;
  auto factor = [&](const ir::Node* param) -> absl::StatusOr<Weight> {
    WICK_ASSIGN_OR_RETURN(const Weight stored,
                          transform::BoundWeight(program, param->name()));
    return Compute("aten.to.dtype", {stored, wide});
  };
  WICK_ASSIGN_OR_RETURN(const Weight a, factor(adapter.a));
  WICK_ASSIGN_OR_RETURN(const Weight b, factor(adapter.b));
  WICK_ASSIGN_OR_RETURN(Weight update, Compute("aten.mm.default", {b, a}));
  if (slot.channel_dim == 1) {
    WICK_ASSIGN_OR_RETURN(update, Compute("aten.t.default", {update}));
  }
  WICK_ASSIGN_OR_RETURN(const Weight base,
                        WeightAfter(program, *slot.path, slot.path->parts));
  WICK_ASSIGN_OR_RETURN(
      const Weight sum,
      Compute("aten.add.Tensor", {base, update, Operand(adapter.scale)}));
  return Compute("aten._to_copy.default", {sum, Operand(dtype)});
}

absl::Status Merge(const ir::Program& program, const transform::Site& site,
                   const Adapter& adapter, transform::WeightEdits& edits) {
  const transform::Slot& slot = *site.Find(Role::kWeight);
  const transform::WeightPath& path = *slot.path;
  if (const ir::Node* mask = path.Find(transform::Part::kWeightMask))
    edits.Retire(transform::MakerOf(mask->operand(1))->name());
  edits.Retire(adapter.a->name());
  edits.Retire(adapter.b->name());
  WICK_RETURN_IF_ERROR(edits.Replace(
      path, absl::StrCat(transform::RecipeOf(path.parts), adapter.a->name()),
      [&] { return Merged(program, slot, adapter); }));
  for (const std::string_view note :
       {transform::kFormatNote, transform::kBitsNote, transform::kScaleBitsNote,
        transform::kMaskNote}) {
    site.node->metadata.erase(NoteKey(Role::kWeight, note));
  }
  adapter.sum->result()->ReplaceAllUsesWith(site.node->result());
  transform::EraseWithParts(*adapter.sum);
  return absl::OkStatus();
}

absl::Status RefuseLeftovers(const ir::Program& program) {
  for (const auto& function : program.functions) {
    for (const ir::Node* node : ir::CollectPreOrder(function->body())) {
      if (transform::PartOf(node) != transform::Part::kAdapterSum) continue;
      return absl::FailedPreconditionError(ir::Diagnostic(
          "an adapter cannot be merged", node->origin,
          "a pass or an edit has changed it, or has shared its layer's result",
          "merge the adapters first"));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<bool> MergeLora(ir::Program& program) {
  WICK_RETURN_IF_ERROR(transform::RefuseTunedKernels(program));
  bool changed = false;
  transform::WeightEdits edits(program);
  for (const transform::Layer& layer : FindLayers(program, edits.keys())) {
    for (const transform::Site& site : layer.sites) {
      ir::Node* user = site.node->result()->only_user();
      const auto adapter = user == nullptr ? std::nullopt : Adapter::At(*user);
      if (!adapter ||
          adapter->entry->operand(0) !=
              site.node->operand(site.Find(Role::kInput)->operand)) {
        continue;
      }
      WICK_RETURN_IF_ERROR(Merge(program, site, *adapter, edits));
      changed = true;
    }
  }
  WICK_RETURN_IF_ERROR(RefuseLeftovers(program));
  edits.Finish("_merged");
  if (changed) ir::NoteAlteration(program, "merge_lora");
  return changed;
}

WICK_REGISTER_GRAPH_PASS("merge_lora", MergeLora,
                         "Folds low-rank adapters into their layers' weights.");

}  // namespace wick
