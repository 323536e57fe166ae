#include "passes/analysis/sparsity/sparsity.h"

#include <set>
#include <string>
#include <utility>

#include "ir/weight_inputs.h"
#include "passes/transform/layers.h"
#include "passes/transform/notes.h"
#include "passes/transform/weight_edits.h"
#include "passes/transform/weight_math.h"

namespace wick {
namespace {

using analysis::Cell;
using transform::Role;

absl::StatusOr<int64_t> CountZeros(const ir::Weight& weight) {
  WICK_ASSIGN_OR_RETURN(
      const ir::Weight count,
      transform::Compute("aten.count_nonzero.default", {weight}));
  WICK_ASSIGN_OR_RETURN(const ir::HostTensor host, count.data->ToHost());
  return transform::ElementsOf(weight.type) -
         reinterpret_cast<const int64_t*>(host.storage.data())[host.offset];
}

Cell Share(int64_t part, int64_t whole) {
  return whole == 0 ? Cell()
                    : static_cast<double>(part) / static_cast<double>(whole);
}

Cell MaskOf(const transform::Layer& layer, Role role) {
  const ir::Metadata& notes = layer.sites.front().node->metadata;
  const auto found = notes.find(NoteKey(role, transform::kMaskNote));
  return found == notes.end() ? Cell() : found->second;
}

}  // namespace

absl::StatusOr<analysis::Report> AnalyzeSparsity(const ir::Program& program,
                                                 const SparsityOptions&) {
  if (ir::TakesWeights(program)) return transform::RequireOwnWeights(program);
  analysis::Table table = {"layers",
                           {"module", "weight", "elements", "zeros", "sparsity",
                            "mask_sparsity", "weight_mask", "input_mask"}};
  int64_t all_elements = 0, all_zeros = 0, all_masked = 0;
  std::set<std::pair<std::string, std::string>> seen;
  for (const transform::Layer& layer :
       FindLayers(program, transform::WeightKeys(program))) {
    const transform::WeightPath& path = *layer.weight_slot().path;
    WICK_ASSIGN_OR_RETURN(const ir::Weight weight,
                          WeightAfter(program, path, path.parts));
    WICK_ASSIGN_OR_RETURN(const int64_t zeros, CountZeros(weight));
    const ir::Node* part = path.Find(transform::Part::kWeightMask);
    int64_t masked = 0;
    if (part != nullptr) {
      WICK_ASSIGN_OR_RETURN(
          const ir::Weight mask,
          transform::BoundWeight(program,
                                 transform::MakerOf(part->operand(1))->name()));
      WICK_ASSIGN_OR_RETURN(masked, CountZeros(mask));
    }
    const int64_t elements = transform::ElementsOf(weight.type);
    table.rows.push_back({transform::HolderOf(layer.key), layer.key, elements,
                          zeros, Share(zeros, elements),
                          part == nullptr ? Cell() : Share(masked, elements),
                          MaskOf(layer, Role::kWeight),
                          MaskOf(layer, Role::kInput)});
    if (!seen.emplace(layer.weight, transform::RecipeOf(path.parts)).second)
      continue;
    all_elements += elements;
    all_zeros += zeros;
    all_masked += masked;
  }
  analysis::Report report;
  report.summary = {{"elements", all_elements},
                    {"zeros", all_zeros},
                    {"sparsity", Share(all_zeros, all_elements)},
                    {"density", Share(all_elements - all_zeros, all_elements)},
                    {"mask_sparsity", Share(all_masked, all_elements)}};
  report.tables.push_back(std::move(table));
  return report;
}

WICK_REGISTER_ANALYSIS("sparsity", AnalyzeSparsity,
                       "Reports each layer's share of zeros, and its masks.");

}  // namespace wick
