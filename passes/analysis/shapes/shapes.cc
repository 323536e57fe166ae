#include "passes/analysis/shapes/shapes.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "ir/operators.h"
#include "passes/analysis/call_values.h"
#include "passes/analysis/describe_call.h"
#include "passes/analysis/formula.h"
#include "passes/analysis/places.h"

namespace wick {
namespace analysis {
namespace {

using Kind = ir::Type::Kind;

// As in the text form, but with sizes as Python would write them.
std::string TextOf(const ir::Type& type) {
  if (type.kind() == Kind::kInt) return "int";
  if (type.kind() == Kind::kList || type.kind() == Kind::kOptional) {
    return absl::StrCat(type.kind() == Kind::kList ? "list<" : "optional<",
                        TextOf(type.elements()[0]), ">");
  }
  if (!type.is_tensor()) return type.ToString();
  const auto append = [](std::string* text, const ir::SizeExpr& size) {
    text->append(Formula(size).ToString());
  };
  return absl::StrCat(ir::NameOf(type.dtype()), "[",
                      absl::StrJoin(type.sizes(), ", ", append), "]");
}

// The columns "type", "shape", "dtype", "bits" and "device".
void AppendType(const ir::Type& type, std::vector<Cell>& row) {
  row.emplace_back(TextOf(type));
  if (!type.is_tensor()) return row.resize(row.size() + 4);
  Cell::List shape;
  shape.reserve(type.rank());
  for (const ir::SizeExpr& size : type.sizes())
    shape.push_back(Formula(size).ToCell());
  row.insert(row.end(),
             {std::move(shape), std::string(ir::TorchNameOf(type.dtype())),
              ir::ByteWidthOf(type.dtype()) * 8, type.device()});
}

const ir::Node* WeightBehind(const ir::Value* value) {
  const ir::Node* maker = value->node();
  return maker && maker->kind() == ir::NodeKind::kParam ? maker : nullptr;
}

class Lister {
 public:
  Lister(const ir::Program& program, const ir::Function& entry,
         const Execution& execution, const ModuleIndex& modules,
         std::vector<int> named)
      : execution_(execution), modules_(modules), named_(std::move(named)) {
    for (CallValues& values : FindCallValues(program, entry)) {
      std::vector<CallValues>& at_node = watched_[values.node];
      at_node.push_back(std::move(values));
    }
  }

  void List(const Passage& passage, const std::vector<int>& outer) {
    types_.Enter(passage);
    for (const Step& step : passage.steps) {
      const ir::Node& node = *step.node;
      const bool is_first = seen_.insert(&node).second;
      const std::vector<int> around = modules_.Around(node, outer);
      if (is_first &&
          std::ranges::find_first_of(around, named_) != around.end()) {
        AddNode(step);
      }
      if (is_first) AddCalls(node, false);
      for (const Passage& inner : step.passages) {
        List(inner, node.kind() == ir::NodeKind::kCall ? around : outer);
      }
      types_.Finish(step);
      if (is_first) AddCalls(node, true);
    }
  }

  // One row for each different call of a module.
  Table ModuleTable(const std::vector<int>& chosen) {
    std::vector<std::vector<std::vector<Cell>>> rows(modules_.size());
    for (const ir::ModuleCall* call : calls_) {
      const int module = modules_.Find(call->path);
      std::vector<Cell> row = {call->path, modules_.class_name(module),
                               signatures_[call].first,
                               signatures_[call].second};
      if (std::ranges::count(rows[module], row) == 0)
        rows[module].push_back(std::move(row));
    }
    Table table = {"modules", {"module", "class", "inputs", "outputs"}};
    for (const int module : chosen) {
      table.rows.insert(table.rows.end(), rows[module].begin(),
                        rows[module].end());
    }
    return table;
  }

  Table nodes = {"nodes",
                 {"node", "operator", "module", "inputs", "outputs", "source"},
                 {},
                 true};
  Table values = {"values",
                  {"node", "role", "name", "type", "shape", "dtype", "bits",
                   "device", "value"},
                  {},
                  true};
  std::map<std::string, int64_t> counts;  // Of nodes, by operator.

 private:
  void AddValue(std::string role, std::string name, const ir::Value* value,
                const ir::Type& type) {
    std::vector<Cell>& row = values.rows.emplace_back();
    row = {static_cast<int64_t>(nodes.rows.size()), std::move(role),
           std::move(name)};
    AppendType(type, row);
    const auto numbers = execution_.numbers.find(value);
    row.push_back(numbers != execution_.numbers.end() ? numbers->second
                  : type.int_value().is_known()
                      ? Formula(type.int_value()).ToCell()
                      : Cell());
  }

  void AddNode(const Step& step) {
    const ir::Node& node = *step.node;
    const ir::OperatorSchema* schema = node.kind() == ir::NodeKind::kOperator
                                           ? ir::FindOperator(node.name())
                                           : nullptr;
    Cell::List inputs, outputs;
    for (size_t i = 0; i < node.operands().size(); ++i) {
      node.operand(i).ForEachValue([&](const ir::Value* value) {
        const ir::Node* weight = WeightBehind(value);
        AddValue(weight ? "weight" : "input",
                 weight ? weight->name()
                 : schema && i < schema->arguments.size()
                     ? schema->arguments[i].name
                     : absl::StrCat(i),
                 value, types_(value));
        inputs.emplace_back(TextOf(types_(value)));
      });
    }
    for (size_t i = 0; i < step.results.size(); ++i) {
      AddValue("output", absl::StrCat(i), node.result(i), step.results[i].type);
      outputs.emplace_back(TextOf(step.results[i].type));
    }
    ++counts[OperationOf(node)];
    nodes.rows.push_back({static_cast<int64_t>(nodes.rows.size()),
                          OperationOf(node), ModuleOf(node), std::move(inputs),
                          std::move(outputs), SourceOf(node)});
  }

  void AddCalls(const ir::Node& node, bool are_outputs) {
    const auto found = watched_.find(&node);
    if (found == watched_.end()) return;
    for (const CallValues& own : found->second) {
      if (own.are_outputs != are_outputs) continue;
      const auto [entry, is_new] = signatures_.try_emplace(own.call);
      if (is_new) calls_.push_back(own.call);
      for (const auto& [name, value] : own.values) {
        (are_outputs ? entry->second.second : entry->second.first)
            .emplace_back(types_.Has(value) ? TextOf(types_(value)) : "?");
      }
    }
  }

  const Execution& execution_;
  const ModuleIndex& modules_;
  std::vector<int> named_;
  PresentTypes types_;
  absl::flat_hash_set<const ir::Node*> seen_;
  absl::flat_hash_map<const ir::Node*, std::vector<CallValues>> watched_;
  std::vector<const ir::ModuleCall*> calls_;
  absl::flat_hash_map<const ir::ModuleCall*, std::pair<Cell::List, Cell::List>>
      signatures_;
};

Table WeightTable(const ir::Program& program) {
  Table table = {"weights",
                 {"name", "kind", "type", "shape", "dtype", "bits", "device"},
                 {},
                 true};
  absl::flat_hash_set<std::string> listed;
  const auto add = [&](const std::string& name, std::string_view kind,
                       const std::string& weight) {
    table.rows.push_back({name, std::string(kind)});
    AppendType(program.weights.at(weight).type, table.rows.back());
    listed.insert(weight);
  };
  for (const ir::WeightKey& key : program.keys)
    add(key.key, ir::NameOf(key.kind), key.weight);
  for (const auto& [name, weight] : program.weights) {
    if (!listed.contains(name)) add(name, "constant", name);
  }
  return table;
}

}  // namespace
}  // namespace analysis

absl::StatusOr<analysis::Report> AnalyzeShapes(
    const ir::Program& program, const ShapesOptions& options,
    const analysis::Examples* examples) {
  using namespace analysis;
  const ModuleIndex modules(program);
  const std::vector<std::string> patterns = VectorOf(options.modules());
  WICK_ASSIGN_OR_RETURN(std::vector<int> named, modules.Choose(patterns, -1));
  WICK_ASSIGN_OR_RETURN(const std::vector<int> chosen,
                        modules.Choose(patterns, options.depth()));
  CallQuestion question = {options.method(),
                           {options.sizes().begin(), options.sizes().end()},
                           std::nullopt,
                           options.values()};
  if (options.has_run()) question.run = options.run();
  WICK_ASSIGN_OR_RETURN(const Execution execution,
                        DescribeCall(program, question, examples));
  Lister lister(program, execution.body.region->function(), execution, modules,
                std::move(named));
  lister.List(execution.body, {});

  Table operators = {"operators", {"operator", "nodes"}, {}, true};
  operators.rows.reserve(lister.counts.size());
  for (const auto& [name, count] : lister.counts)
    operators.rows.push_back({name, count});
  Report report;
  report.summary = {{"nodes", static_cast<int64_t>(lister.nodes.rows.size())},
                    {"was_run", execution.is_recorded}};
  report.tables.push_back(lister.ModuleTable(chosen));
  AddSymbols(execution, report);
  for (Table* table : {&lister.nodes, &lister.values, &operators}) {
    report.tables.push_back(std::move(*table));
  }
  report.tables.push_back(WeightTable(program));
  return report;
}

WICK_REGISTER_ANALYSIS(
    "shapes", AnalyzeShapes,
    "Reports the shapes and dtypes of each module and node.");

}  // namespace wick
