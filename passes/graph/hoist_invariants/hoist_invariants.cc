#include "passes/graph/hoist_invariants/hoist_invariants.h"

#include <algorithm>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "ir/alias_analysis.h"
#include "ir/effects.h"
#include "ir/fact_walk.h"
#include "ir/module_calls.h"
#include "ir/region_edits.h"
#include "passes/manager/registry.h"

namespace wick {
namespace {

using ir::Node;
using ir::NodeKind;
using ir::Operand;
using ir::Region;
using ir::Type;
using ir::Value;
using Nodes = std::vector<Node*>;
using Values = absl::flat_hash_set<const Value*>;

// `node` and the nodes inside it.
Nodes WithInner(Node& node) {
  Nodes nodes = {&node};
  for (const auto& region : node.regions()) {
    std::ranges::copy(ir::CollectPreOrder(*region), std::back_inserter(nodes));
  }
  return nodes;
}

bool MayStopTheCall(const Node* node) {
  return node->kind() != NodeKind::kYield && ir::EffectsOf(*node).must_run;
}

// Whether running it once more, or once less, changes nothing.
bool IsRepeatable(const Node* node) {
  switch (node->kind()) {
    case NodeKind::kGuard:
    case NodeKind::kRaise:
    case NodeKind::kYield:
    case NodeKind::kPrimitive:
      return true;
    default:
      return ir::EffectsOf(*node).IsRemovable();
  }
}

bool IsOperator(const Node* node) {
  return node->kind() == NodeKind::kOperator;
}

// The values whose memory the caller, a state or an unknown operator may get.
Values FindHandedOut(const ir::Function& function) {
  absl::flat_hash_map<const Value*, std::vector<const Value*>> sources;
  std::vector<const Value*> pending;
  for (const Node* node : ir::CollectPreOrder(function.body())) {
    const ir::Effects effects = ir::EffectsOf(*node);
    if (node == &function.body().yield() || effects.is_opaque ||
        node->kind() == NodeKind::kWriteState) {
      node->ForEachInput([&](Value* input) { pending.push_back(input); });
    }
    for (const Value* result : node->results()) {
      sources[result].assign(effects.aliased.begin(), effects.aliased.end());
    }
    ir::ForEachHandOver(
        *node, [&](Value* from, Value* to) { sources[to].push_back(from); });
  }
  Values handed_out;
  while (!pending.empty()) {
    const Value* value = pending.back();
    pending.pop_back();
    if (value->type().holds_tensors() && handed_out.insert(value).second) {
      std::ranges::copy(sources[value], std::back_inserter(pending));
    }
  }
  return handed_out;
}

struct Memory {
  explicit Memory(const ir::Function& function)
      : aliases(function), handed_out(FindHandedOut(function)) {}

  ir::AliasAnalysis aliases;
  Values handed_out;
};

// Finds, region by region, the nodes that can leave one loop.
class Finder {
 public:
  Finder(const Node& loop, const Memory& memory)
      : loop_(loop), memory_(memory) {}

  // Empty unless there is real work among them.
  Nodes FindIn(const Region& region) {
    Nodes found;
    bool has_work = false;
    for (Node* node : region.nodes()) {
      if (node == &region.yield() || node->kind() == NodeKind::kRaise) break;
      const Nodes parts = WithInner(*node);
      if (IsInvariant(*node, parts)) {
        found.push_back(node);
        leaving_.insert(node->results().begin(), node->results().end());
        has_work |= std::ranges::any_of(parts, IsOperator);
      } else if (std::ranges::any_of(parts, MayStopTheCall)) {
        break;
      }
    }
    return has_work ? found : Nodes();
  }

 private:
  bool IsInvariant(const Node& node, const Nodes& parts) const {
    if (node.kind() == NodeKind::kParam) return true;
    bool invariant = true;
    for (const Node* part : parts) {
      invariant &= IsRepeatable(part) && part->kind() != NodeKind::kReadState;
      part->ForEachInput([&](Value* input) {
        invariant &=
            (leaving_.contains(input) || !ir::IsDefinedInside(*input, loop_) ||
             ir::IsDefinedInside(*input, node)) &&
            !memory_.aliases.IsWrittenInside(input, loop_);
      });
      if (!invariant) return false;
    }
    return std::ranges::none_of(node.results(), [&](const Value* result) {
      return memory_.aliases.IsWritten(result) ||
             memory_.handed_out.contains(result);
    });
  }

  const Node& loop_;
  const Memory& memory_;
  Values leaving_;
};

// A symbol of a loop is another number on each turn, so a copy of one turn's
// node must not bear it.
Type WithoutSymbols(const Type& type) {
  auto plain = [](const ir::SizeExpr& size) {
    return size.constant() ? size : ir::SizeExpr::Unknown();
  };
  std::vector<Type> elements = type.elements();
  std::ranges::transform(elements, elements.begin(), WithoutSymbols);
  std::vector<ir::SizeExpr> sizes = type.sizes();
  std::ranges::transform(sizes, sizes.begin(), plain);
  switch (type.kind()) {
    case Type::Kind::kInt:
      return Type::Int(plain(type.int_value()));
    case Type::Kind::kTensor:
      return type.WithSizes(sizes);
    case Type::Kind::kOptional:
      return Type::Optional(elements[0]);
    case Type::Kind::kList:
      return Type::List(elements[0]);
    case Type::Kind::kTuple:
      return Type::Tuple(elements);
    default:
      return type;
  }
}

// A copy of a loop's head, before the loop and on its starting values.
class FirstTest {
 public:
  static bool CanBeMade(const ir::Program& program, const Node& loop) {
    const Region& head = loop.region(0);
    for (size_t i = 0; i < loop.operands().size(); ++i) {
      if (!ir::CanReplace(program, *head.arguments()[i], loop.operand(i)) ||
          !ir::CanStandFor(loop.operand(i), loop.result(i)->type())) {
        return false;
      }
    }
    return !head.always_raises() &&
           std::ranges::all_of(ir::CollectPreOrder(head), [](const Node* node) {
             return IsRepeatable(node) && node->kind() != NodeKind::kLoop;
           });
  }

  static Operand Make(Node& loop) {
    FirstTest test;
    for (size_t i = 0; i < loop.operands().size(); ++i) {
      test.copies_[loop.region(0).arguments()[i]] = loop.operand(i);
    }
    return test.Copy(loop.region(0), loop).front();
  }

 private:
  // Returns what the copy yields.
  std::vector<Operand> Copy(const Region& region, Node& place) {
    for (const Node* node : region.nodes()) {
      if (node == &region.yield()) break;
      Node* copy =
          place.InsertBefore(node->kind(), node->name(), OperandsOf(*node));
      copy->origin = node->origin;
      copy->mode = node->mode;
      copy->metadata = node->metadata;
      for (size_t i = 0; i < node->regions().size(); ++i) {
        Node& yield = copy->region(i).yield();
        yield.set_operands(Copy(node->region(i), yield));
      }
      for (const Value* result : node->results()) {
        copies_[result] = copy->AddResult(WithoutSymbols(result->type()));
      }
    }
    return OperandsOf(region.yield());
  }

  std::vector<Operand> OperandsOf(const Node& node) const {
    const Operand copied = Operand(node.operands()).MapValues([&](Value* old) {
      const auto copy = copies_.find(old);
      return copy == copies_.end() ? Operand(old) : copy->second;
    });
    return *copied.As<Operand::List>();
  }

  absl::flat_hash_map<const Value*, Operand> copies_;
};

// Puts `loop` where it is reached only if it turns at least once.
void PutBehindFirstTest(Node& loop) {
  const Operand test = FirstTest::Make(loop);
  if (ir::DecideCondition(ir::Facts(), test) == true) return;
  Node& branch = ir::InsertLike(loop, NodeKind::kIf, {test});
  for (Value* result : loop.results()) {
    Value* joined = branch.AddResult(result->type());
    joined->set_name(result->name());
    result->ReplaceAllUsesWith(joined);
  }
  Node& turned = branch.region(0).yield();
  loop.MoveBefore(turned);
  turned.set_operands({loop.results().begin(), loop.results().end()});
  branch.region(1).yield().set_operands(loop.operands());
}

bool HoistFrom(const ir::Program& program, Node& loop, size_t region,
               const Memory& memory) {
  const Nodes invariants = Finder(loop, memory).FindIn(loop.region(region));
  if (invariants.empty()) return false;
  if (region == 1) {
    if (!FirstTest::CanBeMade(program, loop)) return false;
    PutBehindFirstTest(loop);
  }
  for (Node* node : invariants) {
    ir::NoteFusion(*node, loop);
    node->MoveBefore(loop);
  }
  return true;
}

}  // namespace

absl::StatusOr<bool> HoistInvariants(ir::Program& program) {
  bool changed = false;
  for (const auto& function : program.functions) {
    std::optional<Memory> memory;
    for (Node* node : ir::CollectPostOrder(function->body())) {
      if (node->kind() != NodeKind::kLoop) continue;
      for (size_t region = 0; region < 2; ++region) {
        if (!memory) memory.emplace(*function);
        if (!HoistFrom(program, *node, region, *memory)) continue;
        memory.reset();
        changed = true;
      }
    }
  }
  return changed;
}

WICK_REGISTER_GRAPH_PASS("hoist_invariants", HoistInvariants,
                         "Moves out of loops what is the same on each turn.");

}  // namespace wick
