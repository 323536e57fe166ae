#include "passes/graph/merge_equal_calls/merge_equal_calls.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "ir/module_calls.h"
#include "ir/size_symbols.h"
#include "passes/manager/registry.h"

namespace wick {
namespace {

using ir::Function;
using ir::Node;
using ir::SizeExpr;
using ir::Value;
namespace note = ir::call_note;

std::vector<Value*> ValuesOf(const Function& function) {
  std::vector<Value*> values = function.body().arguments();
  for (const Node* node : ir::CollectPreOrder(function.body())) {
    for (const auto& region : node->regions())
      std::ranges::copy(region->arguments(), std::back_inserter(values));
    std::ranges::copy(node->results(), std::back_inserter(values));
  }
  return values;
}

// A text that is equal for functions that can stand for each other.
class Fingerprint {
 public:
  static std::string Of(const Function& function, bool with_sizes) {
    Fingerprint print(with_sizes);
    for (const Value* value : ValuesOf(function)) {
      print.values_.emplace(value, print.values_.size());
      print.Add(value->type());
    }
    for (const ir::ModuleCall& call : function.calls) print.Add(call);
    for (const Node* node : ir::CollectPreOrder(function.body()))
      print.Add(*node);
    return std::move(print.text_);
  }

 private:
  explicit Fingerprint(bool with_sizes) : with_sizes_(with_sizes) {}

  SizeExpr Canonical(const SizeExpr& size) {
    if (!with_sizes_) return SizeExpr::Unknown();
    return ir::Substitute(size, [&](const std::string& name) {
      const size_t number =
          symbols_.emplace(name, symbols_.size()).first->second;
      return SizeExpr::Symbol(absl::StrCat("s", number));
    });
  }

  void Add(const ir::Type& type) {
    const ir::Type canonical = ir::MapSizes(
        type, [&](const SizeExpr& size) { return Canonical(size); });
    absl::StrAppend(&text_, canonical.ToString(), ";");
  }

  void Add(const ir::Metadata& metadata) {
    for (const auto& [key, value] : metadata)
      absl::StrAppend(&text_, ir::Quote(key), value.ToString());
  }

  void Add(ir::ModuleCall call) {
    for (const char* key : {note::kEntryFacts, note::kExitFacts}) {
      ir::CallFacts facts = ir::CallFacts::Decode(call, key);
      for (ir::Facts::Bound& bound : facts.bounds)
        bound.sum = Canonical(bound.sum);
      facts.Encode(call, key);
    }
    absl::StrAppend(&text_, ir::Quote(call.path), call.arguments.ToString(),
                    call.result.ToString());
    Add(call.metadata);
  }

  void Add(const Node& node) {
    auto number = [&](const Value* value) {
      return absl::StrCat("%", values_.at(value));
    };
    absl::StrAppend(
        &text_, "\n", static_cast<int>(node.kind()), ir::Quote(node.name()),
        ir::Operand(node.operands()).ToString(number), node.results().size(),
        " ", static_cast<int>(node.mode.grad),
        node.mode.autocast ? NameOf(*node.mode.autocast) : "");
    Add(node.metadata);
    // An error must name the line that ran. Numbers may have been read
    // anywhere.
    if (const auto& place = node.origin.location; place && !node.primitive())
      absl::StrAppend(&text_, ir::Quote(place->file), place->line);
  }

  bool with_sizes_;
  std::string text_;
  absl::flat_hash_map<const Value*, size_t> values_;
  absl::flat_hash_map<std::string, size_t> symbols_;
};

// `kept`, without the sizes in which `other` differs.
ir::Type Widened(const ir::Type& kept, const ir::Type& other) {
  std::vector<SizeExpr> sizes;
  ir::MapSizes(other,
               [&](const SizeExpr& size) { return sizes.emplace_back(size); });
  auto next = sizes.begin();
  return ir::MapSizes(kept, [&](const SizeExpr& size) {
    return size.SameAs(*next++) ? size : SizeExpr::Unknown();
  });
}

void Widen(Function& kept, const Function& other) {
  const std::vector<Value*> ours = ValuesOf(kept), theirs = ValuesOf(other);
  for (size_t i = 0; i < ours.size(); ++i)
    ours[i]->set_type(Widened(ours[i]->type(), theirs[i]->type()));
  for (size_t i = 0; i < kept.result_types.size(); ++i)
    kept.result_types[i] = Widened(kept.result_types[i], other.result_types[i]);
}

class Merger {
 public:
  explicit Merger(ir::Program& program) : program_(program) {
    for (const auto& function : program.functions)
      functions_[function->name()] = function.get();
    for (const ir::Method& method : program.methods)
      entries_.insert(method.function);
  }

  bool Run() {
    for (const auto& function : program_.functions) Visit(*function, 0);
    return std::erase_if(program_.functions, [&](const auto& function) {
             return outcomes_.at(function.get()).heir != function.get();
           }) > 0;
  }

 private:
  struct Outcome {
    Function* heir = nullptr;
    bool takes_any_sizes = false;  // As do all that it calls.
  };

  Outcome Visit(Function& function, int depth) {
    constexpr int kMaxDepth = 1000;
    const auto [entry, is_new] = outcomes_.try_emplace(&function, &function);
    if (!is_new || depth > kMaxDepth) return entry->second;
    Outcome outcome = {&function, !function.calls.empty() &&
                                      function.calls.front().metadata.contains(
                                          note::kAnySizes)};
    bool is_recursive = false;
    open_.insert(&function);
    for (Node* node : ir::CollectPreOrder(function.body())) {
      if (node->kind() != ir::NodeKind::kCall) continue;
      Function& callee = *functions_.at(node->name());
      is_recursive |= open_.contains(&callee);
      const Outcome inner = Visit(callee, depth + 1);
      node->set_name(inner.heir->name());
      outcome.takes_any_sizes &= inner.takes_any_sizes;
    }
    open_.erase(&function);
    has_recursion_ |= is_recursive;
    if (!function.calls.empty() && !has_recursion_ &&
        !entries_.contains(function.name())) {
      const std::string print =
          Fingerprint::Of(function, !outcome.takes_any_sizes);
      outcome.heir = firsts_.emplace(print, &function).first->second;
      if (outcome.takes_any_sizes && outcome.heir != &function)
        Widen(*outcome.heir, function);
    }
    return outcomes_[&function] = outcome;
  }

  ir::Program& program_;
  absl::flat_hash_map<std::string, Function*> functions_;
  absl::flat_hash_set<std::string> entries_;
  absl::flat_hash_set<const Function*> open_;
  bool has_recursion_ = false;  // Then a caller may have been visited already.
  absl::flat_hash_map<const Function*, Outcome> outcomes_;
  absl::flat_hash_map<std::string, Function*> firsts_;  // By fingerprint.
};

}  // namespace

absl::StatusOr<bool> MergeEqualCalls(ir::Program& program) {
  return Merger(program).Run();
}

WICK_REGISTER_REGROUPING_PASS("merge_equal_calls", MergeEqualCalls,
                              "Has a module's equal calls share a function.");

}  // namespace wick
