#ifndef WICK_PASSES_PICTURES_ARROWS_H_
#define WICK_PASSES_PICTURES_ARROWS_H_

#include <string>
#include <vector>

#include "passes/pictures/diagram.h"

namespace wick::pictures {

// Stands for all edges between two boxes that are shown.
struct Arrow {
  Edge::Kind kind;
  Box* from;
  Box* to;
  std::vector<std::string> shapes;
};

// The arrows of a picture that cannot be unfolded. A shape is given where it is
// new. A value with several users in an open box enters it once, and parts at a
// kFork that is added there.
std::vector<Arrow> MakeArrows(Diagram& diagram);

// What is shown of `box`, and is no cluster.
std::vector<const Box*> NodesIn(const Box& box);

}  // namespace wick::pictures

#endif  // WICK_PASSES_PICTURES_ARROWS_H_
