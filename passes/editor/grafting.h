#ifndef WICK_PASSES_EDITOR_GRAFTING_H_
#define WICK_PASSES_EDITOR_GRAFTING_H_

#include <set>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "ir/program.h"

// Moves modules and their weights from a captured piece into a program.
namespace wick::editing {

// The path, in a piece, of the module that it brings along.
inline constexpr std::string_view kPieceModule = "inner";

// Null for an unknown path.
const ir::ModuleInfo* FindModule(const ir::Program& program,
                                 std::string_view path);
// What a path or a name in a piece becomes when its module is put at `path`.
std::string Regrown(std::string_view name, std::string_view path);

// Adds the piece's weight, unless the program has it. Returns its name there.
std::string TakeWeight(ir::Program& program, const ir::Program& piece,
                       const std::string& name, std::string_view path);

// Makes the piece's module a new child of `parent`. Returns its path.
std::string GraftChild(ir::Program& program, const ir::Program& piece,
                       const std::string& parent);

// Puts the piece's module in the place of the one at `path`. Returns the
// weights that are left without a key.
std::set<std::string> GraftOver(ir::Program& program, const ir::Program& piece,
                                const std::string& path);
// Fails if a node still uses one of them.
absl::Status DropWeights(ir::Program& program,
                         const std::set<std::string>& names,
                         std::string_view path);

}  // namespace wick::editing

#endif  // WICK_PASSES_EDITOR_GRAFTING_H_
