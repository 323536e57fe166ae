#ifndef WICK_PASSES_PARTITION_PIECE_METHODS_H_
#define WICK_PASSES_PARTITION_PIECE_METHODS_H_

#include <vector>

#include "ir/program.h"
#include "passes/partition/assignment.h"
#include "passes/partition/partition.h"

namespace wick::partitioning {

// Replaces the program's only method, in which no node spans pieces, with one
// for each piece. Leaves the rest to ListContents.
std::vector<Piece> MakePieceMethods(ir::Program& program,
                                    const Assignment& assignment,
                                    bool returns_output);

}  // namespace wick::partitioning

#endif  // WICK_PASSES_PARTITION_PIECE_METHODS_H_
