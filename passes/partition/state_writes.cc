#include "passes/partition/state_writes.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>

#include "ir/effects.h"

namespace wick::partitioning {
namespace {

using ir::Node;
using ir::NodeKind;

struct Reach {
  // Leaves out the node's own regions.
  void Add(const ir::Program& program, const Node& node) {
    if (node.kind() == NodeKind::kReadState ||
        node.kind() == NodeKind::kWriteState) {
      states.insert(node.name());
    } else if (node.kind() == NodeKind::kOperator) {
      const ir::Effects effects = ir::EffectsOf(node);
      writes_in_place |= effects.is_opaque || !effects.written.empty();
    } else if (node.kind() == NodeKind::kCall &&
               functions.insert(node.name()).second) {
      Add(program, program.FindFunction(node.name())->body());
    }
  }

  void Add(const ir::Program& program, const ir::Region& region) {
    for (const Node* node : ir::CollectPreOrder(region)) Add(program, *node);
  }

  std::set<std::string> functions, states;
  bool writes_in_place = false;
};

// The first piece that has all that the write needs, and knows that it happens.
int EarliestPieceFor(const Node& write, const Assignment& assignment) {
  int piece = 0;
  for (const Node* node = &write; node; node = node->parent().owner()) {
    if (node->kind() == NodeKind::kLoop || !assignment.pieces.contains(node))
      return assignment.PieceOf(&write);
    node->ForEachInput([&](const ir::Value* input) {
      const Node* maker = input->node();
      if (maker != nullptr && maker->kind() != NodeKind::kParam)
        piece = std::max(piece, assignment.PieceOf(maker));
    });
  }
  return piece;
}

}  // namespace

bool MayTouchState(const ir::Program& program, const Node& node) {
  if (program.states.empty()) return false;
  Reach reach;
  reach.Add(program, node);
  for (const auto& region : node.regions()) reach.Add(program, *region);
  return reach.writes_in_place || !reach.states.empty();
}

void HoistStateWrites(const ir::Program& program, const ir::Function& function,
                      Assignment& assignment) {
  if (program.states.empty()) return;
  std::map<std::string, int> last_access;
  for (const Node* node : ir::CollectPreOrder(function.body())) {
    if (node->kind() == NodeKind::kWriteState &&
        assignment.pieces.contains(node)) {
      const int earliest = std::max(last_access[node->name()],
                                    EarliestPieceFor(*node, assignment));
      assignment.pieces[node] = std::min(assignment.pieces[node], earliest);
    }
    Reach reach;
    reach.Add(program, *node);
    for (const std::string& name : reach.states)
      last_access[name] = std::max(last_access[name], assignment.PieceOf(node));
  }
}

}  // namespace wick::partitioning
