#include "passes/partition/branch_cutting.h"

#include <algorithm>
#include <array>
#include <map>
#include <vector>

#include "ir/region_edits.h"
#include "ir/size_symbols.h"

namespace wick::partitioning {
namespace {

using ir::Node;
using ir::NodeKind;
using ir::Operand;
using ir::SizeExpr;
using ir::Type;
using ir::Value;

// What still holds when a placeholder may stand for the value.
Type WithoutSymbols(const Type& type) {
  return ir::MapSizes(type, [](const SizeExpr& size) {
    return size.constant() ? size : SizeExpr::Unknown();
  });
}

bool AreAlike(const Type& a, const Type& b) {
  if (!a.is_tensor()) return a.ToString() == b.ToString();
  return b.is_tensor() && a.Accepts(b) && b.Accepts(a);
}

Type CommonType(const Type& a, const Type& b) {
  if (!a.is_tensor()) return a;
  std::vector<SizeExpr> sizes = a.sizes();
  for (size_t d = 0; d < sizes.size(); ++d) {
    if (!sizes[d].SameAs(b.sizes()[d])) sizes[d] = SizeExpr::Unknown();
  }
  return a.WithSizes(std::move(sizes));
}

Value* AddPlaceholder(ir::Region& region, const Type& type) {
  Node& node = *region.Append(NodeKind::kPrimitive, "placeholder", {});
  node.origin = region.owner()->origin;
  return node.AddResult(type);
}

class Cutter {
 public:
  Cutter(Node& branch, Assignment& assignment)
      : branch_(branch), assignment_(assignment) {}

  void Run() {
    const int last = assignment_.PieceOf(&branch_);
    std::map<int, std::array<std::vector<Node*>, 2>> early;
    for (const int side : {0, 1}) {
      for (Node* node : branch_.region(side).nodes()) {
        const int piece = assignment_.PieceOf(node);
        if (piece < last) early[piece][side].push_back(node);
      }
    }
    for (const auto& [piece, sides] : early) AddPart(piece, sides);
    // A side whose `raise` has gone to an earlier part is never reached.
    for (const auto& side : branch_.regions()) {
      if (side->always_raises() || !side->yield().operands().empty()) continue;
      std::vector<Operand> unread;
      unread.reserve(branch_.results().size());
      for (const Value* result : branch_.results())
        unread.emplace_back(AddPlaceholder(*side, result->type()));
      side->yield().set_operands(std::move(unread));
    }
  }

 private:
  void AddPart(int piece, const std::array<std::vector<Node*>, 2>& sides) {
    Node& part = ir::InsertLike(branch_, NodeKind::kIf, branch_.operands());
    part.mode = branch_.mode;
    assignment_.pieces[&part] = piece;
    std::array<std::vector<Value*>, 2> leaving;
    for (const int side : {0, 1}) {
      part.region(side).yield().origin = branch_.origin;
      for (Node* node : sides[side]) {
        node->MoveBefore(part.region(side).yield());
        for (Value* result : node->results()) {
          if (assignment_.LastPieceUsing(*result) > piece)
            leaving[side].push_back(result);
        }
      }
    }
    for (Value* value : leaving[0])
      HandOn(part, {value, TakeTwin(*value, leaving[1])});
    for (Value* value : leaving[1]) HandOn(part, {nullptr, value});
  }

  // The choice changes only how many values the pieces hand on.
  Value* TakeTwin(const Value& value, std::vector<Value*>& others) const {
    const int last_use = assignment_.LastPieceUsing(value);
    const auto twin = std::ranges::find_if(others, [&](const Value* other) {
      return AreAlike(value.type(), other->type()) &&
             assignment_.LastPieceUsing(*other) == last_use;
    });
    if (twin == others.end()) return nullptr;
    Value* found = *twin;
    others.erase(twin);
    return found;
  }

  // Either value may be null.
  void HandOn(Node& part, const std::array<Value*, 2>& values) const {
    const Value& any = *(values[0] != nullptr ? values[0] : values[1]);
    const Type type = values[0] != nullptr && values[1] != nullptr
                          ? CommonType(values[0]->type(), values[1]->type())
                          : WithoutSymbols(any.type());
    Value* result = part.AddResult(type);
    result->set_name(any.name());
    for (const int side : {0, 1}) {
      ir::Region& region = part.region(side);
      if (region.always_raises()) continue;
      Value* value = values[side];
      std::vector<Operand> yielded = region.yield().operands();
      yielded.emplace_back(value ? value : AddPlaceholder(region, type));
      region.yield().set_operands(std::move(yielded));
      if (value != nullptr) RedirectLaterUses(*value, *result);
    }
  }

  void RedirectLaterUses(Value& value, Value& heir) const {
    for (Node* user : value.users()) {
      if (assignment_.PieceOf(user) == assignment_.PieceOf(heir.node()))
        continue;
      std::vector<Operand> operands = user->operands();
      for (Operand& operand : operands) {
        operand = operand.MapValues(
            [&](Value* each) { return each == &value ? &heir : each; });
      }
      user->set_operands(std::move(operands));
    }
  }

  Node& branch_;
  Assignment& assignment_;
};

}  // namespace

void CutBranches(ir::Function& function, Assignment& assignment) {
  for (Node* node : ir::CollectPostOrder(function.body())) {
    Node& front = *function.body().nodes().front();
    if (node->kind() == NodeKind::kParam && node != &front) {
      node->MoveBefore(front);
      assignment.pieces[node] = 0;
    } else if (node->kind() == NodeKind::kIf) {
      Cutter(*node, assignment).Run();
    }
  }
}

}  // namespace wick::partitioning
