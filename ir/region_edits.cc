#include "ir/region_edits.h"

#include <algorithm>
#include <utility>

namespace wick::ir {
namespace {

// The type that the verifier wants of an operand; null if its own will do.
const Type* DeclaredTypeOf(const Program& program, const Node& user,
                           size_t index) {
  const Node* owner = user.parent().owner();
  switch (user.kind()) {
    case NodeKind::kLoop:
      return &user.region(0).arguments()[index]->type();
    case NodeKind::kYield:
      if (owner == nullptr) {
        return &user.parent().function().result_types[index];
      }
      if (owner->kind() == NodeKind::kIf) return &owner->result(index)->type();
      if (&user.parent() == &owner->region(0)) return nullptr;
      return DeclaredTypeOf(program, *owner, index);
    case NodeKind::kWriteState:
      return &program.states.at(user.name()).type;
    case NodeKind::kCall:
      return &program.FindFunction(user.name())
                  ->body()
                  .arguments()[index]
                  ->type();
    default:
      break;
  }
  if (user.primitive() == Primitive::kConcat ||
      (user.primitive() == Primitive::kSlice && index == 0)) {
    return &user.result()->type();
  }
  if (user.primitive() == Primitive::kTuple) {
    return &user.result()->type().elements()[index];
  }
  if (user.primitive() == Primitive::kList) {
    return user.result()->type().elements().data();
  }
  return nullptr;
}

std::vector<Operand> Kept(const std::vector<Operand>& operands,
                          const std::vector<bool>& keep) {
  std::vector<Operand> kept;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (keep[i]) kept.push_back(operands[i]);
  }
  return kept;
}

void HandOn(Value& from, Value& to) {
  to.set_name(from.name());
  from.ReplaceAllUsesWith(&to);
}

// Erases the nodes between `last_kept`, which may be null, and the yield.
void EraseTail(Region& region, const Node* last_kept) {
  region.yield().set_operands({});
  while (region.nodes().size() > 1) {
    Node* node = *std::next(region.nodes().rbegin());
    if (node == last_kept) return;
    node->Erase();
  }
}

}  // namespace

bool CanStandFor(const Operand& operand, const Type& type) {
  const auto* items = operand.As<Operand::List>();
  if (items == nullptr) {
    const std::optional<Type> own = TypeOf(operand);
    return own && type.Accepts(*own);
  }
  if (type.kind() == Type::Kind::kOptional) {
    return CanStandFor(operand, type.elements()[0]);
  }
  return type.kind() == Type::Kind::kList &&
         std::ranges::all_of(*items, [&](const Operand& item) {
           return CanStandFor(item, type.elements()[0]);
         });
}

bool CanReplace(const Program& program, Value& value,
                const Operand& replacement) {
  for (const Node* user : value.users()) {
    for (size_t i = 0; i < user->operands().size(); ++i) {
      const Type* declared = DeclaredTypeOf(program, *user, i);
      if (declared == nullptr) continue;
      const Operand after = user->operand(i).MapValues([&](Value* used) {
        return used == &value ? replacement : Operand(used);
      });
      if (!CanStandFor(after, *declared)) return false;
    }
  }
  return true;
}

bool IsDefinedInside(const Value& value, const Node& node) {
  const Node* owner = value.region().owner();
  while (owner != nullptr && owner != &node) owner = owner->parent().owner();
  return owner != nullptr;
}

Node& InsertLike(Node& place, NodeKind kind, std::vector<Operand> operands) {
  Node& node = *place.InsertBefore(kind, "", std::move(operands));
  node.origin = place.origin;
  node.metadata = place.metadata;
  return node;
}

void MoveNodesBefore(Region& region, Node& place) {
  while (region.nodes().size() > 1) region.nodes().front()->MoveBefore(place);
}

void EraseAfter(Node& raise) {
  Region& region = raise.parent();
  const Node* owner = region.owner();
  if (owner != nullptr && owner->kind() == NodeKind::kLoop &&
      &region == &owner->region(0)) {
    EraseTail(owner->region(1), nullptr);
    owner->region(1).yield().set_operands(
        {region.arguments().begin(), region.arguments().end()});
  }
  EraseTail(region, &raise);
}

void KeepResults(Node& node, const std::vector<bool>& keep) {
  const bool is_loop = node.kind() == NodeKind::kLoop;
  Node& slim =
      InsertLike(node, node.kind(),
                 is_loop ? Kept(node.operands(), keep) : node.operands());
  slim.mode = node.mode;
  for (size_t r = 0; r < node.regions().size(); ++r) {
    Node &from = node.region(r).yield(), &to = slim.region(r).yield();
    MoveNodesBefore(node.region(r), to);
    to.origin = from.origin;
    to.set_operands(is_loop && r == 0 ? from.operands()
                                      : Kept(from.operands(), keep));
    from.set_operands({});
  }
  for (size_t i = 0; i < keep.size(); ++i) {
    if (!keep[i]) continue;
    HandOn(*node.result(i), *slim.AddResult(node.result(i)->type()));
    if (!is_loop) continue;
    Value& carried = *node.region(0).arguments()[i];
    HandOn(carried, *slim.region(0).AddArgument(carried.type()));
  }
  node.Erase();
}

}  // namespace wick::ir
