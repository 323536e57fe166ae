#include "frontend/capture/node_comparison.h"

#include <algorithm>

namespace wick::capture {

using ir::Node;
using ir::Operand;
using ir::Value;

bool NodeComparison::Same(const Node& kept, const Node& copy) {
  const Operand operands =
      Operand(copy.operands()).MapValues([&](Value* value) -> Operand {
        const auto found = kept_.find(value);
        return found == kept_.end() ? value : found->second;
      });
  calls.emplace_back(copy.origin.call, kept.origin.call);
  return kept.kind() == copy.kind() && kept.name() == copy.name() &&
         kept.mode == copy.mode && Operand(kept.operands()) == operands &&
         std::ranges::equal(kept.regions(), copy.regions(),
                            [&](auto& a, auto& b) { return Same(*a, *b); }) &&
         Pair(kept.results(), copy.results());
}

bool NodeComparison::Same(const ir::Region& kept, const ir::Region& copy) {
  return Pair(kept.arguments(), copy.arguments()) &&
         std::ranges::equal(kept.nodes(), copy.nodes(),
                            [&](Node* a, Node* b) { return Same(*a, *b); });
}

bool NodeComparison::Pair(const std::vector<Value*>& kept,
                          const std::vector<Value*>& copies) {
  return std::ranges::equal(kept, copies, [&](Value* a, Value* b) {
    kept_[b] = a;
    return a->type().Accepts(b->type());
  });
}

}  // namespace wick::capture
