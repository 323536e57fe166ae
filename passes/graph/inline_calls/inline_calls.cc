#include "passes/graph/inline_calls/inline_calls.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "ir/module_calls.h"
#include "ir/node_copier.h"
#include "ir/size_symbols.h"
#include "ir/user_metadata.h"
#include "passes/manager/registry.h"

namespace wick {
namespace {

using ir::Function;
using ir::Node;
using ir::SizeExpr;
namespace note = ir::call_note;

// A few functions that call each other twice could fill any memory.
constexpr size_t kMaxNodes = 5'000'000;
constexpr int kMaxDepth = 1000;

// Says the callee's sizes in the caller's symbols.
class Translation {
 public:
  // `taken` are the caller's symbols.
  explicit Translation(std::set<std::string>& taken) : taken_(taken) {}

  void Pair(const ir::Type& inner, const ir::Type& outer) {
    Pair(inner.int_value(), outer.int_value());
    for (int d = 0; d < std::min(inner.rank(), outer.rank()); ++d)
      Pair(inner.sizes()[d], outer.sizes()[d]);
  }

  ir::Type operator()(const ir::Type& type) {
    return ir::MapSizes(type, [&](const SizeExpr& size) {
      return ir::Substitute(size, [&](const std::string& name) {
        if (!meanings_.contains(name)) meanings_[name] = NewSymbol(name);
        return meanings_[name];
      });
    });
  }

 private:
  void Pair(const SizeExpr& inner, const SizeExpr& outer) {
    if (inner.symbol() && outer.is_known()) {
      meanings_.emplace(*inner.symbol(), outer);
    } else if (inner.SameAs(outer)) {
      std::set<std::string> names;
      ir::AddSymbols(inner, names);
      for (const std::string& name : names)
        meanings_.emplace(name, SizeExpr::Symbol(name));
    }
  }

  SizeExpr NewSymbol(const std::string& stem) {
    std::string name = stem;
    for (size_t number = taken_.size(); !taken_.insert(name).second; ++number)
      name = absl::StrCat(stem, "_", number);
    return SizeExpr::Symbol(name);
  }

  std::set<std::string>& taken_;
  absl::flat_hash_map<std::string, SizeExpr> meanings_;
};

std::set<std::string> SymbolsOf(const Function& function) {
  std::set<std::string> symbols;
  for (const Node* node : ir::CollectPreOrder(function.body())) {
    for (const ir::Value* result : node->results())
      ir::AddSymbols(result->type(), symbols);
    if (node->kind() != ir::NodeKind::kYield) continue;
    for (const ir::Value* argument : node->parent().arguments())
      ir::AddSymbols(argument->type(), symbols);
  }
  return symbols;
}

void Inline(Node& site, const Function& callee,
            std::set<std::string>& symbols) {
  ir::NodeCopier copier;
  Translation translation(symbols);
  copier.retype = std::ref(translation);
  for (size_t i = 0; i < site.operands().size(); ++i) {
    const ir::Value* argument = callee.body().arguments()[i];
    copier.values[argument] = site.operand(i);
    translation.Pair(argument->type(),
                     ir::TypeOf(site.operand(i)).value_or(ir::Type()));
  }
  for (size_t i = 0; i < site.results().size(); ++i)
    translation.Pair(callee.result_types[i], site.result(i)->type());
  copier.calls[nullptr] = site.origin.call;
  for (const ir::ModuleCall& call : callee.calls) {
    if (call.parent == nullptr && site.origin.call != nullptr &&
        call.path == site.origin.call->path) {
      copier.calls[&call] = site.origin.call;
    } else {
      copier.CopyCall(call, site.parent().function());
    }
  }
  absl::flat_hash_set<const Node*> copies;
  for (const Node* node : callee.body().nodes()) {
    if (node->kind() == ir::NodeKind::kYield) continue;
    Node& copy = copier.CopyBefore(*node, site);
    copies.insert(&copy);
    if (copy.kind() == ir::NodeKind::kOperator)
      copy.metadata.merge(ir::UserMetadataIn(site.metadata));
  }
  copier.FinishCalls();
  const std::vector<ir::Operand> results =
      copier.OperandsOf(callee.body().yield());
  for (size_t i = 0; i < results.size(); ++i) {
    // A function that several calls share knows less of its sizes.
    ir::Value* value = results[i].value();
    if (value && copies.contains(value->node()) && value->type().is_tensor() &&
        site.result(i)->type().is_tensor()) {
      value->set_type(site.result(i)->type());
    }
    site.result(i)->ReplaceAllUsesWith(results[i]);
  }
  site.Erase();
}

// Forgets what outlining has noted, and numbers each module's calls anew.
void TidyCalls(Function& function) {
  absl::flat_hash_map<std::string, int> counts;
  for (ir::ModuleCall& call : function.calls) {
    call.index = counts[call.path]++;
    for (const char* key :
         {note::kOutlined, note::kEntryFacts, note::kExitFacts,
          note::kSameLeaves, note::kForeignLeaves}) {
      call.metadata.erase(key);
    }
  }
}

class Inliner {
 public:
  explicit Inliner(ir::Program& program) : program_(program) {
    for (const auto& function : program.functions)
      functions_[function->name()] = function.get();
  }

  absl::StatusOr<bool> Run() {
    for (const ir::Method& method : program_.methods)
      WICK_RETURN_IF_ERROR(Flatten(*functions_.at(method.function)));
    std::vector<const Function*> pending;
    absl::flat_hash_set<const Function*> needed;
    auto need = [&](const std::string& name) {
      if (needed.insert(functions_.at(name)).second)
        pending.push_back(functions_.at(name));
    };
    for (const ir::Method& method : program_.methods) need(method.function);
    while (!pending.empty()) {
      const Function* function = pending.back();
      pending.pop_back();
      for (const Node* site : SitesIn(*function)) need(site->name());
    }
    changed_ |= std::erase_if(program_.functions, [&](const auto& function) {
                  return !needed.contains(function.get());
                }) > 0;
    return changed_;
  }

 private:
  static std::vector<Node*> SitesIn(const Function& function) {
    std::vector<Node*> sites = ir::CollectPreOrder(function.body());
    std::erase_if(sites, [](const Node* node) {
      return node->kind() != ir::NodeKind::kCall;
    });
    return sites;
  }

  bool CanInline(const Node& site, const Function& callee) const {
    if (open_.contains(&callee) || callee.body().always_raises()) return false;
    // Only a value of the declared kind suits all of the callee's nodes.
    for (size_t i = 0; i < site.operands().size(); ++i) {
      const std::optional<ir::Type> type = ir::TypeOf(site.operand(i));
      if (!type || type->kind() != callee.body().arguments()[i]->type().kind())
        return false;
    }
    return SitesIn(callee).empty();
  }

  absl::Status Flatten(Function& function) {
    if (open_.size() > kMaxDepth || !visited_.insert(&function).second)
      return absl::OkStatus();
    open_.insert(&function);
    std::set<std::string> symbols = SymbolsOf(function);
    bool changed = false;
    for (Node* site : SitesIn(function)) {
      Function& callee = *functions_.at(site->name());
      WICK_RETURN_IF_ERROR(Flatten(callee));
      if (!CanInline(*site, callee)) continue;
      copied_ += ir::CollectPreOrder(callee.body()).size();
      if (copied_ > kMaxNodes)
        return absl::ResourceExhaustedError(
            "the flat program would be too large");
      Inline(*site, callee, symbols);
      changed = true;
    }
    open_.erase(&function);
    if (changed) TidyCalls(function);
    changed_ |= changed;
    return absl::OkStatus();
  }

  ir::Program& program_;
  absl::flat_hash_map<std::string, Function*> functions_;
  absl::flat_hash_set<const Function*> visited_, open_;
  size_t copied_ = 0;
  bool changed_ = false;
};

}  // namespace

absl::StatusOr<bool> InlineCalls(ir::Program& program) {
  return Inliner(program).Run();
}

WICK_REGISTER_REGROUPING_PASS("inline_calls", InlineCalls,
                              "Replaces calls with their functions' nodes.");

}  // namespace wick
