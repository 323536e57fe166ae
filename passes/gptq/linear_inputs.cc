#include "passes/gptq/linear_inputs.h"

#include "passes/transform/sites.h"

namespace wick {

LinearWeights WatchLinearInputs(ir::Program& program,
                                const std::string& watcher) {
  using transform::Role;
  LinearWeights found;
  for (const transform::Site& site : transform::FindSites(program)) {
    const transform::Slot* weight = site.Find(Role::kWeight);
    const transform::Slot* input = site.Find(Role::kInput);
    if (site.category != transform::kLinear || !weight || !input) continue;
    ir::Node& node = *site.node;
    if (!weight->path || weight->type.rank() != 2) {
      found.modules_out_of_reach.push_back(transform::ModulePathOf(node));
      continue;
    }
    const std::string& name = weight->path->param->name();
    if (!weight->path->parts.empty()) found.simulated.push_back(name);
    const int axis = weight->channel_dim == 0 ? 0 : 1;
    if (found.output_axes.try_emplace(name, axis).first->second != axis)
      continue;
    node.InsertBefore(ir::NodeKind::kOperator, watcher,
                      {node.operand(input->operand), name, input->channel_dim})
        ->origin = node.origin;
  }
  return found;
}

}  // namespace wick
