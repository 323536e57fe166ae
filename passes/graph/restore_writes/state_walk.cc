#include "passes/graph/restore_writes/state_walk.h"

#include <algorithm>
#include <set>
#include <utility>

#include "ir/in_place.h"
#include "ir/module_calls.h"

namespace wick::restoring {
namespace {

using ir::ModuleCall;
using ir::Node;
using ir::NodeKind;
using ir::Value;

bool IsSubmodule(const ModuleCall* call) {
  return call != nullptr && (call->parent != nullptr || !call->path.empty());
}

bool IsMadeIn(const Value& value, const ModuleCall* call) {
  const Node* node = value.node() ? value.node() : value.region().owner();
  return node != nullptr && ir::IsWithin(node->origin.call, call);
}

// Whether `call` or one of its callers takes `value` as an argument.
bool IsPassedTo(const ModuleCall* call, const Value* value) {
  for (; IsSubmodule(call); call = call->parent) {
    for (int i = call->arguments.CountLeaves(); i-- > 0;) {
      if (call->leaves[i].get() == value) return true;
    }
  }
  return false;
}

// What is known of a state at one point.
struct Content {
  absl::flat_hash_set<const Value*> names;  // The values that it holds.
  bool is_as_before = true;  // Whether it holds what it would without the pass.
  bool is_reached = true;
};

class StateWalk {
 public:
  StateWalk(const std::string& state, const Assignments& assignments)
      : state_(state), assignments_(assignments) {}

  StateUses Run(const Steps& steps) {
    std::set<size_t> agenda(steps.concerning_all().begin(),
                            steps.concerning_all().end());
    for (const Node* node : steps.Accesses(state_))
      agenda.insert(steps.StepOf(*node));
    for (const auto& [node, assigned] : assignments_.before)
      agenda.insert(steps.StepOf(*node));
    Content content;
    absl::flat_hash_set<const Value*> followed;
    auto follow = [&](const Value* value) {
      if (!content.names.contains(value) || !followed.insert(value).second)
        return;
      const Steps::Numbers& users = steps.Mentioning(value);
      agenda.insert(users.begin(), users.end());
    };
    // It grows on the way. What is added behind the present step is passed
    // over.
    for (const size_t step : agenda) {
      Node& node = steps.at(step);
      Visit(node, step > 0 ? steps.at(step - 1).origin.call : nullptr, content);
      // The names that a step can add are among these, or are assigned.
      std::ranges::for_each(node.results(), follow);
      std::ranges::for_each(steps.Mentions(step), follow);
      std::ranges::for_each(std::exchange(assigned_, {}), follow);
    }
    uses_.is_sound &= content.is_as_before || !content.is_reached;
    return std::move(uses_);
  }

 private:
  void Walk(const ir::Region& region, Content& content) {
    const ModuleCall* previous = region.owner()->origin.call;
    for (Node* node : region.nodes()) {
      Visit(*node, previous, content);
      previous = node->origin.call;
    }
  }

  void Visit(Node& node, const ModuleCall* previous, Content& content) {
    const auto assigned = assignments_.before.find(&node);
    if (assigned != assignments_.before.end()) {
      const auto [assigner, value] = assigned->second;
      content = {{value}, false, content.is_reached};
      assigned_.push_back(value);
      previous = assigner;
    }
    const Node* own =
        node.kind() == NodeKind::kYield ? node.parent().owner() : &node;
    if (!content.names.empty())
      PlanReads(node, own ? own->origin.call : nullptr, previous, content);
    Step(node, content);
  }

  void PlanReads(Node& node, const ModuleCall* call, const ModuleCall* previous,
                 const Content& content) {
    auto plan = [&](Value* value, const ModuleCall* reader,
                    const ModuleCall* taker) {
      if (content.names.contains(value) && IsSubmodule(reader) &&
          !IsMadeIn(*value, reader) && !IsPassedTo(reader, value) &&
          (uses_.reads.empty() || uses_.reads.back().place != &node ||
           uses_.reads.back().value != value)) {
        uses_.reads.push_back({&node, value, reader, taker});
      }
    };
    for (const ModuleCall* begun = call; !ir::IsWithin(previous, begun);
         begun = begun->parent) {
      for (int i = 0; i < begun->arguments.CountLeaves(); ++i)
        plan(begun->leaves[i].get(), begun->parent, begun);
    }
    node.ForEachInput([&](Value* value) { plan(value, call, nullptr); });
  }

  void Step(Node& node, Content& content) {
    const bool is_access = node.name() == state_;
    if (node.kind() == NodeKind::kReadState && is_access) {
      uses_.is_sound &= content.is_as_before;
      content.names.insert(node.result());
    } else if (node.kind() == NodeKind::kWriteState && is_access) {
      if (!content.is_as_before &&
          content.names.contains(node.operand(0).value()))
        uses_.idle_writes.push_back(&node);
      content = {{}, true, content.is_reached};
      if (const Value* value = node.operand(0).value()) content.names = {value};
    } else if (node.kind() == NodeKind::kCall) {
      uses_.is_sound &= content.is_as_before;
      content.names.clear();
    } else if (node.kind() == NodeKind::kRaise) {
      content.is_reached = false;
    } else if (node.kind() == NodeKind::kIf) {
      StepIf(node, content);
    } else if (node.kind() == NodeKind::kLoop) {
      StepLoop(node, content);
    } else if (node.results().size() == 1 && !node.operands().empty() &&
               content.names.contains(node.operand(0).value()) &&
               (node.primitive() == ir::Primitive::kUnwrap ||
                ir::BeforeWrite(*node.result()))) {
      content.names.insert(node.result());
    }
  }

  static void HandOn(const Node& source, const std::vector<Value*>& heirs,
                     Content& content) {
    std::vector<const Value*> gained;
    for (size_t i = 0; i < source.operands().size(); ++i) {
      if (content.names.contains(source.operand(i).value()))
        gained.push_back(heirs[i]);
      content.names.erase(heirs[i]);
    }
    content.names.insert(gained.begin(), gained.end());
  }

  static Content Common(Content a, const Content& b) {
    if (!a.is_reached || !b.is_reached) return a.is_reached ? a : b;
    absl::erase_if(a.names,
                   [&](const Value* name) { return !b.names.contains(name); });
    a.is_as_before &= b.is_as_before;
    return a;
  }

  void StepIf(const Node& node, Content& content) {
    Content sides[] = {content, content};
    for (const int side : {0, 1}) {
      Walk(node.region(side), sides[side]);
      HandOn(node.region(side).yield(), node.results(), sides[side]);
    }
    content = Common(sides[0], sides[1]);
  }

  void StepLoop(const Node& loop, Content& content) {
    const std::vector<Value*>& carried = loop.region(0).arguments();
    const size_t read_count = uses_.reads.size(),
                 write_count = uses_.idle_writes.size();
    HandOn(loop, carried, content);
    while (true) {
      Content at_exit = content;
      Walk(loop.region(0), at_exit);
      Content next = at_exit;
      Walk(loop.region(1), next);
      HandOnToNextTurn(loop, next);
      next = Common(content, next);
      if (next.names.size() == content.names.size() &&
          next.is_as_before == content.is_as_before) {
        content = std::move(at_exit);
        break;
      }
      content = std::move(next);
      uses_.reads.resize(read_count);
      uses_.idle_writes.resize(write_count);
    }
    for (size_t i = 0; i < carried.size(); ++i) {
      if (content.names.contains(carried[i]))
        content.names.insert(loop.result(i));
    }
  }

  // All at once, since one carried value may go on in another's place.
  static void HandOnToNextTurn(const Node& loop, Content& content) {
    const Content before = content;
    const auto& next = loop.region(1).yield().operands();
    for (size_t i = 0; i < next.size(); ++i) {
      const Value* carried = loop.region(0).arguments()[i];
      content.names.erase(carried);
      if (before.names.contains(next[i].value())) content.names.insert(carried);
    }
  }

  const std::string& state_;
  const Assignments& assignments_;
  std::vector<const Value*> assigned_;  // In the present step.
  StateUses uses_;
};

}  // namespace

StateUses FollowState(const Steps& steps, const std::string& state,
                      const Assignments& assignments) {
  return StateWalk(state, assignments).Run(steps);
}

}  // namespace wick::restoring
