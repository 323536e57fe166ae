#ifndef WICK_PASSES_MANAGER_REGISTRY_H_
#define WICK_PASSES_MANAGER_REGISTRY_H_

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "ir/program.h"
#include "ir/support/status_macros.h"

namespace google::protobuf {
class Message;
}

namespace wick {

struct GraphPass {
  using Options = google::protobuf::Message;

  std::string summary;
  // Null if the pass has no options.
  const Options& (*default_options)() = nullptr;
  // Returns whether it changed the program. The options are of the type above.
  std::function<absl::StatusOr<bool>(ir::Program&, const Options*)> run;
};

// The passes, and the texts of the pipelines, that are linked in.
const std::map<std::string, GraphPass>& RegisteredPasses();
const std::map<std::string, std::string>& RegisteredPipelines();

// These are for static initializers. A name can be taken once.
bool RegisterPipeline(std::string_view name, std::string_view text);
bool RegisterGraphPass(std::string_view name, GraphPass pass);

inline GraphPass MakeGraphPass(std::string_view summary,
                               absl::StatusOr<bool> (*run)(ir::Program&)) {
  return {std::string(summary), nullptr,
          [run](ir::Program& program, const GraphPass::Options*) {
            return run(program);
          }};
}

template <typename Options>
GraphPass MakeGraphPass(std::string_view summary,
                        absl::StatusOr<bool> (*run)(ir::Program&,
                                                    const Options&)) {
  return {
      std::string(summary),
      []() -> const GraphPass::Options& { return Options::default_instance(); },
      [run](ir::Program& program, const GraphPass::Options* options) {
        return run(program, *static_cast<const Options*>(options));
      }};
}

}  // namespace wick

// Lets pipelines name `function`, which takes a program and perhaps its
// options. Its library needs `alwayslink`.
#define WICK_REGISTER_GRAPH_PASS(name, function, summary)          \
  [[maybe_unused]] static const bool WICK_CONCAT(wick_registered_, \
                                                 __COUNTER__) =    \
      ::wick::RegisterGraphPass(name,                              \
                                ::wick::MakeGraphPass(summary, function))

#endif  // WICK_PASSES_MANAGER_REGISTRY_H_
