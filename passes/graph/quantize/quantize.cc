#include "passes/graph/quantize/quantize.h"

#include <algorithm>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "ir/alteration.h"
#include "ir/diagnostic.h"
#include "ir/operators.h"
#include "ir/support/spelling.h"
#include "passes/graph/quantize/formats.h"
#include "passes/manager/registry.h"
#include "passes/transform/adapters.h"
#include "passes/transform/weight_keys.h"

namespace wick {
namespace {

using transform::Role;
using transform::Site;
using transform::Slot;

struct Rule {
  absl::Status Error(std::string_view message) const {
    return absl::InvalidArgumentError(absl::StrCat(name, ": ", message));
  }

  bool Matches(const Site& site, const transform::WeightKeys& keys) const {
    auto names_it = [&](const std::string& op) { return HasName(site, op); };
    return (operators.empty() || std::ranges::any_of(operators, names_it)) &&
           modules.Holds(site, keys);
  }

  std::string name;
  std::vector<std::string> operators;
  transform::ModuleSelection modules;
  std::map<Role, quantizing::Format> formats;
  bool has_matched = false;
  bool has_quantized = false;
};

absl::StatusOr<Rule> ReadRule(const ir::Program& program,
                              const QuantizeOptions::Rule& options,
                              std::string name) {
  Rule rule = {std::move(name)};
  const std::vector<std::string> known = transform::SiteNames();
  for (const std::string& op : options.operators()) {
    const std::string& plain =
        rule.operators.emplace_back(absl::StripPrefix(op, "aten."));
    if (std::ranges::count(known, plain) > 0) continue;
    return rule.Error(absl::StrCat("'", op,
                                   "' is nothing that can be quantized",
                                   DidYouMean(plain, known)));
  }
  const std::vector<std::string> patterns(options.modules().begin(),
                                          options.modules().end());
  auto modules = transform::ModuleSelection::Of(program, patterns);
  if (!modules.ok()) return rule.Error(modules.status().message());
  rule.modules = *std::move(modules);
  const QuantizeOptions::Format* given[] = {
      options.has_input() ? &options.input() : nullptr,
      options.has_weight() ? &options.weight() : nullptr,
      options.has_bias() ? &options.bias() : nullptr};
  for (const Role role : transform::kRoles) {
    if (given[static_cast<int>(role)] == nullptr) continue;
    auto format = quantizing::Format::Of(*given[static_cast<int>(role)]);
    if (!format.ok())
      return rule.Error(
          absl::StrCat(NameOf(role), ": ", format.status().message()));
    rule.formats.emplace(role, *std::move(format));
  }
  return rule;
}

void Round(ir::Node& node, const Slot& slot, const ir::Quantizer& quantizer) {
  const transform::Inserter inserter(node);
  ir::Value* tensor =
      slot.path ? slot.path->effective() : node.operand(slot.operand).value();
  ir::Value* rounded =
      inserter.Same(ir::kFakeQuantize, quantizer.OperandsFor(tensor),
                    transform::Part::kQuantizer);
  const auto& arguments = ir::FindOperator(node.name())->arguments;
  if (slot.operand < arguments.size() && arguments[slot.operand].is_written) {
    // The result must still land in the tensor that others see.
    node.set_operand(slot.operand,
                     inserter.Same("aten.copy_.default",
                                   {node.operand(slot.operand), rounded}));
  } else if (slot.path) {
    rounded->node()->metadata[ir::kStandsForWeight] = true;
    slot.path->Reroute(rounded);
  } else if (slot.role == Role::kInput) {
    transform::ReplaceInput(node, slot.operand, rounded);
  } else {
    node.set_operand(slot.operand, rounded);
  }
}

absl::Status Apply(Rule& rule, Site& site) {
  rule.has_matched = true;
  // A first operand may be written, so the others are read before it.
  std::ranges::sort(site.slots, std::greater(), &Slot::operand);
  for (const Slot& slot : site.slots) {
    const auto format = rule.formats.find(slot.role);
    if (format == rule.formats.end()) continue;
    const auto quantizer = format->second.QuantizerFor(slot);
    if (!quantizer.ok()) {
      return rule.Error(ir::Diagnostic(
          absl::StrCat(NameOf(slot.role), ": ", quantizer.status().message()),
          site.node->origin,
          absl::StrCat("the tensor here is ", slot.type.ToString()),
          "give this node a rule of its own"));
    }
    Round(*site.node, slot, *quantizer);
    format->second.Describe(slot, *quantizer, site.node->metadata);
    rule.has_quantized = true;
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<bool> Quantize(ir::Program& program,
                              const QuantizeOptions& options) {
  WICK_RETURN_IF_ERROR(transform::RefuseTunedKernels(program));
  std::vector<Rule> rules;
  for (const QuantizeOptions::Rule& rule : options.rules()) {
    const std::string name = absl::StrCat("rule ", rules.size() + 1);
    WICK_ASSIGN_OR_RETURN(rules.emplace_back(), ReadRule(program, rule, name));
  }
  WICK_ASSIGN_OR_RETURN(rules.emplace_back(),
                        ReadRule(program, options.default_(), "default"));

  const transform::WeightKeys keys(program);
  for (Site& site : transform::FindSites(program)) {
    const auto rule = std::ranges::find_if(
        rules, [&](const Rule& each) { return each.Matches(site, keys); });
    if (rule != rules.end()) WICK_RETURN_IF_ERROR(Apply(*rule, site));
  }
  for (const Rule& rule : std::span(rules).first(options.rules_size())) {
    if (!rule.has_matched)
      return rule.Error("it matches no node that earlier rules have left");
    if (!rule.has_quantized && !rule.formats.empty())
      return rule.Error(
          "its nodes have no operand of a role that it gives a format");
  }
  if (std::ranges::none_of(rules, &Rule::has_quantized)) {
    return absl::InvalidArgumentError(
        "nothing would be quantized; give a format, as in options { "
        "[wick.quantize] { default { weight { integer { bits: 8 } } } } }");
  }
  ir::NoteAlteration(program, "quantize");
  return true;
}

WICK_REGISTER_GRAPH_PASS("quantize", Quantize,
                         "Simulates narrower number formats.");

}  // namespace wick
