#include "passes/analysis/diff/diff.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "ATen/ScalarOps.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "c10/core/GradMode.h"
#include "ir/diagnostic.h"
#include "ir/effects.h"
#include "ir/module_calls.h"
#include "ir/tensors.h"
#include "passes/analysis/call_watcher.h"
#include "passes/analysis/diff/observations.h"
#include "passes/analysis/places.h"
#include "passes/analysis/runner.h"

namespace wick {
namespace analysis {
namespace {

double DefaultTolerance(const at::Tensor& tensor) {
  if (!tensor.is_floating_point() && !tensor.is_complex()) return 0;
  const c10::ScalarType real = c10::toRealValueType(tensor.scalar_type());
  return real == c10::kDouble  ? 1e-9
         : real == c10::kFloat ? 1e-4
         : real == c10::kHalf  ? 5e-3
                               : 4e-2;
}

// The numbers in order, as doubles on the CPU. A complex one is two.
at::Tensor Widened(const at::Tensor& tensor) {
  if (!tensor.is_complex()) return tensor.cpu().to(c10::kDouble).contiguous();
  return tensor.cpu()
      .to(c10::kComplexDouble)
      .contiguous()
      .flatten()
      .view(c10::kDouble);
}

Difference DifferenceOf(const at::Tensor& first, const at::Tensor& second,
                        const DiffOptions& options) {
  if (first.sizes() != second.sizes() ||
      first.is_complex() != second.is_complex()) {
    return {.is_comparable = false};
  }
  const at::Tensor wide_first = Widened(first), wide_second = Widened(second);
  const auto count = static_cast<size_t>(wide_first.numel());
  const std::span a(wide_first.const_data_ptr<double>(), count),
      b(wide_second.const_data_ptr<double>(), count);
  // A mask of the lowest float is no measure of its neighbours' scale.
  const double huge = first.scalar_type() == c10::kHalf ? 6e4 : 1e30;
  double squares = 0, gaps = 0;
  for (const double number : a) {
    if (std::abs(number) < huge) squares += number * number;
  }
  const double rtol = options.has_rtol() ? options.rtol()
                                         : std::max(DefaultTolerance(first),
                                                    DefaultTolerance(second));
  const double atol =
      options.has_atol()
          ? options.atol()
          : rtol * std::sqrt(squares /
                             static_cast<double>(std::max<size_t>(count, 1)));
  Difference difference = {.elements = static_cast<int64_t>(count)};
  for (size_t i = 0; i < count; ++i) {
    if (a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]))) continue;
    const bool are_finite = std::isfinite(a[i]) && std::isfinite(b[i]);
    const double gap = are_finite ? std::abs(a[i] - b[i])
                                  : std::numeric_limits<double>::infinity();
    difference.mismatched += !are_finite || gap > atol + rtol * std::abs(a[i]);
    difference.max_abs = std::max(difference.max_abs, gap);
    gaps += gap * gap;
  }
  // A double cannot tell all large integers apart.
  if (rtol == 0 && atol == 0 && first.scalar_type() == c10::kLong &&
      second.scalar_type() == c10::kLong) {
    difference.mismatched = first.cpu().ne(second.cpu()).sum().item<int64_t>();
  }
  if (gaps > 0) difference.relative = std::sqrt(gaps / squares);
  return difference;
}

// One of the two programs.
class Subject {
 public:
  Subject(const ir::Program& program, const ir::Method& method, Runner runner,
          const std::set<std::string>& paths)
      : program_(program), method_(method), runner_(std::move(runner)) {
    const ir::Function& entry = *program.FindFunction(method.function);
    watched_ = FindCallValues(program, entry);
    std::erase_if(watched_, [&](const CallValues& values) {
      return values.call->parent == nullptr ||
             !paths.contains(values.call->path);
    });
    const bool is_rewritten =
        entry.calls.empty() ||
        entry.calls.front().metadata.contains(ir::call_note::kRewritten);
    std::set<const ir::ModuleCall*> shown;
    for (const CallValues& values : watched_) {
      if (!values.are_outputs || values.are_inferred || is_rewritten) continue;
      shown.insert(values.call);
      complete_.insert(values.call->path);
    }
    for (const auto& function : program.functions) {
      for (const ir::ModuleCall& call : function->calls) {
        if (call.parent != nullptr && !shown.contains(&call))
          complete_.erase(call.path);
      }
    }
  }

  // The result refers to `watcher`, and its tensors are added to `copies`.
  absl::StatusOr<Observations> Observe(const Examples::Batch& batch,
                                       std::optional<CallWatcher>& watcher,
                                       std::vector<at::Tensor>& copies) {
    Observations run;
    run.is_complete = [this](const std::string& path) {
      return complete_.contains(path);
    };
    watcher.emplace(watched_,
                    [&](const CallValues& values, const NamedTensors& tensors) {
                      run.calls.push_back({&values, Keep(tensors, copies)});
                    });
    WICK_ASSIGN_OR_RETURN(const Values inputs, runner_.InputsOf(batch));
    WICK_ASSIGN_OR_RETURN(const Values outputs, runner_.Run(inputs, &*watcher));
    NamedTensors ending;
    const std::vector<std::string> output_paths = method_.OutputPaths(),
                                   input_paths = method_.InputPaths();
    for (size_t i = 0; i < outputs.size(); ++i)
      AppendLeaf(output_paths[i], outputs[i], ending);
    for (size_t i = 0; i < inputs.size(); ++i) {
      AppendTensors(absl::StrCat("input ", input_paths[i]), inputs[i], ending);
    }
    for (const auto& [name, value] : runner_.module().GetState()) {
      if (!name.starts_with('#'))
        AppendLeaf(absl::StrCat("state ", name), value, ending);
    }
    AppendConstants(method_.result, "output", ending);
    run.ending.tensors = Keep(ending, copies);
    return run;
  }

  bool draws_random() const {
    return std::ranges::any_of(program_.functions, [](const auto& function) {
      return std::ranges::any_of(
          ir::CollectPreOrder(function->body()), [](const ir::Node* node) {
            const ir::Effects effects = ir::EffectsOf(*node);
            return effects.draws_random && !effects.is_opaque;
          });
    });
  }

 private:
  static void AppendLeaf(const std::string& name, const c10::IValue& value,
                         NamedTensors& tensors) {
    if (value.isList()) {
      for (size_t i = 0; i < value.toListRef().size(); ++i) {
        AppendLeaf(absl::StrCat(name, ".", i), value.toListRef()[i], tensors);
      }
    } else {
      AppendTensors(
          name,
          value.isScalar() ? c10::scalar_to_tensor(value.toScalar()) : value,
          tensors);
    }
  }

  // One program may have fixed a number that the other computes.
  static void AppendConstants(const ir::Tree& tree, const std::string& path,
                              NamedTensors& tensors) {
    if (tree.kind == ir::Tree::Kind::kConstant)
      AppendLeaf(path, ir::ToIValue(tree.constant), tensors);
    for (size_t i = 0; i < tree.children.size(); ++i) {
      AppendConstants(tree.children[i], ir::JoinPath(path, tree.StepTo(i)),
                      tensors);
    }
  }

  // Copies, since later nodes may write to the tensors. A module's output is
  // mostly the next one's input, and is then kept once.
  static std::vector<Observation::Tensor> Keep(
      const NamedTensors& tensors, std::vector<at::Tensor>& copies) {
    constexpr size_t kRecent = 4;
    std::vector<Observation::Tensor> kept;
    kept.reserve(tensors.size());
    for (const auto& [name, tensor] : tensors) {
      const auto recent =
          copies.end() - static_cast<int64_t>(std::min(copies.size(), kRecent));
      const at::Tensor own = tensor.detach().cpu();
      const size_t id =
          std::find_if(recent, copies.end(),
                       [&](const at::Tensor& copy) {
                         return copy.dtype() == own.dtype() &&
                                !c10::isFloat8Type(own.scalar_type()) &&
                                copy.equal(own);
                       }) -
          copies.begin();
      if (id == copies.size()) copies.push_back(own.clone());
      kept.push_back(
          {name,
           ir::StaticTypeOf(own).value_or(ir::Type::AnyTensor()).ToString(),
           own.sizes().vec(), id});
    }
    return kept;
  }

  const ir::Program& program_;
  const ir::Method& method_;
  Runner runner_;
  std::vector<CallValues> watched_;
  std::set<std::string> complete_;
};

absl::Status Blame(std::string_view program, const absl::Status& status) {
  if (status.ok()) return status;
  return {status.code(),
          absl::StrCat("in the ", program, " program: ", status.message())};
}

absl::StatusOr<Subject> MakeSubject(const ir::Program& program,
                                    const DiffOptions& options,
                                    const Examples& examples,
                                    const std::set<std::string>& paths) {
  WICK_ASSIGN_OR_RETURN(const ir::Method* method,
                        FindMethod(program, options.method()));
  WICK_ASSIGN_OR_RETURN(Runner runner, Runner::For(program, *method, examples));
  return Subject(program, *method, std::move(runner), paths);
}

std::vector<Cell> RowOf(const Comparison& comparison) {
  const bool has_numbers =
      comparison.difference && comparison.difference->is_comparable;
  std::vector<Cell> row = {
      comparison.values ? comparison.values->call->path : "", comparison.call,
      comparison.name, comparison.agrees()};
  if (has_numbers) {
    const Difference& own = *comparison.difference;
    row.insert(row.end(),
               {own.max_abs, own.relative, own.mismatched, own.elements});
  }
  row.resize(8);
  row.push_back(comparison.remark.empty() ? Cell() : comparison.remark);
  return row;
}

// A difference in what a module takes, or in whether it is called, is the work
// of its caller.
void DescribeParting(const Comparison& parting, const Table& table, size_t row,
                     Report& report) {
  const CallValues* values = parting.values;
  const bool is_own =
      values == nullptr || (values->are_outputs && parting.difference);
  const std::string path = values ? values->call->path : "";
  report.summary.insert(
      report.summary.end(),
      {{"module", is_own ? path : values->call->parent->path},
       {"value",
        is_own ? parting.name : absl::StrCat(parting.name, " of ", path)},
       {"source", values ? SourceOf(*values->node) : Cell()}});
  for (const char* column :
       {"call", "max_abs", "relative", "mismatched", "elements", "remark"}) {
    report.summary.emplace_back(column, table.At(row, column));
  }
  constexpr size_t kMaxNamed = 6;
  const std::span unchecked = parting.unchecked;
  if (unchecked.empty()) return;
  report.notes.push_back(absl::StrCat(
      "the cause may also lie in what ran just before and could not be "
      "compared: ",
      unchecked.size() > kMaxNamed ? "..., " : "",
      absl::StrJoin(unchecked.last(std::min(kMaxNamed, unchecked.size())),
                    ", ")));
}

Report ReportOf(const std::vector<Comparison>& comparisons, int64_t batch) {
  Table all = {"comparisons",
               {"module", "call", "value", "same", "max_abs", "relative",
                "mismatched", "elements", "remark"}};
  Table ending = all;
  ending.name = "results";
  all.is_detail = true;
  for (const Comparison& comparison : comparisons) {
    all.rows.push_back(RowOf(comparison));
    const bool is_unchanged_input =
        comparison.name.starts_with("input ") && comparison.agrees();
    if (comparison.values == nullptr && !is_unchanged_input)
      ending.rows.push_back(all.rows.back());
  }
  const auto parting =
      std::ranges::find_if_not(comparisons, &Comparison::agrees);
  Report report = {"diff"};
  report.summary = {{"same", parting == comparisons.end()}, {"batch", batch}};
  if (parting != comparisons.end()) {
    DescribeParting(*parting, all, parting - comparisons.begin(), report);
  } else {
    for (const char* name : {"module", "value", "source", "call", "max_abs",
                             "relative", "mismatched", "elements", "remark"}) {
      report.summary.emplace_back(name, Cell());
    }
  }
  std::set<std::string> compared;
  for (const Comparison& comparison : comparisons) {
    if (comparison.values) compared.insert(comparison.values->call->path);
  }
  report.summary.emplace_back("modules_compared",
                              static_cast<int64_t>(compared.size()));
  report.tables = {std::move(all), std::move(ending)};
  return report;
}

}  // namespace
}  // namespace analysis

absl::StatusOr<analysis::Report> Diff(const ir::Program& first,
                                      const ir::Program& second,
                                      const DiffOptions& options,
                                      const analysis::Examples& examples) {
  using namespace analysis;
  if (!(options.rtol() >= 0 && options.atol() >= 0)) {
    return absl::InvalidArgumentError("a tolerance cannot be negative");
  }
  const ModuleIndex modules(first);
  WICK_ASSIGN_OR_RETURN(const std::vector<int> chosen,
                        modules.Choose(VectorOf(options.modules()), -1));
  std::set<std::string> paths;
  for (const int module : chosen) paths.insert(modules.path(module));
  absl::StatusOr<Subject> a = MakeSubject(first, options, examples, paths),
                          b = MakeSubject(second, options, examples, paths);
  WICK_RETURN_IF_ERROR(Blame("first", a.status()));
  WICK_RETURN_IF_ERROR(Blame("second", b.status()));

  WICK_ASSIGN_OR_RETURN(Examples::Batch batch, FirstBatch(examples));
  Report report;
  for (int64_t index = 0; batch; ++index, batch = examples.next()) {
    const c10::NoGradGuard no_grad;
    std::vector<at::Tensor> copies;
    std::optional<CallWatcher> first_watcher, second_watcher;
    const absl::StatusOr<Observations> first_run =
        a->Observe(batch, first_watcher, copies);
    WICK_RETURN_IF_ERROR(Blame("first", first_run.status()));
    const absl::StatusOr<Observations> second_run =
        b->Observe(batch, second_watcher, copies);
    WICK_RETURN_IF_ERROR(Blame("second", second_run.status()));
    std::map<std::pair<size_t, size_t>, Difference> known;
    const auto measure = [&](const Observation::Tensor& x,
                             const Observation::Tensor& y) {
      const auto [entry, is_new] = known.try_emplace({x.id, y.id});
      if (is_new)
        entry->second = DifferenceOf(copies[x.id], copies[y.id], options);
      return entry->second;
    };
    report = ReportOf(Compare(*first_run, *second_run, measure), index);
    if (report.Figure("same") == Cell(true)) continue;
    if (a->draws_random() || b->draws_random()) {
      report.notes.emplace_back(
          "both start from the same random state, but draw other numbers if "
          "their random "
          "operators differ");
    }
    break;
  }
  return report;
}

}  // namespace wick
