#ifndef WICK_FRONTEND_PT2_SCOPE_H_
#define WICK_FRONTEND_PT2_SCOPE_H_

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "frontend/pt2/builder.h"
#include "frontend/pt2/schema.h"
#include "frontend/pt2/sizes.h"
#include "frontend/pt2/stack_trace.h"
#include "ir/program.h"

namespace wick::pt2 {

// What a name in a graph stands for. A weight gets a `param` node at each use,
// so that the node lies in the module that reads it.
struct Binding {
  ir::Operand operand;
  std::optional<std::string> weight;
};

using Bindings = absl::flat_hash_map<std::string, Binding>;

// What the graphs of one exported program share while they are imported.
struct Context {
  const ir::Program& program;
  Builder builder;
  Sizes sizes;
  int subgraph_count = 0;
  int vmap_depth = 0;
  // The names in the graphs that only set a mode, which signatures refer to.
  Bindings inlined_names;
  // By stack trace and module stack.
  absl::flat_hash_map<std::pair<std::string_view, std::string_view>, Provenance>
      provenances;
};

// The names of one graph, as it is imported once.
class Scope {
 public:
  // For `suffix`, see Sizes::Convert.
  Scope(Context& context, const Graph& graph, std::string suffix)
      : context_(context), graph_(graph), suffix_(std::move(suffix)) {}

  Context& context() const { return context_; }
  Builder& builder() const { return context_.builder; }
  const Graph& graph() const { return graph_; }
  const std::string& suffix() const { return suffix_; }
  const Bindings& names() const { return names_; }

  absl::StatusOr<Binding> Find(const Argument& argument);
  absl::StatusOr<std::vector<Binding>> FindAll(
      std::span<const Argument> arguments);
  ir::Operand Use(const Binding& binding);
  // Find, and then Use.
  absl::StatusOr<ir::Operand> Resolve(const Argument& argument);
  absl::StatusOr<std::vector<ir::Operand>> ResolveAll(
      std::span<const Argument> arguments);

  // What the file declares for an output.
  absl::StatusOr<ir::Type> TypeOf(const Argument& output) const;
  // Does nothing for an output that has no name.
  void Bind(const Argument& output, Binding binding);
  absl::Status BindAll(std::span<const Argument> outputs,
                       std::span<const Binding> bindings);

 private:
  Context& context_;
  const Graph& graph_;
  std::string suffix_;
  Bindings names_;
};

}  // namespace wick::pt2

#endif  // WICK_FRONTEND_PT2_SCOPE_H_
