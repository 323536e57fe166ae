#include "passes/pictures/costs.h"

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "passes/analysis/node_cost.h"

namespace wick::pictures {
namespace {

using analysis::Formula;

struct Cost {
  analysis::Flops flops;
  std::set<std::string> parameters;  // Tied ones count once.
  int uncounted = 0;
  bool has_branch = false;
  bool has_loop = false;
};

// "1,234,567" for a number.
std::string Spell(const Formula& count) {
  std::string text = count.ToString();
  if (!count.is_known()) return "unknown";
  if (!count.constant()) return text;
  for (int at = static_cast<int>(text.size()) - 3; at > 0; at -= 3) {
    text.insert(at, ",");
  }
  return text;
}

class Accountant {
 public:
  explicit Accountant(const ir::Program& program) : parameters_(program) {}

  Cost Visit(Box& box) {
    Cost cost = OwnCost(box);
    std::vector<Formula> products = {0}, others = {0};
    for (Box* child : box.children) {
      Cost part = Visit(*child);
      if (box.kind == Box::Kind::kBranch) {
        products.push_back(std::move(part.flops.products));
        others.push_back(std::move(part.flops.other));
      } else {
        cost.flops += part.flops;
      }
      cost.parameters.merge(part.parameters);
      cost.uncounted += part.uncounted;
      cost.has_branch |= part.has_branch;
      cost.has_loop |= part.has_loop;
    }
    if (box.kind == Box::Kind::kBranch) {
      cost.flops = {Largest(std::move(products)), Largest(std::move(others))};
    }
    Note(cost, box);
    return cost;
  }

 private:
  Cost OwnCost(const Box& box) {
    Cost cost;
    cost.has_branch = box.kind == Box::Kind::kBranch;
    cost.has_loop = box.kind == Box::Kind::kLoop;
    if (box.node == nullptr || !box.node->regions().empty()) return cost;
    if (const auto flops = analysis::FlopsOf(*box.node)) {
      cost.flops = *flops;
    } else {
      cost.uncounted = 1;
    }
    for (const ir::Value* weight : box.weights) {
      if (weight->node() == nullptr) continue;
      const std::string& name = weight->node()->name();
      const auto [entry, is_new] = counts_.try_emplace(name);
      if (is_new) {
        entry->second = parameters_.CountFor(*weight->node());
      }
      cost.parameters.insert(name);
    }
    return cost;
  }

  void Note(const Cost& cost, Box& box) const {
    auto& details = box.details;
    Formula parameters;
    for (const std::string& name : cost.parameters) {
      parameters += counts_.at(name);
    }
    if (!parameters.is_zero()) {
      details.emplace_back("Parameters", Spell(parameters));
    }
    const size_t before = details.size();
    if (!cost.flops.products.is_zero()) {
      details.emplace_back("FLOPs",
                           Spell(cost.flops.products) + " in products");
    }
    if (!cost.flops.other.is_zero()) {
      details.emplace_back("FLOPs", Spell(cost.flops.other) + " elementwise");
    }
    if (details.size() > before && cost.has_branch) {
      details.emplace_back("FLOPs", "with the dearer side of each branch");
    }
    if (details.size() > before && cost.has_loop) {
      details.emplace_back("FLOPs", "with one turn of each loop");
    }
    if (cost.uncounted > 0) {
      details.emplace_back(
          "FLOPs",
          box.children.empty()
              ? "not counted"
              : absl::StrCat("operators not counted: ", cost.uncounted));
    } else if (details.size() == before && box.node != nullptr) {
      details.emplace_back("FLOPs", "0");
    }
  }

  analysis::Parameters parameters_;
  absl::flat_hash_map<std::string, int64_t> counts_;
};

}  // namespace

void AddCosts(const ir::Program& program, Diagram& diagram) {
  Accountant(program).Visit(*diagram.subject);
}

}  // namespace wick::pictures
