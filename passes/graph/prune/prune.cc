#include "passes/graph/prune/prune.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "ir/alteration.h"
#include "passes/graph/prune/input_masks.h"
#include "passes/graph/prune/weight_masks.h"
#include "passes/manager/registry.h"
#include "passes/transform/layers.h"
#include "passes/transform/notes.h"
#include "passes/transform/weight_edits.h"

namespace wick {
namespace {

using pruning::MaskOptions;
using transform::Layer;
using transform::Part;
using transform::Role;

// Empty if it has none.
std::string MaskNameOf(const Layer& layer) {
  const ir::Node* part = layer.weight_slot().path->Find(Part::kWeightMask);
  return part == nullptr ? "" : transform::MakerOf(part->operand(1))->name();
}

class Pruner {
 public:
  Pruner(ir::Program& program, uint64_t seed)
      : program_(program),
        seed_(seed),
        edits_(program),
        left_(transform::FindLayers(program, edits_.keys())) {}

  absl::Status Apply(const PruneOptions::Rule& rule, bool may_miss) {
    const std::vector<std::string> patterns(rule.modules().begin(),
                                            rule.modules().end());
    WICK_ASSIGN_OR_RETURN(const auto modules,
                          transform::ModuleSelection::Of(program_, patterns));
    std::vector<Layer> layers;
    for (Layer& layer : std::exchange(left_, {}))
      (layer.IsIn(modules, edits_.keys()) ? layers : left_)
          .push_back(std::move(layer));
    if (layers.empty() && !may_miss) {
      return absl::InvalidArgumentError(
          "it matches no linear layer or convolution that earlier rules have "
          "left");
    }
    if (rule.has_input()) {
      WICK_ASSIGN_OR_RETURN(const auto options,
                            MaskOptions::Of(rule.input(), Role::kInput));
      WICK_RETURN_IF_ERROR(MaskInputs(layers, options));
    }
    if (rule.has_weight()) {
      WICK_ASSIGN_OR_RETURN(const auto options,
                            MaskOptions::Of(rule.weight(), Role::kWeight));
      WICK_RETURN_IF_ERROR(MaskWeights(layers, options));
    }
    return absl::OkStatus();
  }

  // Returns whether anything is masked.
  bool Finish() {
    edits_.Finish("");
    return has_masked_;
  }

 private:
  void Note(ir::Node& node, Role role, const MaskOptions& options) {
    node.metadata[NoteKey(role, transform::kMaskNote)] = options.ToString();
    has_masked_ = true;
  }

  absl::Status MaskInputs(const std::vector<Layer>& layers,
                          const MaskOptions& options) {
    for (const Layer& layer : layers) {
      for (const transform::Site& site : layer.sites) {
        WICK_RETURN_IF_ERROR(pruning::MaskInput(site, options));
        Note(*site.node, Role::kInput, options);
      }
    }
    return absl::OkStatus();
  }

  absl::Status MaskWeights(const std::vector<Layer>& layers,
                           const MaskOptions& options) {
    // Layers that share a weight share its mask, and count once.
    std::map<std::tuple<std::string, std::string, int64_t>, size_t> indices;
    std::vector<const Layer*> distinct;
    std::vector<size_t> index_of;
    index_of.reserve(layers.size());
    const bool has_direction = options.given.has_pattern() ||
                               options.given.unit() != PruneOptions::ELEMENT;
    for (const Layer& layer : layers) {
      const auto [entry, is_new] =
          indices.try_emplace({layer.weight, MaskNameOf(layer),
                               has_direction ? layer.out_dim() : 0},
                              distinct.size());
      if (is_new) distinct.push_back(&layer);
      index_of.push_back(entry->second);
    }
    WICK_ASSIGN_OR_RETURN(const std::vector<ir::Weight> masks,
                          ChooseMasks(program_, distinct, options, seed_));
    std::vector<std::string> names;
    names.reserve(masks.size());
    for (size_t i = 0; i < masks.size(); ++i)
      names.push_back(edits_.Add(distinct[i]->key + "_mask", masks[i]));
    std::set<std::pair<std::string, std::string>> keyed;
    for (size_t i = 0; i < layers.size(); ++i) {
      const std::string& name = names[index_of[i]];
      const std::string key = layers[i].key + "_mask";
      if (keyed.emplace(key, name).second) GiveKey(layers[i], key, name);
      Attach(layers[i], name, options);
    }
    return absl::OkStatus();
  }

  void GiveKey(const Layer& layer, const std::string& key,
               const std::string& mask) {
    const std::string old = MaskNameOf(layer);
    if (!old.empty()) edits_.Retire(old, key);
    if (edits_.keys().Has(layer.weight))
      edits_.AddKey(mask, key, ir::WeightKey::Kind::kBuffer);
  }

  void Attach(const Layer& layer, const std::string& mask,
              const MaskOptions& options) {
    for (const transform::Site& site : layer.sites) {
      const transform::WeightPath& path = *site.Find(Role::kWeight)->path;
      const transform::Inserter inserter(*site.node);
      ir::Value* masked =
          inserter.Same("aten.mul.Tensor",
                        {path.param->result(),
                         inserter.Param(mask, program_.weights.at(mask).type)},
                        Part::kWeightMask);
      masked->node()->metadata[ir::kStandsForWeight] = true;
      path.Reroute(masked, path.PartsWithout(Part::kWeightMask));
      Note(*site.node, Role::kWeight, options);
    }
  }

  ir::Program& program_;
  uint64_t seed_;
  transform::WeightEdits edits_;
  std::vector<Layer> left_;
  bool has_masked_ = false;
};

}  // namespace

absl::StatusOr<bool> Prune(ir::Program& program, const PruneOptions& options) {
  WICK_RETURN_IF_ERROR(transform::RequireOwnWeights(program));
  Pruner pruner(program, options.seed());
  for (int i = 0; i <= options.rules_size(); ++i) {
    const bool is_default = i == options.rules_size();
    const absl::Status status = pruner.Apply(
        is_default ? options.default_() : options.rules(i), is_default);
    if (status.ok()) continue;
    return absl::Status(
        status.code(),
        absl::StrCat(is_default ? "default" : absl::StrCat("rule ", i + 1),
                     ": ", status.message()));
  }
  if (!pruner.Finish()) {
    return absl::InvalidArgumentError(
        "nothing would be pruned; give linear layers or convolutions a mask, "
        "as "
        "in options { [wick.prune] { default { weight { sparsity: 0.5 } } } }");
  }
  ir::NoteAlteration(program, "prune");
  return true;
}

WICK_REGISTER_GRAPH_PASS("prune", Prune, "Masks weights and inputs.");

}  // namespace wick
