#ifndef WICK_IR_WHOLE_VALUES_H_
#define WICK_IR_WHOLE_VALUES_H_

#include <string_view>

#include "ir/tree.h"

namespace wick::ir {

// The class of a parameter's leaf that takes a value of any type as it comes:
// also None, a list or a tuple.
inline constexpr std::string_view kWholeValue = "wick:value";

inline Tree WholeValue() {
  Tree tree;
  tree.class_name = kWholeValue;
  return tree;
}

}  // namespace wick::ir

#endif  // WICK_IR_WHOLE_VALUES_H_
