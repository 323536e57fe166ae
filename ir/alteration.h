#ifndef WICK_IR_ALTERATION_H_
#define WICK_IR_ALTERATION_H_

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "ir/module_calls.h"
#include "ir/program.h"

namespace wick::ir {

// A key of Program::metadata: the passes that have changed the results on
// purpose, so that the program no longer does what its model does.
inline constexpr const char* kAlteredBy = "wick.altered_by";

// A key of Node::metadata, for a mask or a quantizer whose result takes the
// place of a weight.
inline constexpr const char* kStandsForWeight = "wick.stands_for_weight";

inline void NoteAlteration(Program& program, std::string_view pass) {
  Operand::List passes = ListIn(program.metadata, kAlteredBy);
  Operand name = std::string(pass);
  if (std::ranges::count(passes, name) == 0) passes.push_back(std::move(name));
  program.metadata[kAlteredBy] = std::move(passes);
}

}  // namespace wick::ir

#endif  // WICK_IR_ALTERATION_H_
