#include "frontend/capture/run_symbols.h"

#include <algorithm>

#include "frontend/capture/symbol_values.h"
#include "ir/size_symbols.h"

namespace wick::capture {
namespace {

const ir::SizeExpr& NumberIn(const ir::Type& type, int dim) {
  return dim < 0 ? type.int_value() : type.sizes()[dim];
}

}  // namespace

void RunSymbols::Add(const Path& run) {
  for (const ir::Node* node : run.region->nodes()) {
    for (ir::Value* result : node->results()) {
      for (int dim = -1; dim < result->type().rank(); ++dim) {
        const ir::SizeExpr& number = NumberIn(result->type(), dim);
        if (number.symbol() && !births_.contains(*number.symbol()) &&
            SymbolValues::IsNewerThan(number, run.first_symbol)) {
          births_[*number.symbol()] = {ir::WeakValue(result), dim};
        }
      }
    }
  }
}

void RunSymbols::Unify(const ir::Node& start,
                       std::vector<ir::Type>& types) const {
  absl::flat_hash_map<std::string, ir::SizeExpr> heirs;
  for (const auto& [name, birth] : births_) {
    const ir::Value* kept = birth.value.get();
    if (kept == nullptr || birth.dim >= kept->type().rank()) continue;
    const ir::SizeExpr& heir = NumberIn(kept->type(), birth.dim);
    if (heir.symbol() && *heir.symbol() != name) heirs[name] = heir;
  }
  if (heirs.empty()) return;
  auto renamed = [&](const ir::Type& type) {
    return ir::MapSizes(type, [&](const ir::SizeExpr& size) {
      return ir::Substitute(size, [&](std::string name) {
        // A run that is kept on one side of a fork may itself have an heir.
        for (size_t step = 0; step < heirs.size() && heirs.contains(name);
             ++step)
          name = *heirs.at(name).symbol();
        return ir::SizeExpr::Symbol(name);
      });
    });
  };
  auto rename = [&](auto& again, const ir::Node& node) -> void {
    for (ir::Value* result : node.results())
      result->set_type(renamed(result->type()));
    for (const auto& region : node.regions()) {
      for (ir::Value* argument : region->arguments())
        argument->set_type(renamed(argument->type()));
      for (const ir::Node* inner : region->nodes()) again(again, *inner);
    }
  };
  const auto& nodes = start.parent().nodes();
  for (auto at = nodes.rbegin(); *at != &start; ++at) rename(rename, **at);
  std::ranges::transform(types, types.begin(), renamed);
}

}  // namespace wick::capture
