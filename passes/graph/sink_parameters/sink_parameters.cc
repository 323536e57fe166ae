#include "passes/graph/sink_parameters/sink_parameters.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "ir/module_calls.h"
#include "ir/node_copier.h"
#include "passes/manager/registry.h"

namespace wick {
namespace {

using ir::Node;
using ir::NodeKind;

class Sinker {
 public:
  explicit Sinker(ir::Program& program) : program_(program) {
    for (const ir::WeightKey& key : program.keys)
      keys_[key.weight].push_back(key.key);
    for (const ir::Method& method : program.methods)
      callees_[method.function].site_count = 2;
    for (auto& function : program.functions) {
      callees_[function->name()].function = &function;
      for (const Node* node : ir::CollectPreOrder(function->body())) {
        if (node->kind() == NodeKind::kCall)
          ++callees_[node->name()].site_count;
      }
    }
  }

  bool Run() {
    for (const auto& function : program_.functions) {
      if (callees_.at(function->name()).site_count != 1) Visit(*function);
    }
    return changed_;
  }

 private:
  struct Callee {
    std::unique_ptr<ir::Function>* function = nullptr;
    int site_count = 0;
  };

  void Visit(ir::Function& function) {
    for (Node* site : ir::CollectPreOrder(function.body())) {
      // The nodes that are erased on the way come before their users.
      if (site->kind() != NodeKind::kCall) continue;
      const Callee& callee = callees_.at(site->name());
      if (callee.site_count != 1) continue;
      SinkInto(*callee.function, *site);
      Visit(**callee.function);
    }
  }

  // Null unless that operand of the call is to be sunk.
  Node* ParamAt(const Node& site, size_t index) const {
    const ir::Value* value = site.operand(index).value();
    Node* param = value != nullptr ? value->node() : nullptr;
    const ir::ModuleCall* call = site.origin.call;
    if (param == nullptr || param->kind() != NodeKind::kParam || !call)
      return nullptr;
    if (ir::HasSignature(*call))
      return std::cmp_less(index, call->arguments.CountLeaves()) ? nullptr
                                                                 : param;
    // Without a signature, a module is taken to have been given all others.
    const auto keys = keys_.find(param->name());
    const bool is_own =
        keys == keys_.end() ||
        std::ranges::any_of(keys->second, [&](const std::string& key) {
          return ir::IsUnder(key, call->path);
        });
    return is_own ? param : nullptr;
  }

  void SinkInto(std::unique_ptr<ir::Function>& callee, Node& site) {
    std::vector<Node*> params;
    params.reserve(site.operands().size());
    for (size_t i = 0; i < site.operands().size(); ++i)
      params.push_back(ParamAt(site, i));
    if (std::ranges::none_of(params, std::identity())) return;
    auto slim = std::make_unique<ir::Function>(callee->name());
    ir::NodeCopier copier;
    for (const ir::ModuleCall& call : callee->calls)
      copier.CopyCall(call, *slim);
    std::vector<ir::Operand> operands;
    for (size_t i = 0; i < params.size(); ++i) {
      const ir::Value* before = callee->body().arguments()[i];
      ir::Value* after = nullptr;
      if (params[i] == nullptr) {
        operands.push_back(site.operand(i));
        after = slim->body().AddArgument(before->type());
      } else {
        Node* param =
            slim->body().Append(NodeKind::kParam, params[i]->name(), {});
        param->origin = {params[i]->origin.location,
                         slim->calls.empty() ? nullptr : &slim->calls.front()};
        param->metadata = params[i]->metadata;
        after = param->AddResult(params[i]->result()->type());
      }
      after->set_name(before->name());
      copier.values[before] = after;
    }
    copier.CopyBody(*callee, *slim);
    callee = std::move(slim);
    site.set_operands(std::move(operands));
    for (Node* param :
         absl::flat_hash_set<Node*>(params.begin(), params.end())) {
      if (param != nullptr && !param->HasUsedResults()) param->Erase();
    }
    changed_ = true;
  }

  ir::Program& program_;
  absl::flat_hash_map<std::string, std::vector<std::string>> keys_;
  absl::flat_hash_map<std::string, Callee> callees_;
  bool changed_ = false;
};

}  // namespace

absl::StatusOr<bool> SinkParameters(ir::Program& program) {
  return Sinker(program).Run();
}

WICK_REGISTER_REGROUPING_PASS("sink_parameters", SinkParameters,
                              "Moves weights to the modules that use them.");

}  // namespace wick
