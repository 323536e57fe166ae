#include "tools/command/partition_command.h"

#include <filesystem>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "frontend/pt2/load.h"
#include "ir/file.h"
#include "ir/support/status_macros.h"
#include "passes/partition/partition.h"
#include "tools/command/libraries.h"

namespace wick::command {

absl::Status ListPieces(const PartitionFlags& flags) {
  WICK_RETURN_IF_ERROR(LoadLibraries(flags.libraries));
  WICK_ASSIGN_OR_RETURN(const ir::Program program, LoadProgram(flags.program));
  WICK_ASSIGN_OR_RETURN(
      const Partition partition,
      PartitionProgram(program,
                       {flags.targets, flags.targets_per_piece, flags.method}));
  std::error_code reported_by_the_write;
  std::filesystem::create_directories(flags.output, reported_by_the_write);
  std::cout << partition.pieces.size() << " pieces\n";
  for (size_t i = 0; i < partition.pieces.size(); ++i) {
    const Piece& piece = partition.pieces[i];
    std::cout << piece.method << "(" << absl::StrJoin(piece.input_names, ", ")
              << ") -> " << absl::StrJoin(piece.output_names, ", ") << "\n";
    if (!piece.targets.empty())
      std::cout << "  runs " << absl::StrJoin(piece.targets, ", ") << "\n";
    if (flags.output.empty()) continue;
    WICK_ASSIGN_OR_RETURN(const ir::Program alone, partition.Extract(i, i + 1));
    WICK_RETURN_IF_ERROR(ir::Save(
        alone, absl::StrCat(flags.output, "/", piece.method, ".wick")));
  }
  return absl::OkStatus();
}

}  // namespace wick::command
