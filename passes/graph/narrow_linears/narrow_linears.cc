#include "passes/graph/narrow_linears/narrow_linears.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "ir/module_patterns.h"
#include "ir/operators.h"
#include "ir/rewriter.h"
#include "passes/graph/narrow_linears/rounding.h"
#include "passes/manager/registry.h"

namespace wick {
namespace {

// The names of what stands in for one weight.
struct Narrowed {
  std::string weight;
  std::optional<std::string> scales;
  double error;
};

bool IsInside(const ir::Node& node, const std::set<std::string>& modules) {
  for (const ir::ModuleCall* call = node.origin.call; call;
       call = call->parent) {
    if (modules.contains(call->path)) return true;
  }
  return false;
}

absl::StatusOr<std::optional<Narrowed>> Narrow(ir::Program& program,
                                               const std::string& name,
                                               bool to_int8) {
  const ir::Weight& weight = program.weights.at(name);
  if (weight.data == nullptr) {
    return absl::FailedPreconditionError(absl::StrCat(
        "weight '", name, "' has no numbers to round; bind it first"));
  }
  WICK_ASSIGN_OR_RETURN(const ir::HostTensor matrix, weight.data->ToHost());
  std::optional<Rounded> rounded =
      to_int8 ? RoundToInt8(matrix) : RoundToBfloat16(matrix);
  if (!rounded) return std::nullopt;
  Narrowed narrowed{program.AddWeight(name + (to_int8 ? ".int8" : ".bf16"),
                                      std::move(rounded->weight)),
                    std::nullopt, rounded->error};
  if (rounded->scales) {
    narrowed.scales =
        program.AddWeight(name + ".scales", *std::move(rounded->scales));
  }
  return narrowed;
}

void Use(ir::Rewriter& rewriter, ir::Node& linear, const Narrowed& narrowed) {
  std::vector<ir::Operand> operands = {
      linear.operand(0), rewriter.EmitParam(linear, narrowed.weight)};
  for (std::string_view name : {"bias", "residual", "activation"}) {
    operands.push_back(ir::ArgumentOf(linear, name));
  }
  if (narrowed.scales) {
    operands.emplace_back(rewriter.EmitParam(linear, *narrowed.scales));
  }
  linear.set_operands(std::move(operands));
  linear.metadata[kWeightError] = narrowed.error;
  ir::Operand& largest = rewriter.program().metadata[kLargestWeightError];
  largest = std::max(largest.AsReal().value_or(0), narrowed.error);
  rewriter.program().frozen = true;
}

}  // namespace

absl::StatusOr<bool> NarrowLinears(ir::Program& program,
                                   const NarrowLinearsOptions& options) {
  const std::vector<std::string> patterns(options.skip().begin(),
                                          options.skip().end());
  WICK_ASSIGN_OR_RETURN(const std::set<std::string> skipped,
                        ir::SelectModules(program, patterns));
  std::map<std::string, absl::StatusOr<std::optional<Narrowed>>> done;
  absl::Status status;
  const bool changed =
      ir::RewriteNodes(program, [&](ir::Rewriter& rewriter, ir::Node& node) {
        if (!node.IsOperator(ir::kTunedLinear) || IsInside(node, skipped)) {
          return false;
        }
        const ir::Weight* weight =
            rewriter.WeightOf(ir::ArgumentOf(node, "weight"));
        if (!weight || weight->type.dtype() != ir::DType::kF32 ||
            weight->type.rank() != 2) {
          return false;
        }
        const std::string& name = node.operand(1).value()->node()->name();
        const auto [entry, is_new] = done.try_emplace(name);
        if (is_new) {
          entry->second = Narrow(program, name,
                                 options.type() == NarrowLinearsOptions::INT8);
        }
        status.Update(entry->second.status());
        if (!status.ok() || !*entry->second) return false;
        Use(rewriter, node, **entry->second);
        return true;
      });
  WICK_RETURN_IF_ERROR(status);
  return changed;
}

WICK_REGISTER_GRAPH_PASS("narrow_linears", NarrowLinears,
                         "Stores tuned linear layers in int8 or bf16.");

}  // namespace wick
