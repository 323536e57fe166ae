#include "passes/graph/outline_modules/bound_index.h"

#include <algorithm>
#include <utility>

#include "ir/size_symbols.h"

namespace wick::outlining {

using ir::Node;
using Symbols = std::set<std::string>;

void BoundIndex::Update(const Node& node, const ir::Facts& facts) {
  // Each region of a node, and what follows it, goes on from its first visit.
  const Node* owner = node.parent().owner();
  const bool begins_region = owner && &node == node.parent().nodes().front();
  const auto start =
      starts_.find(starts_.contains(&node) || !begins_region ? &node : owner);
  if (start != starts_.end()) {
    for (; entries_.size() > start->second.entry_count; entries_.pop_back())
      by_symbol_[entries_.back().symbol].pop_back();
    mark_ = start->second.mark;
  }
  for (ir::Facts::Bound& bound : facts.BoundsSince(mark_))
    Add(std::move(bound));
  mark_ = facts.Mark();
  if (!node.regions().empty())
    starts_.try_emplace(&node, entries_.size(), mark_);
}

std::vector<ir::Facts::Bound> BoundIndex::About(const Symbols& symbols) {
  std::set<size_t> numbers;
  for (const std::string& symbol : symbols)
    numbers.insert(by_symbol_[symbol].begin(), by_symbol_[symbol].end());
  std::vector<ir::Facts::Bound> bounds;
  absl::flat_hash_map<std::string, size_t> places;
  for (const size_t number : numbers) {
    const ir::Facts::Bound& bound = entries_[number].bound;
    const auto [place, is_new] =
        places.try_emplace(bound.sum.ToString(), bounds.size());
    (is_new ? bounds.emplace_back() : bounds[place->second]) = bound;
  }
  return bounds;
}

void BoundIndex::Add(ir::Facts::Bound bound) {
  Symbols own;
  ir::AddSymbols(bound.sum, own);
  if (own.empty()) return;
  const std::string& rarest = *std::ranges::min_element(
      own, {},
      [&](const std::string& symbol) { return by_symbol_[symbol].size(); });
  by_symbol_[rarest].push_back(entries_.size());
  entries_.push_back({rarest, std::move(bound)});
}

}  // namespace wick::outlining
