#ifndef WICK_IR_DIAGNOSTIC_H_
#define WICK_IR_DIAGNOSTIC_H_

#include <string>
#include <string_view>

#include "ir/graph.h"

namespace wick::ir {

// A module's path as its owner would write it: "self.layers.0".
std::string SelfPath(std::string_view path);

// Says what happened, where in the user's source, why, and what to do. Empty
// parts are left out.
std::string Diagnostic(std::string_view what, const Origin& where,
                       std::string_view why, std::string_view fix);

// How a number was computed, roughly as Python: "x.size(1) % 4 == 0".
std::string Describe(const Operand& operand);

}  // namespace wick::ir

#endif  // WICK_IR_DIAGNOSTIC_H_
