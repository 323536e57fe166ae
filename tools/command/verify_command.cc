#include <iostream>
#include <set>

#include "absl/strings/str_join.h"
#include "ir/operators.h"
#include "ir/support/status_macros.h"
#include "tools/command/commands.h"
#include "tools/command/json_output.h"

namespace wick::command {

absl::Status Verify(const CheckFlags& flags) {
  // Loading compares every checksum, and verifies the graph.
  WICK_ASSIGN_OR_RETURN(const ir::Program program,
                        Load(flags.program, flags.load));
  size_t nodes = 0, unbound = 0;
  std::set<std::string> missing;
  for (const auto& function : program.functions) {
    for (const ir::Node* node : ir::CollectPreOrder(function->body())) {
      nodes += node->kind() != ir::NodeKind::kYield;
      if (node->kind() == ir::NodeKind::kOperator &&
          ir::FindOperator(node->name()) == nullptr) {
        missing.insert(node->name());
      }
    }
  }
  for (const auto& [name, weight] : program.weights)
    unbound += weight.data == nullptr;
  if (flags.json) {
    PrintJson({{"nodes", nodes},
               {"weights", program.weights.size()},
               {"unbound_weights", unbound},
               {"missing_operators", missing}});
    return absl::OkStatus();
  }
  std::cout << "'" << flags.program << "' is sound: " << nodes << " nodes, "
            << program.weights.size() << " weights\n";
  if (unbound > 0)
    std::cout << "To run, it needs --weights for " << unbound << " of them.\n";
  if (!missing.empty())
    std::cout << "To run, it needs the operators "
              << absl::StrJoin(missing, ", ") << ".\n";
  return absl::OkStatus();
}

}  // namespace wick::command
