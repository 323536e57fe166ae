#include "passes/analysis/precision/precision.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "ir/file.h"
#include "passes/analysis/describe_call.h"
#include "passes/analysis/formula.h"
#include "passes/analysis/places.h"
#include "passes/transform/notes.h"
#include "passes/transform/sites.h"

namespace wick {
namespace analysis {
namespace {

using transform::Role;
using transform::Site;
using transform::Slot;

// For the input, the weight and the bias; None where there is none.
using Formats = std::array<Cell, 3>;
// A module, an operator, and how many such nodes come earlier.
using NodeId = std::tuple<std::string, std::string, int>;

Cell NoteOf(const Site& site, Role role, std::string_view note) {
  const auto found = site.node->metadata.find(NoteKey(role, note));
  return found == site.node->metadata.end() ? Cell() : found->second;
}

Formats FormatsOf(const Site& site, bool with_notes) {
  Formats formats;
  for (const Slot& slot : site.slots) {
    const Cell noted = NoteOf(site, slot.role, transform::kFormatNote);
    formats[static_cast<int>(slot.role)] =
        with_notes && !noted.is_none()
            ? noted
            : Cell(std::string(ir::TorchNameOf(slot.type.dtype())));
  }
  return formats;
}

double BitsOf(const Site& site, const Slot& slot) {
  return NoteOf(site, slot.role, transform::kBitsNote)
      .AsReal()
      .value_or(8 * ir::ByteWidthOf(slot.type.dtype()));
}

bool IsLayer(const Site& site) {
  return site.category == transform::kLinear ||
         site.category == transform::kConvolution;
}

std::vector<NodeId> IdsOf(const std::vector<Site>& sites) {
  std::map<std::pair<std::string, std::string>, int> counts;
  std::vector<NodeId> ids;
  ids.reserve(sites.size());
  for (const Site& site : sites) {
    const std::string module = ModuleOf(*site.node),
                      op = OperationOf(*site.node);
    ids.emplace_back(module, op, counts[{module, op}]++);
  }
  return ids;
}

class Comparison {
 public:
  // Either may be missing, for a node that only one program has.
  void Add(const NodeId& id, const Site& site,
           const std::optional<Formats>& now,
           const std::optional<Formats>& before) {
    const bool is_changed = now != before;
    std::vector<Cell>& row = nodes_.rows.emplace_back(
        std::vector<Cell>{std::get<0>(id), std::get<1>(id)});
    for (const auto& formats : {now, before})
      std::ranges::copy(formats.value_or(Formats()), std::back_inserter(row));
    row.insert(row.end(), {is_changed, SourceOf(*site.node)});
    ++counts_[std::string(site.category)][is_changed ? 1 : 0];
  }

  void AddTo(Report& report) && {
    Table histogram = {"histogram",
                       {"category", "nodes", "changed", "unchanged"}};
    histogram.rows.reserve(counts_.size());
    int64_t changed = 0;
    for (const auto& [category, count] : counts_) {
      histogram.rows.push_back(
          {category, count[0] + count[1], count[1], count[0]});
      changed += count[1];
    }
    report.summary.emplace_back("changed_nodes", changed);
    report.tables = {std::move(nodes_), std::move(histogram)};
  }

 private:
  Table nodes_ = {
      "nodes",
      {"module", "operator", "input", "weight", "bias", "input_before",
       "weight_before", "bias_before", "changed", "source"}};
  std::map<std::string, std::array<int64_t, 2>> counts_;
};

absl::Status Compare(const std::vector<Site>& sites,
                     const std::string& baseline, Report& report) {
  ir::Program other;
  if (!baseline.empty()) {
    WICK_ASSIGN_OR_RETURN(other, ir::Load(baseline, {.check_weights = false}));
    WICK_RETURN_IF_ERROR(transform::RefuseTunedKernels(other));
  }
  const std::vector<Site> theirs = transform::FindSites(other);
  std::map<NodeId, const Site*> unmatched;
  const std::vector<NodeId> their_ids = IdsOf(theirs), ids = IdsOf(sites);
  for (size_t i = 0; i < theirs.size(); ++i)
    unmatched[their_ids[i]] = &theirs[i];

  Comparison comparison;
  for (size_t i = 0; i < sites.size(); ++i) {
    std::optional<Formats> before;
    if (baseline.empty()) before = FormatsOf(sites[i], false);
    if (const auto twin = unmatched.extract(ids[i]))
      before = FormatsOf(*twin.mapped(), true);
    comparison.Add(ids[i], sites[i], FormatsOf(sites[i], true), before);
  }
  for (const auto& [id, site] : unmatched)
    comparison.Add(id, *site, std::nullopt, FormatsOf(*site, true));
  std::move(comparison).AddTo(report);
  return absl::OkStatus();
}

class Average {
 public:
  void Add(double bits, const Formula& elements) {
    elements_[bits] += elements;
  }

  // None if there is nothing, or if it depends on sizes that are not known.
  Cell ToCell() const {
    if (elements_.size() == 1) return elements_.begin()->first;
    double sum = 0, count = 0;
    for (const auto& [bits, elements] : elements_) {
      if (!elements.constant()) return {};
      count += static_cast<double>(*elements.constant());
      sum += bits * static_cast<double>(*elements.constant());
    }
    return count == 0 ? Cell() : Cell(sum / count);
  }
  bool is_open() const { return !elements_.empty() && ToCell().is_none(); }

 private:
  std::map<double, Formula> elements_;  // By their bits.
};

using KeysByWeight = std::multimap<std::string_view, std::string_view>;

// The bits of a weight that calibration has rounded, and what its scales add.
std::optional<std::pair<double, double>> StoredBitsOf(
    const ir::Program& program, const KeysByWeight& keys, const Slot& slot) {
  if (!slot.path) return std::nullopt;
  const auto [first, end] = keys.equal_range(slot.path->param->name());
  auto beside = [&](std::string_view suffix) -> const ir::Weight* {
    for (auto key = first; key != end; ++key) {
      const auto found =
          program.weights.find(absl::StrCat(key->second, suffix));
      if (found != program.weights.end() && found->second.data != nullptr)
        return &found->second;
    }
    return nullptr;
  };
  const ir::Weight *note = beside("_bits"), *scale = beside("_scale");
  if (note == nullptr || scale == nullptr) return std::nullopt;
  const absl::StatusOr<ir::HostTensor> host = note->data->ToHost();
  int64_t bits = 0;
  const std::string_view bytes = host.ok() ? host->Extent().value_or("") : "";
  if (bytes.size() != sizeof bits) return std::nullopt;
  std::memcpy(&bits, bytes.data(), sizeof bits);
  auto count = [](const ir::Type& type) {
    return static_cast<double>(
        Formula::ProductOf(type.sizes()).constant().value_or(0));
  };
  const double per_group = 8.0 * ir::ByteWidthOf(scale->type.dtype()) +
                           (beside("_zero_point") != nullptr ? bits : 0);
  return std::pair<double, double>(
      bits, per_group * count(scale->type) / count(slot.type));
}

void AverageWeights(const ir::Program& program, const std::vector<Site>& sites,
                    Report& report) {
  KeysByWeight keys;
  for (const ir::WeightKey& key : program.keys)
    keys.emplace(key.weight, key.key);
  Average plain, with_scales;
  std::set<std::string> seen;
  for (const Site& site : sites) {
    const Slot* slot = site.Find(Role::kWeight);
    if (!IsLayer(site) || slot == nullptr) continue;
    if (slot->path &&
        !seen
             .insert(absl::StrCat(
                 slot->path->param->name(),
                 NoteOf(site, slot->role, transform::kFormatNote).ToString()))
             .second) {
      continue;
    }
    const Formula elements = Formula::ProductOf(slot->type.sizes());
    std::pair bits(BitsOf(site, *slot),
                   NoteOf(site, slot->role, transform::kScaleBitsNote)
                       .AsReal()
                       .value_or(0));
    if (NoteOf(site, slot->role, transform::kBitsNote).is_none())
      bits = StoredBitsOf(program, keys, *slot).value_or(bits);
    plain.Add(bits.first, elements);
    with_scales.Add(bits.first + bits.second, elements);
  }
  report.summary.emplace_back("weight_bits", plain.ToCell());
  report.summary.emplace_back("weight_bits_with_scales", with_scales.ToCell());
}

// Counts an input each time that its layer runs.
class InputCounter {
 public:
  explicit InputCounter(const std::vector<Site>& sites) {
    for (const Site& site : sites) {
      if (IsLayer(site) && site.Find(Role::kInput)) layers_[site.node] = &site;
    }
  }

  void Count(const Passage& passage, const Formula& times) {
    types_.Enter(passage);
    for (const Step& step : passage.steps) {
      if (const auto layer = layers_.find(step.node); layer != layers_.end()) {
        const Slot& slot = *layer->second->Find(Role::kInput);
        const ir::Type& type = types_(step.node->operand(slot.operand).value());
        average.Add(BitsOf(*layer->second, slot),
                    Formula::ProductOf(type.sizes()) * times);
      }
      for (const Passage& inner : step.passages)
        Count(inner, times * inner.times);
      types_.Finish(step);
    }
  }

  Average average;

 private:
  absl::flat_hash_map<const ir::Node*, const Site*> layers_;
  PresentTypes types_;
};

}  // namespace
}  // namespace analysis

absl::StatusOr<analysis::Report> AnalyzePrecision(
    const ir::Program& program, const PrecisionOptions& options,
    const analysis::Examples* examples) {
  WICK_RETURN_IF_ERROR(transform::RefuseTunedKernels(program));
  const std::vector<transform::Site> sites = transform::FindSites(program);
  analysis::Report report;
  analysis::AverageWeights(program, sites, report);

  const analysis::CallQuestion question = {
      options.method(), {options.sizes().begin(), options.sizes().end()}};
  WICK_ASSIGN_OR_RETURN(const analysis::Execution execution,
                        analysis::DescribeCall(program, question, examples));
  analysis::InputCounter inputs(sites);
  inputs.Count(execution.body, 1);
  report.summary.emplace_back("input_bits", inputs.average.ToCell());
  if (inputs.average.is_open()) {
    report.notes.emplace_back(
        "input_bits depends on the sizes of the inputs; give an example");
  } else if (!execution.doubts.empty()) {
    report.notes.emplace_back(
        "input_bits counts each layer that may run; give an example to count "
        "those that do");
  }
  WICK_RETURN_IF_ERROR(analysis::Compare(sites, options.baseline(), report));
  return report;
}

WICK_REGISTER_ANALYSIS(
    "precision", AnalyzePrecision,
    "Reports each node's number formats, and the average bits of layers.");

}  // namespace wick
