#ifndef WICK_PASSES_ANALYSIS_REGISTRY_H_
#define WICK_PASSES_ANALYSIS_REGISTRY_H_

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/program.h"
#include "passes/analysis/report.h"
#include "passes/manager/registry.h"

namespace wick::analysis {

struct Examples;  // See examples.h.

// Looks at a program, and changes nothing.
struct RegisteredAnalysis {
  using Options = RegisteredPass::Options;
  enum class Inputs { kUnused, kOptional, kRequired };

  std::string summary;
  Inputs inputs = Inputs::kUnused;
  const Options& (*default_options)() = nullptr;
  std::function<absl::StatusOr<Report>(const ir::Program&, const Options&,
                                       const Examples*)>
      run;
};

const std::map<std::string, RegisteredAnalysis>& RegisteredAnalyses();

// For static initializers. Unless it requires inputs, the analysis also becomes
// a pass of that name, which saves its report as its option `output` says.
bool RegisterAnalysis(std::string_view name, RegisteredAnalysis analysis);

// Options by name. A list fills a repeated field, and so does repeating a name.
// A string may spell a number, a bool or an enum. "sizes.n" sets the key "n" of
// the map `sizes`, and a list there sets "n.0", "n.1" and so on.
using Settings = std::vector<std::pair<std::string, Cell>>;

// `examples` may be null. If the option `output` is set, it saves the report.
absl::StatusOr<Report> RunAnalysis(const ir::Program& program,
                                   const std::string& name,
                                   const Settings& settings = {},
                                   const Examples* examples = nullptr);

// Lists the analyses, with the names of their options.
std::string DescribeAnalyses();

template <typename Options, typename Run>
RegisteredAnalysis MakeAnalysisOf(std::string_view summary,
                                  RegisteredAnalysis::Inputs inputs, Run run) {
  using Any = RegisteredAnalysis::Options;
  return {std::string(summary), inputs,
          []() -> const Any& { return Options::default_instance(); },
          [run](const ir::Program& program, const Any& options,
                const Examples* examples) {
            return run(program, static_cast<const Options&>(options), examples);
          }};
}

template <typename Options>
RegisteredAnalysis MakeAnalysis(
    std::string_view summary,
    absl::StatusOr<Report> (*run)(const ir::Program&, const Options&)) {
  return MakeAnalysisOf<Options>(
      summary, RegisteredAnalysis::Inputs::kUnused,
      [run](const ir::Program& program, const Options& options,
            const Examples*) { return run(program, options); });
}

template <typename Options>
RegisteredAnalysis MakeAnalysis(
    std::string_view summary,
    absl::StatusOr<Report> (*run)(const ir::Program&, const Options&,
                                  const Examples*)) {
  return MakeAnalysisOf<Options>(summary, RegisteredAnalysis::Inputs::kOptional,
                                 run);
}

template <typename Options>
RegisteredAnalysis MakeAnalysis(
    std::string_view summary,
    absl::StatusOr<Report> (*run)(const ir::Program&, const Options&,
                                  const Examples&)) {
  return MakeAnalysisOf<Options>(
      summary, RegisteredAnalysis::Inputs::kRequired,
      [run](const ir::Program& program, const Options& options,
            const Examples* examples) {
        return run(program, options, *examples);
      });
}

}  // namespace wick::analysis

// `function` takes a program and its options, and then a pointer to Examples if
// it can use them, or a reference if it needs them. Its library needs
// `alwayslink`.
#define WICK_REGISTER_ANALYSIS(name, function, summary)            \
  [[maybe_unused]] static const bool WICK_CONCAT(wick_registered_, \
                                                 __COUNTER__) =    \
      ::wick::analysis::RegisterAnalysis(                          \
          name, ::wick::analysis::MakeAnalysis(summary, function))

#endif  // WICK_PASSES_ANALYSIS_REGISTRY_H_
