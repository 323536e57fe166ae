#ifndef WICK_PASSES_MANAGER_REGISTRY_H_
#define WICK_PASSES_MANAGER_REGISTRY_H_

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <variant>

#include "absl/status/statusor.h"
#include "ir/program.h"
#include "ir/support/status_macros.h"

namespace google::protobuf {
class Message;
}

namespace wick {

namespace syntax {
struct Tree;
}

// A graph pass or a source pass.
struct RegisteredPass {
  using Options = google::protobuf::Message;
  // Returns whether it changed its subject.
  template <typename Subject>
  using Function =
      std::function<absl::StatusOr<bool>(Subject&, const Options*)>;

  std::string summary;
  // Null if the pass has no options. `run` takes options of the same type.
  const Options& (*default_options)() = nullptr;
  std::variant<Function<ir::Program>, Function<syntax::Tree>> run;
  // It only regroups nodes, and assumes nothing of what a module takes or
  // gives.
  bool respects_modules = false;

  template <typename Subject>
  bool WorksOn() const {
    return std::holds_alternative<Function<Subject>>(run);
  }
};

// The passes, and the texts of the pipelines, that are linked in.
const std::map<std::string, RegisteredPass>& RegisteredPasses();
const std::map<std::string, std::string>& RegisteredPipelines();

// These are for static initializers. A name can be taken once.
bool RegisterPipeline(std::string_view name, std::string_view text);
bool RegisterPass(std::string_view name, RegisteredPass pass);

template <typename Subject>
RegisteredPass MakePass(std::string_view summary,
                        absl::StatusOr<bool> (*run)(Subject&)) {
  return {std::string(summary), nullptr,
          RegisteredPass::Function<Subject>(
              [run](Subject& subject, const RegisteredPass::Options*) {
                return run(subject);
              })};
}

template <typename Subject, typename Options>
RegisteredPass MakePass(std::string_view summary,
                        absl::StatusOr<bool> (*run)(Subject&, const Options&)) {
  return {std::string(summary),
          []() -> const RegisteredPass::Options& {
            return Options::default_instance();
          },
          RegisteredPass::Function<Subject>(
              [run](Subject& subject, const RegisteredPass::Options* options) {
                return run(subject, *static_cast<const Options*>(options));
              })};
}

inline RegisteredPass RespectingModules(RegisteredPass pass) {
  pass.respects_modules = true;
  return pass;
}

}  // namespace wick

#define WICK_REGISTER_PASS_ON(Subject, name, function, summary)    \
  [[maybe_unused]] static const bool WICK_CONCAT(wick_registered_, \
                                                 __COUNTER__) =    \
      ::wick::RegisterPass(name, ::wick::MakePass<Subject>(summary, function))

// These let pipelines name `function`, which takes a program or a syntax tree,
// and perhaps its options. Its library needs `alwayslink`.
#define WICK_REGISTER_GRAPH_PASS(name, function, summary) \
  WICK_REGISTER_PASS_ON(::wick::ir::Program, name, function, summary)
#define WICK_REGISTER_REGROUPING_PASS(name, function, summary)     \
  [[maybe_unused]] static const bool WICK_CONCAT(wick_registered_, \
                                                 __COUNTER__) =    \
      ::wick::RegisterPass(                                        \
          name, ::wick::RespectingModules(                         \
                    ::wick::MakePass<::wick::ir::Program>(summary, function)))
#define WICK_REGISTER_SOURCE_PASS(name, function, summary) \
  WICK_REGISTER_PASS_ON(::wick::syntax::Tree, name, function, summary)

#endif  // WICK_PASSES_MANAGER_REGISTRY_H_
