#include "passes/graph/outline_modules/call_facts.h"

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "ir/fact_walk.h"
#include "ir/module_calls.h"
#include "ir/size_symbols.h"
#include "passes/graph/outline_modules/bound_index.h"

namespace wick::outlining {
namespace {

using ir::ModuleCall;
using ir::Node;
using ir::Value;
using Symbols = std::set<std::string>;
namespace note = ir::call_note;

// Capture knows that these are not negative, although no node says so.
Symbols FindCounts(const ir::Function& function) {
  Symbols counts;
  for (const Node* node : ir::CollectPreOrder(function.body())) {
    if (node->primitive() == ir::Primitive::kLen &&
        node->result()->type().int_value().symbol()) {
      counts.insert(*node->result()->type().int_value().symbol());
    }
    if (node->kind() != ir::NodeKind::kLoop) continue;
    const auto& next = node->region(1).yield().operands();
    for (size_t i = 0; i < next.size(); ++i) {
      const ir::SizeExpr turn = ir::IntValueOf(node->region(0).arguments()[i]);
      if (turn.symbol() && node->operand(i) == 0 &&
          ir::IntValueOf(next[i]).SameAs(turn + 1)) {
        counts.insert(*turn.symbol());
      }
    }
  }
  return counts;
}

// Without a signature, all that its nodes touch may cross its boundary.
Symbols SymbolsOf(const CallRun& run) {
  Symbols symbols;
  for (Node* outer : run.Nodes()) {
    std::vector<Node*> all = {outer};
    for (const auto& region : outer->regions())
      std::ranges::copy(ir::CollectPreOrder(*region), std::back_inserter(all));
    for (const Node* node : all) {
      node->ForEachInput([&](Value* v) { ir::AddSymbols(v->type(), symbols); });
      for (const Value* v : node->results()) ir::AddSymbols(v->type(), symbols);
    }
  }
  return symbols;
}

struct Question {
  ModuleCall* call;
  const char* key;
  size_t leaf_count;
};

void Answer(const Question& question, const CallRun& run,
            const ir::Facts& facts, BoundIndex& index, const Symbols& counts) {
  ModuleCall& call = *question.call;
  ir::CallFacts known;
  Symbols symbols, sizes;
  if (!ir::HasSignature(call)) sizes = symbols = SymbolsOf(run);
  for (size_t i = 0; i < question.leaf_count; ++i) {
    Value* leaf = call.leaves[i].get();
    ir::AddSymbols(leaf->type(), symbols);
    for (const ir::SizeExpr& size : leaf->type().sizes()) {
      if (size.symbol()) sizes.insert(*size.symbol());
    }
    if (!leaf->type().is_number()) continue;
    if (const auto number = facts.Decide(leaf))
      known.numbers.emplace_back(i, *number);
  }
  std::vector<ir::Facts::Bound> bounds = index.About(symbols);
  for (const std::string& symbol : symbols) {
    if (counts.contains(symbol))
      bounds.push_back({{.low = 0}, {}, ir::SizeExpr::Symbol(symbol)});
  }
  std::set<std::pair<std::string, int64_t>> seen;
  for (ir::Facts::Bound& bound : bounds) {
    Symbols own;
    ir::AddSymbols(bound.sum, own);
    const bool is_any_size =
        bound.sum.symbol() && sizes.contains(*bound.sum.symbol()) &&
        bound.range.low == 0 && bound.range.high == INT64_MAX &&
        bound.excluded.empty();
    if (!is_any_size && std::ranges::includes(symbols, own) &&
        seen.emplace(bound.sum.ToString(), bound.range.low).second) {
      known.bounds.push_back(std::move(bound));
    }
  }
  known.Encode(call, question.key);
}

}  // namespace

void NoteFacts(ir::Function& function, const CallRuns& runs) {
  absl::flat_hash_map<const Node*, std::vector<Question>> questions;
  std::vector<Node*> marks;
  for (ModuleCall& call : function.calls) {
    const auto found = runs.find(&call);
    if (found == runs.end()) continue;
    const CallRun& run = found->second;
    if (!call.metadata.contains(note::kAnySizes)) {
      questions[run.first].push_back(
          {&call, note::kEntryFacts,
           static_cast<size_t>(call.arguments.CountLeaves())});
    }
    const ModuleCall* caller = call.parent;
    while (!IsOwnCall(function, caller) && !runs.contains(caller))
      caller = caller->parent;
    if (caller != nullptr && caller->metadata.contains(note::kAnySizes))
      continue;
    // The walk passes over yields, so it needs a node to stop at.
    marks.push_back(
        run.after->InsertBefore(ir::NodeKind::kPrimitive, "placeholder", {}));
    questions[marks.back()].push_back(
        {&call, note::kExitFacts, call.leaves.size()});
  }
  const Symbols counts = FindCounts(function);
  BoundIndex index;
  ir::WalkWithFacts(function, [&](Node& node, const ir::Facts& facts) {
    index.Update(node, facts);
    if (auto asked = questions.extract(&node)) {
      for (const Question& question : asked.mapped())
        Answer(question, runs.at(question.call), facts, index, counts);
    }
    return false;
  });
  for (Node* mark : marks) mark->Erase();
}

}  // namespace wick::outlining
