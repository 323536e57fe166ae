#include "passes/graph/bake_quantizers/bake_quantizers.h"

#include "ir/alteration.h"
#include "passes/manager/registry.h"
#include "passes/transform/weight_edits.h"
#include "passes/transform/weight_math.h"

namespace wick {

absl::StatusOr<bool> BakeQuantizers(ir::Program& program) {
  using transform::Part;
  WICK_RETURN_IF_ERROR(transform::RefuseTunedKernels(program));
  bool changed = false;
  transform::WeightEdits edits(program);
  for (const transform::Site& site : transform::FindSites(program)) {
    for (const transform::Slot& slot : site.slots) {
      if (!slot.path || slot.path->Find(Part::kQuantizer) == nullptr) continue;
      const transform::WeightPath& path = *slot.path;
      WICK_RETURN_IF_ERROR(edits.Replace(
          path, transform::RecipeOf(path.parts),
          [&] { return WeightAfter(program, path, path.parts); },
          path.PartsWithout(Part::kQuantizer)));
      changed = true;
    }
  }
  edits.Finish("_quantized");
  if (changed) ir::NoteAlteration(program, "bake_quantizers");
  return changed;
}

WICK_REGISTER_GRAPH_PASS("bake_quantizers", BakeQuantizers,
                         "Stores quantized weights as their rounded numbers.");

}  // namespace wick
