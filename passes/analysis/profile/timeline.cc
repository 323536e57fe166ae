#include "passes/analysis/profile/timeline.h"

#include <algorithm>
#include <utility>

#include "ir/diagnostic.h"
#include "nlohmann/json.hpp"

namespace wick::analysis {
namespace {

double Milliseconds(int64_t nanoseconds, int64_t runs) {
  return static_cast<double>(nanoseconds) / 1e6 / static_cast<double>(runs);
}

// Random operators can make one run differ from the next.
Cell MeanCount(int64_t count, int64_t runs) {
  if (count % runs == 0) return count / runs;
  return static_cast<double>(count) / static_cast<double>(runs);
}

}  // namespace

Timeline::Timeline(const ModuleIndex& modules)
    : modules_(modules), module_sums_(modules.size()) {}

std::vector<const ir::ModuleCall*> Timeline::CallsAround(
    const ir::Node& node) const {
  std::vector<const ir::ModuleCall*> calls = frames_.back().calls;
  const size_t outer = calls.size();
  for (const ir::ModuleCall* call = node.origin.call; call;
       call = call->parent) {
    // A function's own record repeats its caller's.
    if (call->parent == nullptr && outer > 0 &&
        calls[outer - 1]->path == call->path)
      break;
    calls.insert(calls.begin() + outer, call);
  }
  return calls;
}

void Timeline::CloseAllBut(const std::vector<const ir::ModuleCall*>& calls) {
  size_t kept = 0;
  while (kept < std::min(open_.size(), calls.size()) &&
         spans_[open_[kept]].call == calls[kept]) {
    ++kept;
  }
  open_.resize(kept);
}

void Timeline::AddOperator(const ir::Node& node, int64_t start, int64_t end) {
  const std::vector<const ir::ModuleCall*> calls = CallsAround(node);
  CloseAllBut(calls);
  while (open_.size() < calls.size()) {
    const ir::ModuleCall* call = calls[open_.size()];
    ++module_sums_[modules_.Find(call->path)].count;
    open_.push_back(spans_.size());
    spans_.push_back({nullptr, call, start});
  }
  for (const size_t span : open_) spans_[span].end = end;
  spans_.push_back({&node, nullptr, start, end});

  const int64_t time = end - start;
  for (const int module : modules_.Around(node, frames_.back().modules)) {
    module_sums_[module].time += time;
  }
  module_sums_[calls.empty() ? 0 : modules_.Find(calls.back()->path)]
      .own_time += time;
  Sum& sum = node_sums_[&node];
  if (sum.count++ == 0) nodes_.push_back(&node);
  sum.time += time;
}

void Timeline::EnterFunction(const ir::Node& call) {
  frames_.push_back(
      {CallsAround(call), modules_.Around(call, frames_.back().modules)});
}

void Timeline::LeaveFunction() { frames_.pop_back(); }
void Timeline::BeginTurn(const ir::Node& loop) {
  CloseAllBut(CallsAround(loop));
}
void Timeline::EndCall() { open_.clear(); }

double Timeline::MeanMilliseconds(int64_t runs) const {
  return Milliseconds(module_sums_[0].time, runs);
}

std::string Timeline::ToChromeTrace() const {
  using Json = nlohmann::ordered_json;
  // Microseconds in steps that a double holds exactly, so that no span sticks
  // out of the one around it by rounding.
  const auto moment = [&](int64_t time) {
    const int64_t steps = (time - spans_.front().start) * 64 / 1000;
    return static_cast<double>(steps) / 64;
  };
  Json events = Json::array();
  for (const Span& span : spans_) {
    const std::string path = span.node ? ModuleOf(*span.node) : span.call->path;
    Json details = {{"module", path}};
    if (span.node == nullptr) {
      details["class"] = modules_.class_name(modules_.Find(path));
    } else if (const Cell source = SourceOf(*span.node); !source.is_none()) {
      details["source"] = *source.As<std::string>();
    }
    events.push_back(
        {{"name", span.node ? OperationOf(*span.node) : ir::SelfPath(path)},
         {"cat", span.node ? "operator" : "module"},
         {"ph", "X"},
         {"ts", moment(span.start)},
         {"dur", moment(span.end) - moment(span.start)},
         {"pid", 1},
         {"tid", 1},
         {"args", std::move(details)}});
  }
  return Json{{"traceEvents", std::move(events)}, {"displayTimeUnit", "ms"}}
      .dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::vector<Table> Timeline::ToTables(std::span<const int> chosen,
                                      int64_t runs) const {
  const auto with_sum = [&](std::vector<Cell> row, const Sum& sum) {
    const auto all =
        static_cast<double>(std::max<int64_t>(module_sums_[0].time, 1));
    row.insert(row.end(),
               {MeanCount(sum.count, runs), Milliseconds(sum.time, runs),
                100 * static_cast<double>(sum.time) / all});
    return row;
  };
  Table by_module = {"modules",
                     {"module", "class", "calls", "ms", "percent", "own_ms"}};
  for (const int module : chosen) {
    const Sum& sum = module_sums_[module];
    if (sum.count == 0 && sum.time == 0) continue;
    by_module.rows.push_back(
        with_sum({modules_.path(module), modules_.class_name(module)}, sum));
    by_module.rows.back().emplace_back(Milliseconds(sum.own_time, runs));
  }

  Table by_node = {"nodes",
                   {"operator", "module", "runs", "ms", "percent", "source"},
                   {},
                   true};
  std::map<std::string, Sum> operators;
  for (const ir::Node* node : nodes_) {
    const Sum& sum = node_sums_.at(node);
    by_node.rows.push_back(
        with_sum({OperationOf(*node), ModuleOf(*node)}, sum));
    by_node.rows.back().push_back(SourceOf(*node));
    Sum& total = operators[OperationOf(*node)];
    total.count += sum.count;
    total.time += sum.time;
  }

  std::vector<std::pair<std::string, Sum>> slowest(operators.begin(),
                                                   operators.end());
  std::ranges::stable_sort(slowest, std::greater(),
                           [](const auto& entry) { return entry.second.time; });
  Table by_operator = {"operators", {"operator", "runs", "ms", "percent"}};
  by_operator.rows.reserve(slowest.size());
  for (const auto& [name, sum] : slowest)
    by_operator.rows.push_back(with_sum({name}, sum));
  return {by_module, by_operator, by_node};
}

}  // namespace wick::analysis
