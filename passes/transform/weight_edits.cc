#include "passes/transform/weight_edits.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "ir/support/status_macros.h"

namespace wick::transform {
namespace {

using ir::Node;

bool StartsAState(const ir::Program& program, const std::string& weight) {
  return std::ranges::any_of(program.states, [&](const auto& state) {
    return state.second.initial_weight == weight;
  });
}

bool ReadsNumbers(const Node& user, const ir::Value* weight) {
  if (user.IsOperator("aten.type_as.default"))
    return user.operand(0).value() == weight;
  return user.primitive() != ir::Primitive::kSize;
}

}  // namespace

WeightEdits::WeightEdits(ir::Program& program)
    : program_(program), keys_(program) {
  for (size_t place = 0; place < program.keys.size(); ++place) IndexKey(place);
}

void WeightEdits::IndexKey(size_t place) {
  taken_keys_.insert(program_.keys[place].key);
  key_places_[program_.keys[place].weight].insert(place);
}

std::string WeightEdits::Add(const std::string& name, ir::Weight weight) {
  return *added_.insert(program_.AddWeight(name, std::move(weight))).first;
}

void WeightEdits::AddKey(const std::string& weight, const std::string& key,
                         ir::WeightKey::Kind kind) {
  std::string free = key;
  for (int n = 2; taken_keys_.contains(free); ++n) {
    free = absl::StrCat(key, "_", n);
  }
  for (const std::string& spelling : keys_.Spellings(free)) {
    program_.keys.push_back({spelling, kind, weight});
    IndexKey(program_.keys.size() - 1);
  }
}

void WeightEdits::Retire(const std::string& weight, const std::string& key) {
  retired_.insert(weight);
  if (key.empty()) return;
  const std::vector<std::string> spellings = keys_.Spellings(key);
  std::erase_if(key_places_[weight], [&](size_t place) {
    ir::WeightKey& each = program_.keys[place];
    if (std::ranges::count(spellings, each.key) == 0) return false;
    taken_keys_.erase(each.key);
    each.weight.clear();
    return true;
  });
}

absl::Status WeightEdits::Replace(
    const WeightPath& path, const std::string& recipe,
    const std::function<absl::StatusOr<ir::Weight>()>& compute,
    const std::vector<Node*>& kept_parts) {
  std::vector<Variant>& variants = variants_[path.param->name()];
  auto variant = std::ranges::find(variants, recipe, &Variant::recipe);
  if (variant == variants.end()) {
    WICK_ASSIGN_OR_RETURN(ir::Weight weight, compute());
    variant = variants.insert(
        variant, {recipe, Add(path.param->name(), std::move(weight))});
  }
  variant->keys.insert(keys_.For(path));
  path.Reroute(
      Inserter(*path.user).Param(variant->name, path.param->result()->type()),
      kept_parts);
  return absl::OkStatus();
}

void WeightEdits::HandOnKeys(const std::string& weight,
                             const std::vector<Variant>& variants,
                             const Uses& uses, std::string_view suffix) {
  std::set<std::string> taken;
  for (const Node* param : uses.at(weight)) {
    for (const Node* user : param->result()->users()) {
      if (ReadsNumbers(*user, param->result()))
        taken.insert(keys_.For(weight, *user));
    }
  }
  const bool is_spent = taken.empty() && !StartsAState(program_, weight);
  auto kind = ir::WeightKey::Kind::kFixedParameter;
  for (const Variant& variant : variants) {
    std::set<std::string> moving;
    for (const std::string& key : variant.keys) {
      if (!taken.insert(key).second) continue;
      const std::vector<std::string> spellings = keys_.Spellings(key);
      moving.insert(spellings.begin(), spellings.end());
    }
    std::erase_if(key_places_[weight], [&](size_t place) {
      ir::WeightKey& key = program_.keys[place];
      kind = key.kind;
      if (!moving.contains(key.key) && (!is_spent || variants.size() > 1))
        return false;
      key.weight = variant.name;
      IndexKey(place);
      return true;
    });
    if (moving.empty() && keys_.Has(weight))
      AddKey(variant.name, absl::StrCat(*variant.keys.begin(), suffix), kind);
  }
  if (!is_spent || !key_places_[weight].empty()) {
    return;
  }
  // These ask only for its type.
  for (Node* param : uses.at(weight)) param->set_name(variants.front().name);
  program_.weights.erase(weight);
}

void WeightEdits::DropRetired(const Uses& uses) {
  std::erase_if(retired_, [&](const std::string& weight) {
    return !uses.at(weight).empty();
  });
  std::erase_if(program_.keys, [&](const ir::WeightKey& key) {
    return key.weight.empty() || retired_.contains(key.weight);
  });
  for (const std::string& weight : retired_) program_.weights.erase(weight);
}

void WeightEdits::NameAfterKeys(const Uses& uses) {
  std::map<std::string, std::string> names;
  for (ir::WeightKey& key : program_.keys) {
    if (added_.erase(key.weight) > 0 && !program_.weights.contains(key.key)) {
      auto entry = program_.weights.extract(key.weight);
      entry.key() = names[key.weight] = key.key;
      program_.weights.insert(std::move(entry));
      for (Node* param : uses.at(key.weight)) param->set_name(key.key);
    }
    if (names.contains(key.weight)) key.weight = names.at(key.weight);
  }
}

void WeightEdits::Finish(std::string_view suffix) {
  auto find_uses = [&] {
    Uses uses;
    for (const auto& [name, weight] : program_.weights) uses[name];
    for (const auto& function : program_.functions) {
      for (Node* node : ir::CollectPreOrder(function->body())) {
        if (node->kind() == ir::NodeKind::kParam)
          uses[node->name()].push_back(node);
      }
    }
    return uses;
  };
  const Uses uses = find_uses();
  for (const auto& [weight, variants] : variants_)
    HandOnKeys(weight, variants, uses, suffix);
  DropRetired(uses);
  NameAfterKeys(find_uses());
}

std::string RecipeOf(const std::vector<Node*>& parts) {
  std::string recipe;
  for (const Node* part : parts) {
    const ir::Operand::List rest(part->operands().begin() + 1,
                                 part->operands().end());
    absl::StrAppend(&recipe, part->name(),
                    ir::Operand(rest).ToString([](const ir::Value* value) {
                      return value->node() ? ir::Quote(value->node()->name())
                                           : "";
                    }));
  }
  return recipe;
}

}  // namespace wick::transform
