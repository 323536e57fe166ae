#ifndef WICK_IR_NEAREST_FIRST_H_
#define WICK_IR_NEAREST_FIRST_H_

#include <cstddef>

namespace wick::ir {

// The `turn`th of all positions below `size`, going outwards from `start`.
// Passes look things up in about their order, so a search that starts at the
// latest find takes constant time, and needs no index to be kept in step.
inline size_t NearestFirst(size_t start, size_t turn, size_t size) {
  return (turn % 2 == 0 ? start + turn / 2 : start + size - 1 - turn / 2) %
         size;
}

}  // namespace wick::ir

#endif  // WICK_IR_NEAREST_FIRST_H_
