#ifndef WICK_IR_WEIGHT_COMPARISON_H_
#define WICK_IR_WEIGHT_COMPARISON_H_

#include "ir/weight.h"

namespace wick::ir {

// Whether both are bound, and laid out alike with the same bytes.
bool HaveSameNumbers(const Weight& a, const Weight& b);

}  // namespace wick::ir

#endif  // WICK_IR_WEIGHT_COMPARISON_H_
