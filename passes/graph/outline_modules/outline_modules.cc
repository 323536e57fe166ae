#include "passes/graph/outline_modules/outline_modules.h"

#include <algorithm>
#include <ranges>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "ir/diagnostic.h"
#include "ir/module_calls.h"
#include "ir/operators.h"
#include "passes/graph/outline_modules/call_facts.h"
#include "passes/graph/outline_modules/call_runs.h"
#include "passes/graph/outline_modules/extraction.h"
#include "passes/manager/registry.h"

namespace wick {
namespace {

using ir::ModuleCall;
using ir::Node;
using outlining::CallRuns;
using outlining::IsOwnCall;
namespace note = ir::call_note;

// If so, a tensor's type may not be that of the sizes which it has later.
bool ChangesSizesInPlace(const ir::Function& function) {
  return std::ranges::any_of(
      ir::CollectPreOrder(function.body()), [](const Node* node) {
        const ir::OperatorSchema* schema =
            node->kind() == ir::NodeKind::kOperator
                ? ir::FindOperator(node->name())
                : nullptr;
        return schema != nullptr &&
               (schema->changes_shape_in_place || schema->IndexOf("out"));
      });
}

// Those that were there only for the modules that now compute their own. In a
// frozen program, modules also read the weights of their tuned kernels.
void RemoveUnusedInputs(ir::Function& function, bool is_frozen) {
  const std::vector<Node*> nodes = ir::CollectPostOrder(function.body());
  for (Node* node : std::views::reverse(nodes)) {
    const bool is_number =
        node->primitive() && node->primitive() < ir::Primitive::kList;
    const bool is_weight = is_frozen && node->kind() == ir::NodeKind::kParam;
    if ((is_number || is_weight) && !node->HasUsedResults()) node->Erase();
  }
}

class Outliner {
 public:
  explicit Outliner(ir::Program& program) : program_(program) {
    for (const auto& function : program.functions)
      names_.insert(function->name());
    for (ir::ModuleInfo& module : program.modules)
      modules_.emplace(module.path, &module);
  }

  void Start(ir::Function& function) {
    outlining::GatherCalls(function);
    const CallRuns runs = outlining::FindRuns(function);
    outlining::DropLostSignatures(function, runs);
    NoteInlinedCalls(function, runs);
    outlining::NoteFacts(function, runs);
    sizes_change_in_place_ = ChangesSizesInPlace(function);
    for (ModuleCall& call : function.calls) {
      if (IsOwnCall(function, &call)) call.metadata[note::kOutlined] = true;
    }
    OutlineCallsIn(function);
  }

 private:
  void NoteInlinedCalls(ir::Function& function, const CallRuns& runs) {
    absl::flat_hash_set<const ModuleCall*> with_nodes, looking;
    for (const Node* node : ir::CollectPreOrder(function.body())) {
      for (const ModuleCall* call = node->origin.call;
           call != nullptr && with_nodes.insert(call).second;) {
        call = call->parent;
      }
    }
    const bool is_rewritten =
        function.calls.front().metadata.contains(note::kRewritten);
    for (ModuleCall& call : std::views::reverse(function.calls)) {
      if (looking.contains(&call)) call.metadata.erase(note::kAnySizes);
      if (IsOwnCall(function, &call) || runs.contains(&call)) continue;
      // Its code now counts as its caller's.
      if (!call.metadata.contains(note::kAnySizes)) looking.insert(call.parent);
      const auto module = modules_.find(call.path);
      if (module == modules_.end() ||
          call.metadata.contains(note::kUnfinished)) {
        continue;
      }
      module->second->metadata[ir::module_note::kInlined] =
          is_rewritten
              ? "a pass has removed it, or fused it with its neighbours"
          : with_nodes.contains(&call)
              ? "its paths end in unlike results, so its caller's code is "
                "recorded inside its branches"
              : "it runs no operator";
    }
  }

  ir::Function& AddFunction(const ModuleCall& call) {
    const std::string stem = ir::SelfPath(call.path);
    std::string name = stem;
    for (int& count = counts_[stem]; !names_.insert(name).second;)
      name = absl::StrCat(stem, "@", ++count);
    return *program_.functions.emplace_back(
        std::make_unique<ir::Function>(std::move(name)));
  }

  void OutlineCallsIn(ir::Function& function) {
    const CallRuns runs = outlining::FindRuns(function);
    std::vector<ModuleCall*> outermost;
    absl::flat_hash_map<const ModuleCall*, const ModuleCall*> holders;
    absl::flat_hash_map<const ModuleCall*, std::vector<const ModuleCall*>>
        inner;
    for (ModuleCall& call : function.calls) {
      if (const ModuleCall* holder = holders[call.parent]) {
        inner[holders[&call] = holder].push_back(&call);
      } else if (runs.contains(&call)) {
        holders[&call] = outermost.emplace_back(&call);
      }
    }
    std::ranges::sort(outermost, {}, [&](const ModuleCall* call) {
      return runs.at(call).order;
    });
    std::vector<ir::Function*> callees;
    callees.reserve(outermost.size());
    for (const ModuleCall* call : outermost)
      callees.push_back(&AddFunction(*call));
    // From the last, so that what it can compute for itself is never asked of
    // the calls before it.
    for (size_t i = outermost.size(); i-- > 0;) {
      outlining::Extract(*outermost[i], runs.at(outermost[i]),
                         inner[outermost[i]], sizes_change_in_place_,
                         *callees[i]);
    }
    ir::RemoveCalls(function, [&](const ModuleCall& call) {
      return holders[call.parent] != nullptr;
    });
    RemoveUnusedInputs(function, program_.frozen);
    for (ir::Function* callee : callees) OutlineCallsIn(*callee);
  }

  ir::Program& program_;
  absl::flat_hash_map<std::string, ir::ModuleInfo*> modules_;
  absl::flat_hash_set<std::string> names_;
  absl::flat_hash_map<std::string, int> counts_;
  bool sizes_change_in_place_ = false;
};

}  // namespace

absl::StatusOr<bool> OutlineModules(ir::Program& program) {
  std::vector<ir::Function*> flat;
  for (const auto& function : program.functions) {
    if (!function->calls.empty() &&
        !function->calls.front().metadata.contains(note::kOutlined)) {
      flat.push_back(function.get());
    }
  }
  Outliner outliner(program);
  for (ir::Function* function : flat) {
    if (!std::ranges::any_of(function->calls, [&](const ModuleCall& call) {
          return IsOwnCall(*function, &call);
        })) {
      function->calls.emplace_front();
    }
    outliner.Start(*function);
  }
  return !flat.empty();
}

WICK_REGISTER_REGROUPING_PASS("outline_modules", OutlineModules,
                              "Gives each module call a function of its own.");

}  // namespace wick
