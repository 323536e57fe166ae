#include <algorithm>
#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "frontend/fx/builder.h"
#include "frontend/fx/closures.h"
#include "frontend/fx/sharing.h"
#include "frontend/fx/stages.h"
#include "ir/operators.h"
#include "ir/region_edits.h"

namespace wick::fx {
namespace {

using ir::Node;
using ir::NodeKind;
using ir::Operand;
using ir::Region;
using ir::Type;
using ir::Value;

// Inner ones first.
std::vector<Node*> NodesWithRegions(const ir::Function& function) {
  std::vector<Node*> nodes = ir::CollectPostOrder(function.body());
  std::erase_if(nodes, [](Node* node) { return node->regions().empty(); });
  return nodes;
}

bool IsLoop(const Node& node) { return node.kind() == NodeKind::kLoop; }

// `while_loop` takes the head as a function of its own that may write nothing,
// and gives copies of its operands if no turn runs.
bool NeedsHeadInBody(const Node& loop, const Sharing& sharing) {
  for (size_t i = 0; i < loop.operands().size(); ++i) {
    if (!sharing.CanCopyOperand(loop, i)) return true;
  }
  return std::ranges::any_of(
      ir::CollectPreOrder(loop.region(0)), [&](const Node* node) {
        return !DeclaredEffectsOf(*node).written.empty() ||
               std::ranges::any_of(node->results(), [&](const Value* result) {
                 return !UsersIn(loop.region(1), *result).empty();
               });
      });
}

// The tensors from outside that `node` writes, and reaches in no other way.
std::vector<Value*> WrittenAlone(const Node& node, const Sharing& sharing) {
  const bool reshapes =
      std::ranges::any_of(NodesInside(node), [](const Node* inner) {
        const ir::OperatorSchema* schema = ir::FindOperator(inner->name());
        return schema != nullptr && schema->changes_shape_in_place &&
               !inner->IsOperator("aten.detach_.default");
      });
  if (reshapes) return {};
  std::vector<Value*> written = CapturedBy(node), reached = written;
  node.ForEachInput([&](Value* start) { reached.push_back(start); });
  reached.insert(reached.end(), node.results().begin(), node.results().end());
  std::erase_if(written, [&](const Value* value) {
    return !sharing.IsWrittenInside(value, node) ||
           std::ranges::count_if(reached, [&](const Value* other) {
             return sharing.MayShare(value, other);
           }) > 1;
  });
  return written;
}

// The regions work on a copy, which is written back afterwards.
void WriteBack(Node& node, Value* tensor) {
  const Builder builder(node);
  if (IsLoop(node)) {
    Value* carried = node.region(0).AddArgument(tensor->type());
    ReplaceInside(node, tensor, carried);
    AddOperand(node, builder.Copy(tensor));
    AddOperand(node.region(1).yield(), carried);
  } else {
    for (const auto& side : node.regions()) {
      const std::vector<Node*> users = UsersIn(*side, *tensor);
      Value* copy = builder.AtStartOf(*side).Copy(tensor);
      ReplaceIn(users, tensor, copy);
      AddOperand(side->yield(), copy);
    }
  }
  Builder::After(node).Same("copy_.default",
                            {tensor, node.AddResult(tensor->type())});
}

// PyTorch drops an operator whose results are unused, whatever its regions do.
void KeepAlive(Node& node) {
  const std::vector<Node*> inside = NodesInside(node);
  const bool has_effects = std::ranges::any_of(inside, [](const Node* inner) {
    if (inner->kind() != NodeKind::kOperator) return false;
    const ir::Effects effects = DeclaredEffectsOf(*inner);
    return effects.must_run || effects.draws_random;
  });
  if (!has_effects && node.HasUsedResults()) return;
  if (IsLoop(node)) {
    AddOperand(node, true);
    node.region(0).AddArgument(Type::Bool());
  } else {
    AddOperand(node.region(0).yield(), true);
  }
  AddOperand(node.region(1).yield(), true);
  Builder::After(node).Assert(node.AddResult(Type::Bool()),
                              "keeps the effects of the operator above");
}

void BoxOperands(Node& node, const ir::Origin& origin) {
  const Builder builder(node, origin);
  for (size_t i = 0; i < node.operands().size(); ++i)
    node.set_operand(i, builder.Box(node.operand(i)));
}

// Makes a tensor of a number that a region takes or gives.
void Unbox(Value* value, const Builder& builder) {
  if (!value->type().is_number()) return;
  const Type type = value->type();
  const std::vector<Node*> users = value->users();
  value->set_type(BoxedType(type));
  Value* number = builder.Item(value);
  number->set_type(type);
  ReplaceIn(users, value, number);
}

// Each region reads the number from `box` for itself.
void ReadInEachRegion(const Node& node, const Value* number, Value* box,
                      const Type& type) {
  for (const auto& region : node.regions()) {
    const std::vector<Node*> users = UsersIn(*region, *number);
    Value* item = Builder(*region->nodes().front(), node.origin).Item(box);
    item->set_type(type);
    ReplaceIn(users, number, item);
  }
}

bool IsInt(const Value* value) {
  return value->type().kind() == Type::Kind::kInt;
}

// PyTorch cannot lower an operator that is given one symbolic int twice. So the
// regions do their own arithmetic, and each size comes in an empty tensor.
void ComputeIntsInside(Node& node) {
  std::vector<Value*> pending = CapturedBy(node);
  std::erase_if(pending, std::not_fn(IsInt));
  if (pending.size() < 2) return;
  std::map<const Value*, Value*> carriers;
  while (!pending.empty()) {
    Value* number = pending.back();
    pending.pop_back();
    const Node* maker = number->node();
    if (maker == nullptr || !maker->primitive()) continue;
    const bool is_size = maker->primitive() == ir::Primitive::kSize;
    bool is_on_ints = ir::IsArithmetic(*maker->primitive());
    maker->ForEachInput([&](Value* input) { is_on_ints &= IsInt(input); });
    if (!is_size && !is_on_ints) continue;
    std::vector<Operand> operands = maker->operands();
    if (is_size) {
      Value*& carrier = carriers[number];
      if (carrier == nullptr) {
        carrier = Builder(node).Zeros({number, 0},
                                      Type::Tensor(ir::DType::kBool, {}));
      }
      operands = {carrier, 0};
    }
    bool is_used = false;
    for (const auto& region : node.regions()) {
      const std::vector<Node*> users = UsersIn(*region, *number);
      if (users.empty()) continue;
      is_used = true;
      ReplaceIn(users, number,
                Builder(*region->nodes().front(), maker->origin)
                    .Add(NodeKind::kPrimitive, maker->name(), operands)
                    .AddResult(number->type()));
    }
    if (is_used && !is_size)
      maker->ForEachInput([&](Value* input) { pending.push_back(input); });
  }
}

void BoxNumbers(Node& node) {
  for (const auto& region : node.regions())
    BoxOperands(region->yield(), node.origin);
  BoxOperands(node, node.origin);
  for (Value* carried : node.region(0).arguments()) {
    const Type type = carried->type();
    if (!type.is_number()) continue;
    carried->set_type(BoxedType(type));
    ReadInEachRegion(node, carried, carried, type);
  }
  for (Value* value : CapturedBy(node)) {
    if (value->type().is_number() && !IsInt(value))
      ReadInEachRegion(node, value, Builder(node).Box(value), value->type());
  }
  const Builder after = Builder::After(node);
  for (Value* result : node.results()) Unbox(result, after);
}

}  // namespace

void MoveHeadIntoBody(Node& loop) {
  Region &head = loop.region(0), &body = loop.region(1);
  Node& branch = Builder(loop).AtStartOf(body).Add(NodeKind::kIf, "", {false});
  ir::MoveNodesBefore(head, branch);
  branch.set_operands(head.yield().operands());
  while (*std::next(body.nodes().rbegin()) != &branch) {
    (*std::next(body.nodes().rbegin()))
        ->MoveBefore(*branch.region(0).nodes().front());
  }
  branch.region(0).yield().set_operands(body.yield().operands());
  branch.region(1).yield().set_operands(
      {head.arguments().begin(), head.arguments().end()});
  AddOperand(branch.region(0).yield(), true);
  AddOperand(branch.region(1).yield(), false);
  AddOperand(loop, true);
  head.yield().set_operands({head.AddArgument(Type::Bool())});
  loop.AddResult(Type::Bool());
  for (const Value* carried : head.arguments())
    branch.AddResult(Loosened(carried->type()));
  body.yield().set_operands({branch.results().begin(), branch.results().end()});
}

void FitRegions(ir::Function& function) {
  std::vector<Node*> loops = NodesWithRegions(function);
  if (loops.empty()) return;
  {
    const Sharing sharing(function);
    std::erase_if(loops, [&](const Node* node) {
      return !IsLoop(*node) || !NeedsHeadInBody(*node, sharing);
    });
  }
  for (Node* loop : loops) MoveHeadIntoBody(*loop);

  const std::vector<Node*> nodes = NodesWithRegions(function);
  const Sharing sharing(function);
  std::vector<std::vector<Value*>> written;
  written.reserve(nodes.size());
  for (const Node* node : nodes)
    written.push_back(WrittenAlone(*node, sharing));
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (Value* tensor : written[i]) WriteBack(*nodes[i], tensor);
    KeepAlive(*nodes[i]);
    BoxNumbers(*nodes[i]);
    ComputeIntsInside(*nodes[i]);
  }
}

}  // namespace wick::fx
