#ifndef WICK_FRONTEND_FX_CLOSURES_H_
#define WICK_FRONTEND_FX_CLOSURES_H_

#include <vector>

#include "ir/graph.h"

// What regions take from around them.
namespace wick::fx {

// The values that the regions of `node` use and do not define, by first use.
std::vector<ir::Value*> CapturedBy(const ir::Node& node);

// The nodes of all its regions, at any depth.
std::vector<ir::Node*> NodesInside(const ir::Node& node);

// The users of `value` in `region`, at any depth.
std::vector<ir::Node*> UsersIn(const ir::Region& region,
                               const ir::Value& value);

void ReplaceIn(const std::vector<ir::Node*>& users, const ir::Value* value,
               const ir::Operand& replacement);
void ReplaceInside(const ir::Node& node, const ir::Value* value,
                   const ir::Operand& replacement);

void AddOperand(ir::Node& node, ir::Operand operand);

}  // namespace wick::fx

#endif  // WICK_FRONTEND_FX_CLOSURES_H_
