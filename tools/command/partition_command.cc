#include "tools/command/partition_command.h"

#include <filesystem>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "ir/file.h"
#include "ir/support/status_macros.h"
#include "passes/partition/partition.h"
#include "tools/command/json_output.h"

namespace wick::command {
namespace {

void PrintPieces(const std::vector<Piece>& pieces) {
  std::cout << pieces.size() << " pieces\n";
  for (const Piece& piece : pieces) {
    std::cout << piece.method << "(" << absl::StrJoin(piece.input_names, ", ")
              << ") -> " << absl::StrJoin(piece.output_names, ", ") << "\n";
    if (!piece.targets.empty())
      std::cout << "  runs " << absl::StrJoin(piece.targets, ", ") << "\n";
  }
}

Json ToJson(const std::vector<Piece>& pieces) {
  Json list = Json::array();
  for (const Piece& piece : pieces) {
    list.push_back({{"name", piece.method},
                    {"inputs", piece.input_names},
                    {"outputs", piece.output_names},
                    {"targets", piece.targets}});
  }
  return {{"pieces", list}};
}

}  // namespace

absl::Status ListPieces(const PartitionFlags& flags) {
  WICK_ASSIGN_OR_RETURN(const ir::Program program,
                        Load(flags.program, flags.load));
  WICK_ASSIGN_OR_RETURN(
      const Partition partition,
      PartitionProgram(program,
                       {flags.targets, flags.targets_per_piece, flags.method}));
  std::error_code reported_by_the_write;
  std::filesystem::create_directories(flags.output, reported_by_the_write);
  for (size_t i = 0; !flags.output.empty() && i < partition.pieces.size();
       ++i) {
    const Piece& piece = partition.pieces[i];
    WICK_ASSIGN_OR_RETURN(const ir::Program alone, partition.Extract(i, i + 1));
    WICK_RETURN_IF_ERROR(ir::Save(
        alone, absl::StrCat(flags.output, "/", piece.method, ".wick")));
  }
  if (flags.json) {
    PrintJson(ToJson(partition.pieces));
  } else {
    PrintPieces(partition.pieces);
  }
  return absl::OkStatus();
}

}  // namespace wick::command
