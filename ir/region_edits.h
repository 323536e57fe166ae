#ifndef WICK_IR_REGION_EDITS_H_
#define WICK_IR_REGION_EDITS_H_

#include <vector>

#include "ir/program.h"

namespace wick::ir {

// Whether `operand` may stand where `type` is declared.
bool CanStandFor(const Operand& operand, const Type& type);

// Whether the program would still verify with `replacement` in all the places
// of `value`. It may not where the replacement's sizes are better known, since
// a side that never runs can declare others.
bool CanReplace(const Program& program, Value& value,
                const Operand& replacement);

// Whether `value` is defined in one of the regions of `node`, at any depth.
bool IsDefinedInside(const Value& value, const Node& node);

// Makes an `if` or a `loop` with empty regions before `place`, with its origin
// and metadata.
Node& InsertLike(Node& place, NodeKind kind, std::vector<Operand> operands);

// Moves all the nodes of `region` but its yield.
void MoveNodesBefore(Region& region, Node& place);

// Erases the nodes after a `raise`, and leaves its region's yield empty. After
// one in a loop's head, the body is emptied too.
void EraseAfter(Node& raise);

// Replaces an `if` or a `loop` with one that has only the results, and carried
// values, that `keep` marks. Only yields may use the others.
void KeepResults(Node& node, const std::vector<bool>& keep);

}  // namespace wick::ir

#endif  // WICK_IR_REGION_EDITS_H_
