#ifndef WICK_TOOLS_COMMAND_CALL_INPUTS_H_
#define WICK_TOOLS_COMMAND_CALL_INPUTS_H_

#include <string>
#include <utility>
#include <vector>

#include "runtime/module.h"
#include "tools/command/commands.h"

namespace wick::command {

// A method's inputs, from files, flags and defaults, on the device where it
// runs.
absl::StatusOr<std::vector<c10::IValue>> GatherInputs(
    const ir::Program& program, const ir::Method& method,
    const CallFlags& flags);

// Loads the flags' libraries and a program, and binds it to their weights.
absl::StatusOr<ir::Program> LoadWithWeights(const std::string& path,
                                            const CallFlags& flags);

ModuleOptions ModuleOptionsOf(const CallFlags& flags);

// The index of the port `name`. `role` is "input" or "output".
absl::StatusOr<size_t> FindPort(const std::vector<Port>& ports,
                                const std::string& name, std::string_view role);

// Splits NAME=FILE. The name is empty for a bare file, even one with '=' in its
// path.
std::pair<std::string, std::string> SplitNamedFile(const std::string& flag);

}  // namespace wick::command

#endif  // WICK_TOOLS_COMMAND_CALL_INPUTS_H_
