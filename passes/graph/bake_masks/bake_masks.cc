#include "passes/graph/bake_masks/bake_masks.h"

#include <string>
#include <vector>

#include "ir/alteration.h"
#include "passes/manager/registry.h"
#include "passes/transform/notes.h"
#include "passes/transform/weight_edits.h"
#include "passes/transform/weight_math.h"

namespace wick {
namespace {

using transform::Part;
using transform::Role;

bool RemoveInputMasks(ir::Program& program) {
  bool changed = false;
  for (const auto& function : program.functions) {
    // What is erased on the way comes before the mask that it serves.
    for (ir::Node* node : ir::CollectPreOrder(function->body())) {
      node->metadata.erase(NoteKey(Role::kInput, transform::kMaskNote));
      if (transform::PartOf(node) != Part::kInputMask) continue;
      node->result()->ReplaceAllUsesWith(node->operand(0));
      transform::EraseWithParts(*node);
      changed = true;
    }
  }
  return changed;
}

}  // namespace

absl::StatusOr<bool> BakeMasks(ir::Program& program) {
  WICK_RETURN_IF_ERROR(transform::RefuseTunedKernels(program));
  bool changed = RemoveInputMasks(program);
  transform::WeightEdits edits(program);
  for (const transform::Site& site : transform::FindSites(program)) {
    const transform::Slot* weight = site.Find(Role::kWeight);
    if (weight == nullptr || !weight->path) continue;
    const transform::WeightPath& path = *weight->path;
    ir::Node* mask = path.Find(Part::kWeightMask);
    if (mask == nullptr) continue;
    edits.Retire(transform::MakerOf(mask->operand(1))->name());
    WICK_RETURN_IF_ERROR(edits.Replace(
        path, transform::RecipeOf({mask}),
        [&] { return WeightAfter(program, path, {mask}); },
        path.PartsWithout(Part::kWeightMask)));
    site.node->metadata.erase(NoteKey(Role::kWeight, transform::kMaskNote));
    changed = true;
  }
  edits.Finish("_pruned");
  if (changed) ir::NoteAlteration(program, "bake_masks");
  return changed;
}

WICK_REGISTER_GRAPH_PASS(
    "bake_masks", BakeMasks,
    "Makes the masks of weights permanent, and removes those of inputs.");

}  // namespace wick
