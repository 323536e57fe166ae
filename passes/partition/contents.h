#ifndef WICK_PASSES_PARTITION_CONTENTS_H_
#define WICK_PASSES_PARTITION_CONTENTS_H_

#include "ir/program.h"
#include "passes/partition/partition.h"

namespace wick::partitioning {

// Fills in the submodules, weights and states of a piece, from its method.
void ListContents(const ir::Program& program, Piece& piece);

}  // namespace wick::partitioning

#endif  // WICK_PASSES_PARTITION_CONTENTS_H_
