#include "passes/analysis/cost/cost.h"

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "ir/weight_inputs.h"
#include "passes/analysis/cost/peak_memory.h"
#include "passes/analysis/cost/weight_counts.h"
#include "passes/analysis/describe_call.h"
#include "passes/analysis/node_cost.h"
#include "passes/analysis/places.h"

namespace wick {
namespace analysis {
namespace {

struct Work {
  Flops flops;
  Formula runs;  // Of operators.
};

// The work of some nodes, summed in three ways.
struct Tally {
  template <typename Visit>
  void Merge(const Tally& other, Visit visit) {
    for (const auto& [key, work] : other.modules) visit(modules[key], work);
    for (const auto& [key, work] : other.operators) visit(operators[key], work);
    for (const auto& [key, work] : other.nodes) visit(nodes[key], work);
  }

  void Add(const Tally& other, const Formula& times) {
    Merge(other, [&](Work& sum, const Work& work) {
      sum.flops += {work.flops.products * times, work.flops.other * times};
      sum.runs += work.runs * times;
    });
  }

  void TakeLarger(const Tally& other) {
    Merge(other, [](Work& own, const Work& work) {
      own = {{Largest({own.flops.products, work.flops.products}),
              Largest({own.flops.other, work.flops.other})},
             Largest({own.runs, work.runs})};
    });
  }

  std::map<int, Work> modules;
  std::map<std::string, Work> operators;
  std::map<int, Work> nodes;
};

class Counter {
 public:
  explicit Counter(const ModuleIndex& modules) : modules_(modules) {}

  Tally Count(const Passage& passage, const std::vector<int>& outer) {
    Tally tally;
    types_.Enter(passage);
    for (const Step& step : passage.steps) {
      const ir::Node& node = *step.node;
      if (node.kind() == ir::NodeKind::kOperator) {
        types_.Finish(step);
        CountOperator(node, outer, tally);
      } else if (!step.passages.empty()) {
        tally.Add(CountInside(step, outer), 1);
      }
      types_.Finish(step);
    }
    return tally;
  }

  std::vector<const ir::Node*> nodes;  // As the tallies number them.
  std::map<int, std::set<std::string>> uncounted;  // By module.
  std::set<const ir::Node*> uncounted_nodes;
  Table loops = {"loops",
                 {"module", "turns", "flops", "last_turn_flops", "source"}};
  bool has_summed_loops = false;

 private:
  void CountOperator(const ir::Node& node, const std::vector<int>& outer,
                     Tally& tally) {
    const std::optional<Flops> flops = FlopsOf(node, types_);
    const auto add = [&](Work& work) {
      if (flops) work.flops += *flops;
      work.runs += 1;
    };
    const std::string operation = OperationOf(node);
    const auto [number, is_new] = numbers_.emplace(&node, nodes.size());
    if (is_new) nodes.push_back(&node);
    add(tally.nodes[number->second]);
    add(tally.operators[operation]);
    for (const int module : modules_.Around(node, outer)) {
      add(tally.modules[module]);
      if (!flops) uncounted[module].insert(operation);
    }
    if (!flops) uncounted_nodes.insert(&node);
  }

  Tally CountInside(const Step& step, const std::vector<int>& outer) {
    const ir::Node& node = *step.node;
    if (node.kind() == ir::NodeKind::kCall) {
      return Count(step.passages[0], modules_.Around(node, outer));
    }
    Tally tally;
    if (node.kind() == ir::NodeKind::kIf) {
      for (const Passage& side : step.passages) {
        tally.TakeLarger(Count(side, outer));
      }
      return tally;
    }
    Formula turns, last;
    for (const Passage& passage : step.passages) {
      Tally own = Count(passage, outer);
      tally.Add(own, passage.times);
      has_summed_loops |= !passage.times.constant();
      if (passage.region != &node.region(1)) continue;
      turns += passage.times;
      last = own.modules[0].flops.products;
    }
    // A loop in a loop is described as it last ran.
    const auto [row, is_new] = loop_rows_.emplace(&node, loops.rows.size());
    if (is_new) loops.rows.emplace_back();
    loops.rows[row->second] = {ModuleOf(node), turns.ToCell(),
                               tally.modules[0].flops.products.ToCell(),
                               last.ToCell(), SourceOf(node)};
    return tally;
  }

  const ModuleIndex& modules_;
  PresentTypes types_;
  absl::flat_hash_map<const ir::Node*, int> numbers_;
  absl::flat_hash_map<const ir::Node*, size_t> loop_rows_;
};

Cell::List ListOfNames(const std::set<std::string>& names) {
  return {names.begin(), names.end()};
}

// What has no rule has no count, which is not the same as none.
std::vector<Cell> WithWork(std::vector<Cell> row, const Work& work,
                           bool is_counted) {
  row.insert(row.end(), {work.runs.ToCell(),
                         is_counted ? work.flops.products.ToCell() : Cell(),
                         is_counted ? work.flops.other.ToCell() : Cell()});
  return row;
}

Table OperatorTable(const Tally& tally,
                    const std::set<std::string>& uncounted) {
  Table table = {"operators", {"operator", "runs", "flops", "other_flops"}};
  table.is_detail = true;
  table.rows.reserve(tally.operators.size());
  for (const auto& [name, work] : tally.operators) {
    table.rows.push_back(WithWork({name}, work, !uncounted.contains(name)));
  }
  return table;
}

Table NodeTable(const ir::Program& program, const Tally& tally,
                const Counter& counter) {
  Table table = {"nodes",
                 {"operator", "module", "parameters", "runs", "flops",
                  "other_flops", "source"}};
  table.is_detail = true;
  table.rows.reserve(tally.nodes.size());
  const analysis::Parameters parameters(program);
  for (const auto& [number, work] : tally.nodes) {
    const ir::Node& node = *counter.nodes[number];
    table.rows.push_back(
        WithWork({OperationOf(node), ModuleOf(node), parameters.CountFor(node)},
                 work, !counter.uncounted_nodes.contains(&node)));
    table.rows.back().push_back(SourceOf(node));
  }
  return table;
}

Formula InputBytes(const ir::Program& program, const Execution& execution) {
  Formula bytes;
  const std::vector<Known>& inputs = execution.body.arguments;
  // Weights that are inputs come first, and count as weights.
  for (size_t i = ir::KeysOfWeightInputs(program).size(); i < inputs.size();
       ++i) {
    bytes += BytesOf(inputs[i]);
  }
  return bytes;
}

}  // namespace
}  // namespace analysis

absl::StatusOr<analysis::Report> AnalyzeCost(
    const ir::Program& program, const CostOptions& options,
    const analysis::Examples* examples) {
  using namespace analysis;
  const ModuleIndex modules(program);
  WICK_ASSIGN_OR_RETURN(
      const std::vector<int> chosen,
      modules.Choose(VectorOf(options.modules()), options.depth()));
  CallQuestion question = {options.method(),
                           {options.sizes().begin(), options.sizes().end()}};
  if (options.has_run()) question.run = options.run();
  WICK_ASSIGN_OR_RETURN(const Execution execution,
                        DescribeCall(program, question, examples));
  Counter counter(modules);
  Tally tally = counter.Count(execution.body, {});
  const std::vector<Formula> peaks = PeakMemory(execution, modules);
  const std::vector<WeightCounts> weights = CountWeights(program, modules);

  Table table = {"modules",
                 {"module", "class", "parameters", "buffers", "weight_bytes",
                  "flops", "other_flops", "activation_bytes", "not_counted"}};
  table.rows.reserve(chosen.size());
  for (const int module : chosen) {
    const Flops& flops = tally.modules[module].flops;
    const WeightCounts& own = weights[module];
    table.rows.push_back({modules.path(module), modules.class_name(module),
                          own.parameters, own.buffers, own.bytes(),
                          flops.products.ToCell(), flops.other.ToCell(),
                          peaks[module].ToCell(),
                          ListOfNames(counter.uncounted[module])});
  }

  const std::set<std::string>& uncounted = counter.uncounted[0];
  const Formula input_bytes = InputBytes(program, execution);
  Report report;
  report.summary = {
      {"parameters", weights[0].parameters},
      {"parameter_bytes", weights[0].parameter_bytes},
      {"buffers", weights[0].buffers},
      {"buffer_bytes", weights[0].buffer_bytes},
      {"flops", tally.modules[0].flops.products.ToCell()},
      {"other_flops", tally.modules[0].flops.other.ToCell()},
      {"input_bytes", input_bytes.ToCell()},
      {"activation_bytes", peaks[0].ToCell()},
      {"peak_bytes", (peaks[0] + input_bytes + weights[0].bytes()).ToCell()},
      {"is_upper_bound", !execution.doubts.empty()},
      {"was_run", execution.is_recorded},
      {"not_counted", ListOfNames(uncounted)}};
  report.tables = {std::move(table), std::move(counter.loops)};
  AddSymbols(execution, report);
  report.tables.push_back(OperatorTable(tally, uncounted));
  report.tables.push_back(NodeTable(program, tally, counter));
  report.notes = execution.doubts;
  if (counter.has_summed_loops) {
    report.notes.emplace_back(
        "the formulas take each loop to turn at least twice");
  }
  if (!uncounted.empty()) {
    report.notes.push_back(absl::StrCat("the FLOPs leave out ",
                                        absl::StrJoin(uncounted, ", "),
                                        ", for which there is no rule"));
  }
  return report;
}

WICK_REGISTER_ANALYSIS(
    "cost", AnalyzeCost,
    "Reports parameters, FLOPs and peak memory, for each module.");

}  // namespace wick
