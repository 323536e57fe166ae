#include "frontend/capture/control_flow.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"
#include "frontend/capture/journal.h"
#include "frontend/capture/path_merging.h"
#include "frontend/capture/run_symbols.h"
#include "frontend/capture/stand_ins.h"

namespace wick::capture {
namespace {

using c10::IValue;
using ir::Node;
using ir::NodeKind;

Output OutputOf(const std::optional<Leaf>& leaf) {
  return leaf ? Output(leaf->operand) : std::nullopt;
}

void ExplainGuards(const Path& path, const std::string& reason) {
  for (Node* node : path.region->nodes()) {
    if (node->kind() == NodeKind::kGuard && !reason.empty()) {
      node->metadata.emplace("reason", reason);
    }
  }
}

}  // namespace

PathPtr ControlFlow::Begin(ir::Region& region, int tag) {
  PathPtr path = trace_.BeginPath(region, tag);
  path->journal = std::make_shared<Journal>();
  return path;
}

PathPtr ControlFlow::BeginPath(int tag, bool is_first) {
  // An `if` only holds the region until the join.
  PathPtr path =
      Begin(trace_.Append(NodeKind::kIf, "", {true})->region(0), tag);
  path->is_logged &= is_first;
  return path;
}

void ControlFlow::EndPath() {
  trace_.path()->journal->Toggle();
  trace_.EndPath();
}

void ControlFlow::Abandon(const std::vector<PathPtr>& paths) {
  for (const PathPtr& path : paths) {
    for (size_t i = path->first_call; i < path->end_call; ++i) {
      recorder_.call_aliases().try_emplace(&trace_.function().calls[i],
                                           nullptr);
    }
    path->region->owner()->Erase();
    path->journal = nullptr;
  }
}

std::vector<std::optional<Leaf>> ControlFlow::Take(
    const std::vector<PathPtr>& paths, const Column& column) {
  std::vector<std::optional<Leaf>> leaves(column.size());
  for (size_t i = 0; i < column.size(); ++i) {
    if (const std::optional<IValue>& value = column[i]) {
      leaves[i] =
          recorder_.TakeLeaf(*value, paths[i] ? *paths[i] : *trace_.path());
    }
  }
  return leaves;
}

void ControlFlow::Relearn(const Node& start) {
  const auto& nodes = start.parent().nodes();
  for (auto at = std::find(nodes.rbegin(), nodes.rend(), &start).base();
       at != nodes.end(); ++at) {
    const Node& node = **at;
    for (const ir::Value* result : node.results()) trace_.Learn(result->type());
    if (node.kind() == NodeKind::kGuard)
      trace_.Learn(node.operand(0), node.operand(1));
    if (node.kind() == NodeKind::kIf &&
        node.region(0).always_raises() != node.region(1).always_raises()) {
      trace_.Learn(node.operand(0), node.region(1).always_raises());
    }
  }
}

std::vector<IValue> ControlFlow::Join(const std::vector<PathPtr>& paths,
                                      const std::vector<PathPtr>& raising,
                                      const std::vector<Column>& columns,
                                      const std::string& reason) {
  std::vector<PathPtr> all = paths;
  all.insert(all.end(), raising.begin(), raising.end());
  std::vector<Run> runs;
  RunSymbols symbols;
  for (const PathPtr& path : all) {
    if (!runs.empty()) symbols.Add(*path);
    ExplainGuards(*path, reason);
    runs.push_back({path->region, {}});
  }
  std::vector<Leaf> joined;
  std::vector<ir::Type> types;
  for (const Column& column : columns) {
    const std::vector<std::optional<Leaf>> leaves = Take(paths, column);
    for (size_t i = 0; i < leaves.size(); ++i)
      runs[i].outputs.push_back(OutputOf(leaves[i]));
    types.push_back(
        recorder_.Complete(joined.emplace_back(CommonLeaf(leaves))));
  }
  Node* start = trace_.Append(NodeKind::kIf, "", {true});
  const std::vector<Output> outputs =
      MergeRuns(std::move(runs), types, trace_.path()->region->yield(),
                recorder_.call_aliases());
  symbols.Unify(*start, types);
  paths[0]->journal->Commit(trace_.path()->journal.get());
  for (const PathPtr& path : all) {
    path->region->owner()->Erase();
    path->journal = nullptr;
  }
  trace_.path()->refusal.Update(paths[0]->refusal);
  trace_.path()->caught_error.Update(paths[0]->caught_error);
  if (paths.size() == 1) paths[0]->state = Path::State::kAdopted;
  Relearn(*start);
  start->Erase();
  std::vector<IValue> results;
  for (size_t i = 0; i < outputs.size(); ++i) {
    joined[i].operand =
        OrPlaceholder(outputs[i], types[i], trace_.path()->region->yield());
    joined[i].type = types[i];
    results.push_back(recorder_.Give(std::move(joined[i])));
  }
  return results;
}

void ControlFlow::Raise(const std::string& name, const std::string& base,
                        const std::vector<IValue>& parts) {
  auto operand_of = [&](const IValue& part) {
    return part.isString() ? part.toStringRef()
                           : recorder_.TakeLeaf(part, *trace_.path()).operand;
  };
  std::vector<ir::Operand> operands;
  for (const IValue& part : parts) {
    ir::Operand::List pair;
    if (part.isList())
      std::ranges::transform(part.toListRef(), std::back_inserter(pair),
                             operand_of);
    operands.push_back(part.isList() ? pair : operand_of(part));
  }
  Node* node = trace_.Append(NodeKind::kRaise, name, std::move(operands));
  if (base != name) node->metadata["base"] = base;
}

void ControlFlow::Require(const Number& condition, const std::string& name,
                          const std::string& message) {
  if (trace_.Simplest(condition) == true) return;
  Node* check = trace_.Append(NodeKind::kIf, "", {condition.operand});
  check->region(1).Append(NodeKind::kRaise, name, {message})->origin =
      check->origin;
  trace_.Learn(condition.operand, true);
}

std::vector<std::string> ControlFlow::Describe(
    const std::vector<PathPtr>& paths, const std::vector<Column>& columns) {
  std::vector<std::string> texts;
  for (const Column& column : columns) {
    const Leaf leaf = CommonLeaf(Take(paths, column));
    texts.push_back(absl::StrCat(leaf.type.ToString(),
                                 leaf.is_protected ? " protected" : ""));
  }
  return texts;
}

std::vector<IValue> ControlFlow::BeginLoop(int tag,
                                           const std::vector<PathPtr>& paths,
                                           const std::vector<Column>& columns) {
  std::vector<Leaf> carried;
  std::vector<ir::Operand> starts;
  for (const Column& column : columns) {
    const std::vector<std::optional<Leaf>> leaves = Take(paths, column);
    const Leaf& common = carried.emplace_back(CommonLeaf(leaves));
    starts.push_back(OrPlaceholder(OutputOf(leaves[0]), common.type,
                                   trace_.path()->region->yield()));
  }
  const PathPtr head = Begin(
      trace_.Append(NodeKind::kLoop, "", std::move(starts))->region(0), tag);
  head->is_loop_head = head->is_supposed = true;
  head->is_logged = false;
  std::vector<IValue> values;
  for (Leaf& leaf : carried) {
    leaf.operand =
        head->region->AddArgument(leaf.type = recorder_.Complete(leaf));
    values.push_back(recorder_.Give(std::move(leaf)));
  }
  return values;
}

PathPtr ControlFlow::BeginBody(const Number& condition) {
  const Path& head = *trace_.path();
  head.region->yield().set_operands({trace_.Simplest(condition)});
  head.region->yield().origin = head.region->owner()->origin;
  PathPtr body = Begin(head.region->owner()->region(1), head.tag);
  trace_.Learn(condition.operand, true);
  return body;
}

std::vector<IValue> ControlFlow::FinishLoop(const PathPtr& body,
                                            const std::vector<PathPtr>& paths,
                                            const std::vector<Column>& columns,
                                            const Column& examples) {
  Node& loop = *body->region->owner();
  Node& yield = body->region->yield();
  yield.origin = loop.origin;
  std::vector<ir::Operand> next;
  std::vector<IValue> results;
  for (size_t i = 0; i < columns.size(); ++i) {
    const std::vector<std::optional<Leaf>> leaves = Take(paths, columns[i]);
    Leaf leaf = CommonLeaf(leaves);
    next.push_back(OrPlaceholder(OutputOf(leaves.back()), leaf.type, yield));
    if (const std::optional<IValue>& example = examples.at(i)) {
      leaf.example = *example;
    } else if (const std::optional<Leaf>& last = leaves.back()) {
      leaf.example = last->example;
    }
    leaf.operand = loop.AddResult(leaf.type = recorder_.Complete(leaf));
    results.push_back(recorder_.Give(std::move(leaf)));
  }
  yield.set_operands(std::move(next));
  body->journal = body->outer->journal = nullptr;
  return results;
}

}  // namespace wick::capture
