#ifndef WICK_PASSES_PARTITION_STATE_WRITES_H_
#define WICK_PASSES_PARTITION_STATE_WRITES_H_

#include "ir/program.h"
#include "passes/partition/assignment.h"

namespace wick::partitioning {

// Whether the node, or anything that it calls, could reach one of the states.
bool MayTouchState(const ir::Program& program, const ir::Node& node);

// Gives each write of a state to the earliest piece that can make it. Capture
// writes state last, which would tie the last piece to the one that reads it.
void HoistStateWrites(const ir::Program& program, const ir::Function& function,
                      Assignment& assignment);

}  // namespace wick::partitioning

#endif  // WICK_PASSES_PARTITION_STATE_WRITES_H_
