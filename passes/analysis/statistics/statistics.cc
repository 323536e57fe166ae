#include "passes/analysis/statistics/statistics.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "c10/core/GradMode.h"
#include "ir/module_calls.h"
#include "ir/operators.h"
#include "ir/support/resident_pages.h"
#include "ir/support/spelling.h"
#include "ir/tensors.h"
#include "passes/analysis/call_watcher.h"
#include "passes/analysis/places.h"
#include "passes/analysis/runner.h"
#include "passes/analysis/statistics/distribution.h"

namespace wick {
namespace analysis {
namespace {

// The numbers that are widened to doubles at one time.
constexpr int64_t kChunk = int64_t{1} << 17;

// The distribution of one tensor's numbers, or one for each index of `dim`.
class TensorSummary {
 public:
  TensorSummary(const StatisticsOptions& options, std::optional<int64_t> dim)
      : options_(&options), dim_(dim) {}

  // Returns false if its size at `dim` is not that of the earlier tensors.
  bool Add(const at::Tensor& tensor) {
    const bool has_dim = dim_ && *dim_ >= -tensor.dim() && *dim_ < tensor.dim();
    const int64_t count = has_dim ? tensor.size(*dim_) : 1;
    if (dtype_.empty()) {
      const std::optional<ir::DType> dtype = ir::ToDType(tensor.scalar_type());
      dtype_ =
          dtype ? ir::TorchNameOf(*dtype) : c10::toString(tensor.scalar_type());
      is_split_ = has_dim;
      parts_.assign(count,
                    Distribution(*options_, std::max<int64_t>(count, 1)));
    }
    if (has_dim != is_split_ || count != std::ssize(parts_)) return false;
    if (tensor.numel() == 0) return true;
    const at::Tensor rows =
        (has_dim ? tensor.movedim(*dim_, 0) : tensor).reshape({count, -1});
    const int64_t width = std::min(rows.size(1), kChunk),
                  height = kChunk / width;
    for (int64_t top = 0; top < count; top += height) {
      for (int64_t left = 0; left < rows.size(1); left += width) {
        at::Tensor chunk =
            rows.slice(0, top, top + height).slice(1, left, left + width).cpu();
        if (chunk.is_complex()) chunk = chunk.abs();
        chunk = chunk.to(c10::kDouble).resolve_neg().contiguous();
        const auto length = static_cast<size_t>(chunk.size(1));
        for (int64_t row = 0; row < chunk.size(0); ++row) {
          parts_[top + row].Add(
              {chunk.const_data_ptr<double>() + row * length, length});
        }
      }
    }
    return true;
  }

  bool is_sampled() const {
    return std::ranges::any_of(parts_, &Distribution::is_sampled);
  }

  void AppendTo(std::vector<Cell>& row) const {
    row.emplace_back(dtype_);
    if (!is_split_) {
      std::ranges::move(parts_[0].Figures(), std::back_inserter(row));
      return;
    }
    std::vector<Cell::List> columns(Distribution::Columns(*options_).size());
    for (const Distribution& part : parts_) {
      std::vector<Cell> figures = part.Figures();
      for (size_t i = 0; i < columns.size(); ++i)
        columns[i].push_back(std::move(figures[i]));
    }
    row.insert(row.end(), columns.begin(), columns.end());
  }

 private:
  const StatisticsOptions* options_;
  std::optional<int64_t> dim_;
  std::string dtype_;
  bool is_split_ = false;
  std::vector<Distribution> parts_;
};

// The modules or the nodes that the options choose.
struct Choice {
  bool HasAround(const ir::Node& node) const {
    return paths.empty() ||
           std::ranges::any_of(paths, [&](const std::string& path) {
             return ir::IsUnder(ModuleOf(node), path);
           });
  }

  std::set<std::string> paths;  // Empty if none were named.
  // Each with its operator, and "@1" for the second such in its module's call.
  absl::flat_hash_map<const ir::Node*, std::string> nodes;
};

absl::StatusOr<Choice> Choose(const ir::Program& program,
                              const ModuleIndex& modules,
                              const StatisticsOptions& options) {
  Choice choice;
  if (!options.modules().empty()) {
    WICK_ASSIGN_OR_RETURN(const std::vector<int> named,
                          modules.Choose(VectorOf(options.modules()), -1));
    for (const int module : named) choice.paths.insert(modules.path(module));
  }
  for (const std::string& wanted : options.operators()) {
    std::map<std::pair<const ir::ModuleCall*, std::string>, int> counts;
    std::set<std::string> known;
    for (const auto& function : program.functions) {
      for (const ir::Node* node : ir::CollectPreOrder(function->body())) {
        if (node->kind() != ir::NodeKind::kOperator || !choice.HasAround(*node))
          continue;
        const std::string name = OperationOf(*node);
        known.insert(name);
        if (wanted != name && wanted != node->name() &&
            !name.ends_with("." + wanted))
          continue;
        const int earlier = counts[{node->origin.call, name}]++;
        choice.nodes[node] =
            earlier > 0 ? absl::StrCat(name, "@", earlier) : name;
      }
    }
    if (counts.empty()) {
      return absl::InvalidArgumentError(absl::StrCat(
          "no node ", choice.paths.empty() ? "" : "of these modules ",
          "has the operator '", wanted, "'",
          DidYouMean(wanted, {known.begin(), known.end()})));
    }
  }
  return choice;
}

Table TableWith(std::string name, std::vector<std::string> columns,
                const StatisticsOptions& options) {
  columns.emplace_back("dtype");
  std::ranges::move(Distribution::Columns(options),
                    std::back_inserter(columns));
  return {std::move(name), std::move(columns)};
}

// Pairs of a name and a weight. A tied weight comes once.
std::vector<std::pair<std::string, std::string>> ChosenWeights(
    const ir::Program& program, const Choice& choice) {
  std::vector<std::pair<std::string, std::string>> used, chosen;
  for (const auto& function : program.functions) {
    for (const ir::Node* node : ir::CollectPreOrder(function->body())) {
      if (choice.nodes.empty() ? !choice.HasAround(*node)
                               : !choice.nodes.contains(node))
        continue;
      node->ForEachInput([&](const ir::Value* input) {
        const ir::Node* maker = input->node();
        if (maker != nullptr && maker->kind() == ir::NodeKind::kParam) {
          used.emplace_back(maker->name(), maker->name());
        }
      });
    }
  }
  for (const ir::WeightKey& key : program.keys) {
    const bool is_held =
        choice.paths.empty() ||
        std::ranges::any_of(choice.paths, [&](const std::string& path) {
          return ir::IsUnder(key.key, path);
        });
    if (choice.nodes.empty() && is_held)
      chosen.emplace_back(key.key, key.weight);
  }
  chosen.insert(chosen.end(), used.begin(), used.end());
  absl::flat_hash_set<std::string> seen;
  std::erase_if(chosen, [&](const auto& entry) {
    return !seen.insert(entry.second).second;
  });
  return chosen;
}

absl::StatusOr<Table> WeightTable(const ir::Program& program,
                                  const Choice& choice,
                                  const StatisticsOptions& options,
                                  bool& is_sampled) {
  std::optional<int64_t> dim;
  if (options.has_dim()) dim = options.dim();
  if (options.has_weight_dim()) dim = options.weight_dim();
  Table table = TableWith("weights", {"name"}, options);
  for (const auto& [name, own] : ChosenWeights(program, choice)) {
    const ir::Weight& weight = program.weights.at(own);
    const at::Tensor tensor = weight.data ? ir::ToTensor(weight) : at::Tensor();
    if (!tensor.defined() || tensor.is_meta()) {
      return absl::FailedPreconditionError(absl::StrCat(
          "weight '", name,
          "' has no numbers; bind it, or turn the option 'weights' off"));
    }
    TensorSummary summary(options, dim);
    summary.Add(tensor);
    summary.AppendTo(table.rows.emplace_back(1, name));
    is_sampled |= summary.is_sampled();
    if (!tensor.is_cpu()) continue;
    WICK_ASSIGN_OR_RETURN(const ir::HostTensor host, weight.data->ToHost());
    ReleaseMappedPages(host.Extent().value_or(""));
  }
  return table;
}

std::vector<CallValues> ChosenCalls(const ir::Program& program,
                                    const ir::Method& method,
                                    const ModuleIndex& modules,
                                    const Choice& choice,
                                    const StatisticsOptions& options) {
  if (!choice.nodes.empty()) return {};
  std::vector<CallValues> calls =
      FindCallValues(program, *program.FindFunction(method.function));
  std::erase_if(calls, [&](const CallValues& values) {
    const std::string& path = values.call->path;
    return !(values.are_outputs ? options.outputs() : options.inputs()) ||
           !(choice.paths.empty() ? modules.IsLeaf(modules.Find(path))
                                  : choice.paths.contains(path));
  });
  return calls;
}

class Collector final : public CallWatcher {
 public:
  Collector(std::vector<CallValues> calls, const Choice& choice,
            const StatisticsOptions& options)
      : CallWatcher(
            std::move(calls),
            [this](const CallValues& values, const NamedTensors& tensors) {
              Add(values.call->path, "", tensors);
            }),
        choice_(choice),
        options_(options) {}

  void Begin(const ir::Node& node, Values operands) override {
    CallWatcher::Begin(node, operands);
    if (!options_.inputs() || !choice_.nodes.contains(&node)) return;
    NamedTensors tensors;
    for (size_t i = 0; i < node.operands().size(); ++i) {
      const ir::Value* value = node.operand(i).value();
      const bool is_activation =
          value == nullptr ? !node.operand(i).is_constant()
                           : value->type().holds_tensors() &&
                                 !(value->node() && value->node()->kind() ==
                                                        ir::NodeKind::kParam);
      if (is_activation)
        AppendTensors(absl::StrCat("input.", i), operands[i], tensors);
    }
    Add(ModuleOf(node), choice_.nodes.at(&node), tensors);
  }

  void End(const ir::Node& node, Values results) override {
    CallWatcher::End(node, results);
    if (!options_.outputs() || !choice_.nodes.contains(&node)) return;
    NamedTensors tensors;
    for (size_t i = 0; i < results.size(); ++i) {
      AppendTensors(results.size() > 1 ? absl::StrCat("output.", i) : "output",
                    results[i], tensors);
    }
    Add(ModuleOf(node), choice_.nodes.at(&node), tensors);
  }

  Table ToTable(bool& is_sampled) const {
    Table table =
        TableWith("activations", {"module", "operator", "tensor"}, options_);
    for (const auto& entry : order_) {
      const auto& [module, operation, name] = entry->first;
      table.rows.push_back(
          {module, operation.empty() ? Cell() : operation, name});
      entry->second.AppendTo(table.rows.back());
      is_sampled |= entry->second.is_sampled();
    }
    return table;
  }

  absl::Status status;

 private:
  using Summaries = std::map<std::tuple<std::string, std::string, std::string>,
                             TensorSummary>;

  void Add(const std::string& module, const std::string& operation,
           const NamedTensors& tensors) {
    for (const auto& [name, tensor] : tensors) {
      const auto [entry, is_new] = summaries_.try_emplace(
          {module, operation, name}, options_,
          options_.has_dim() ? std::optional<int64_t>(options_.dim())
                             : std::nullopt);
      if (is_new) order_.emplace_back(entry);
      if (entry->second.Add(tensor)) continue;
      status.Update(absl::InvalidArgumentError(absl::StrCat(
          "dimension ", options_.dim(), " of '", name, "' in '", module,
          "' changes its size between calls; choose another 'dim', or other "
          "modules")));
    }
  }

  const Choice& choice_;
  const StatisticsOptions& options_;
  Summaries summaries_;
  std::vector<Summaries::const_iterator> order_;
};

}  // namespace
}  // namespace analysis

absl::StatusOr<analysis::Report> AnalyzeStatistics(
    const ir::Program& program, const StatisticsOptions& options,
    const analysis::Examples* examples) {
  using namespace analysis;
  if (!std::ranges::all_of(
          options.quantiles(),
          [](double share) { return share >= 0 && share <= 1; }) ||
      !(options.sigmas() >= 0)) {
    return absl::InvalidArgumentError(
        "'quantiles' must be between 0 and 1, and 'sigmas' cannot be negative");
  }
  const ModuleIndex modules(program);
  WICK_ASSIGN_OR_RETURN(const Choice choice, Choose(program, modules, options));
  Report report;
  bool is_sampled = false;
  int64_t batches = 0;
  if (examples != nullptr) {
    WICK_ASSIGN_OR_RETURN(const ir::Method* method,
                          FindMethod(program, options.method()));
    WICK_ASSIGN_OR_RETURN(Runner runner,
                          Runner::For(program, *method, *examples));
    Collector collector(ChosenCalls(program, *method, modules, choice, options),
                        choice, options);
    WICK_ASSIGN_OR_RETURN(Examples::Batch batch, FirstBatch(*examples));
    while (batch) {
      WICK_ASSIGN_OR_RETURN(const Values inputs, runner.InputsOf(batch));
      WICK_RETURN_IF_ERROR(runner.Run(inputs, &collector).status());
      WICK_RETURN_IF_ERROR(collector.status);
      batch = ++batches == options.max_batches() ? nullptr : examples->next();
    }
    report.tables.push_back(collector.ToTable(is_sampled));
    if (program.frozen && choice.nodes.empty()) {
      report.notes.emplace_back("what `optimize` has fused away has no row");
    }
  }
  if (options.weights()) {
    const c10::NoGradGuard no_grad;
    WICK_ASSIGN_OR_RETURN(report.tables.emplace_back(),
                          WeightTable(program, choice, options, is_sampled));
  }
  report.summary = {{"batches", batches}};
  if (is_sampled) {
    report.notes.emplace_back(
        "the quantiles of large tensors come from a random sample; raise "
        "'sample_size' for "
        "exact ones");
  }
  return report;
}

WICK_REGISTER_ANALYSIS(
    "statistics", AnalyzeStatistics,
    "Reports the ranges and moments of weights and activations.");

}  // namespace wick
