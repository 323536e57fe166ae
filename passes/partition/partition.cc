#include "passes/partition/partition.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "ir/module_calls.h"
#include "ir/module_patterns.h"
#include "ir/region_edits.h"
#include "ir/support/spelling.h"
#include "ir/support/status_macros.h"
#include "ir/verifier.h"
#include "ir/weight_inputs.h"
#include "passes/graph/inline_calls/inline_calls.h"
#include "passes/graph/merge_equal_calls/merge_equal_calls.h"
#include "passes/graph/order_modules/order_modules.h"
#include "passes/graph/outline_modules/outline_modules.h"
#include "passes/graph/restore_writes/restore_writes.h"
#include "passes/graph/sink_parameters/sink_parameters.h"
#include "passes/partition/assignment.h"
#include "passes/partition/branch_cutting.h"
#include "passes/partition/contents.h"
#include "passes/partition/piece_methods.h"

namespace wick {
namespace {

using ir::ModuleCall;
using ir::Node;
using partitioning::TargetAround;
using partitioning::Targets;

// A key of ModuleInfo::metadata, with names of classes.
constexpr const char* kUnsplitClasses = "unsplit_classes";

absl::Status KeepMethod(ir::Program& program, const std::string& name) {
  std::vector<std::string> names;
  names.reserve(program.methods.size());
  for (const ir::Method& method : program.methods) names.push_back(method.name);
  const std::string wanted = name.empty() && !names.empty() ? names[0] : name;
  std::erase_if(program.methods, [&](const ir::Method& method) {
    return method.name != wanted;
  });
  if (!program.methods.empty()) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "the program has no method '", name, "'", DidYouMean(name, names)));
}

absl::StatusOr<Targets> FindTargets(const ir::Program& program,
                                    std::vector<std::string> patterns) {
  if (!patterns.empty()) return ir::SelectModules(program, patterns);
  for (const ir::ModuleInfo& module : program.modules) {
    for (const ir::Operand& name :
         ir::ListIn(module.metadata, kUnsplitClasses)) {
      if (const auto* text = name.As<std::string>()) patterns.push_back(*text);
    }
    if (!patterns.empty()) break;
  }
  WICK_ASSIGN_OR_RETURN(
      Targets targets, ir::SelectModules(program, patterns, /*may_miss=*/true));
  if (!targets.empty()) return targets;
  return absl::InvalidArgumentError(
      "the model does not say where it may be cut; name the class of its "
      "layers as a target");
}

// The code of the modules around the targets becomes the model's own.
absl::Status OpenAncestors(ir::Program& program, ir::Function& function,
                           const Targets& targets) {
  absl::flat_hash_set<const ModuleCall*> ancestors;
  bool calls_a_target = false;
  for (const Node* node : ir::CollectPreOrder(function.body())) {
    const ModuleCall* call = TargetAround(node->origin.call, targets);
    if (call == nullptr) continue;
    calls_a_target = true;
    for (call = call->parent; call != nullptr && !call->path.empty();) {
      ancestors.insert(std::exchange(call, call->parent));
    }
  }
  if (!calls_a_target) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the model calls none of the targets, such as '", *targets.begin(),
        "'; name modules that it calls, as the items of a list rather than the "
        "list"));
  }
  std::set<std::string> paths;
  for (ModuleCall& call : function.calls) {
    if (ancestors.contains(&call)) paths.insert(call.path);
    // So that no piece can hand on other sizes than the next relies on.
    if (call.parent == nullptr) call.metadata.erase(ir::call_note::kAnySizes);
  }
  for (ir::ModuleInfo& module : program.modules) {
    if (!paths.contains(module.path)) continue;
    module.metadata[ir::module_note::kInlined] = "it is cut into pieces";
  }
  ir::RemoveCalls(function, [&](const ModuleCall& call) {
    return ancestors.contains(&call);
  });
  return absl::OkStatus();
}

// Returns whether `region` calls a target. Nothing may need its results.
bool EraseAfterLastTarget(ir::Region& region, const Targets& targets) {
  region.yield().set_operands({});
  while (region.nodes().size() > 1) {
    Node& last = **std::next(region.nodes().rbegin());
    if (partitioning::TargetsIn(last, targets).empty()) {
      last.Erase();
      continue;
    }
    if (last.kind() == ir::NodeKind::kIf &&
        TargetAround(last.origin.call, targets) == nullptr) {
      for (const auto& side : last.regions())
        EraseAfterLastTarget(*side, targets);
      ir::KeepResults(last, std::vector<bool>(last.results().size()));
    }
    return true;
  }
  return false;
}

void DropOutput(ir::Program& program, ir::Function& function,
                const Targets& targets) {
  function.result_types.clear();
  function.body().yield().set_operands({});
  // What follows the last target may change state that the next call reads.
  if (program.states.empty()) EraseAfterLastTarget(function.body(), targets);
}

}  // namespace

absl::StatusOr<Partition> PartitionProgram(const ir::Program& program,
                                           const PartitionOptions& options) {
  if (options.targets_per_piece < 1) {
    return absl::InvalidArgumentError(absl::StrCat(
        "a piece needs at least 1 target, not ", options.targets_per_piece));
  }
  if (ir::TakesWeights(program)) {
    return absl::InvalidArgumentError(
        "a program that takes its weights as inputs cannot be cut; capture the "
        "model with specialize=True");
  }
  WICK_RETURN_IF_ERROR(ir::Verify(program));
  Partition partition{.program = program.Clone()};
  ir::Program& cut = partition.program;
  WICK_RETURN_IF_ERROR(KeepMethod(cut, options.method));
  WICK_ASSIGN_OR_RETURN(const Targets targets,
                        FindTargets(cut, options.targets));
  const auto whole = [&]() -> ir::Function& {
    return *cut.FindFunction(cut.methods[0].function);
  };
  for (const auto pass : {InlineCalls, RestoreWrites})
    WICK_RETURN_IF_ERROR(pass(cut).status());
  WICK_RETURN_IF_ERROR(OpenAncestors(cut, whole(), targets));
  // Before cutting, while all that is known at each call can be seen.
  for (const auto pass :
       {OutlineModules, SinkParameters, MergeEqualCalls, OrderModules}) {
    WICK_RETURN_IF_ERROR(pass(cut).status());
  }
  if (!options.computes_output) DropOutput(cut, whole(), targets);

  partitioning::Assignment assignment =
      partitioning::Assign(whole(), targets, options.targets_per_piece);
  partitioning::CutBranches(whole(), assignment);
  partition.pieces =
      partitioning::MakePieceMethods(cut, assignment, options.computes_output);
  for (Piece& piece : partition.pieces) partitioning::ListContents(cut, piece);
  if (const absl::Status verdict = ir::Verify(cut); !verdict.ok()) {
    return absl::InternalError(
        absl::StrCat("cutting broke the program: ", verdict.message()));
  }
  return partition;
}

}  // namespace wick
