#include "ir/syntax/definite_assignment.h"

#include <utility>

#include "ir/syntax/jumps.h"
#include "ir/syntax/walk.h"

namespace wick::syntax {
namespace {

// What is still bound wherever `code` is interrupted.
NameSet Surviving(const auto& code, NameSet bound) {
  RemoveAll(bound, NamesOf(code).deleted);
  return bound;
}

// The names that a `del` anywhere in `node` may unbind, in whichever scope.
void FindDeleted(const Node& node, NameSet& names) {
  if (node.Is<Delete>() || node.Is<ExceptHandler>()) {
    AddAll(names, NamesOf(node).deleted);
  }
  ForEachChild(node, [&](const Node& child) { FindDeleted(child, names); });
}

}  // namespace

// Each Flow takes what is bound before some code, and returns what is after.
class DefiniteAssignment::Solver {
 public:
  Solver(const FunctionFields& function, DefiniteAssignment& result)
      : entries_(result.entries_) {
    const Scope scope = ScopeOf(function);
    NameSet deleted;
    FindDeleted(function, deleted);
    all_ = scope.locals;
    RemoveAll(all_, Intersection(deleted, scope.written_by_closures));
    Flow(
        function.body,
        Intersection({scope.parameters.begin(), scope.parameters.end()}, all_));
  }

 private:
  // For an expression, a pattern or a simple statement, which may be null.
  NameSet Step(const Node* node, NameSet bound) const {
    if (node == nullptr) return bound;
    const NameUses uses = NamesOf(*node);
    AddAll(bound, Intersection(uses.surely_assigned, all_));
    RemoveAll(bound, uses.deleted);
    return bound;
  }

  NameSet Flow(const Block& block, NameSet bound) {
    for (const Stmt* statement : block) {
      Entry& entry = entries_[statement];
      entry.before = bound;
      bound = Dispatch(*statement,
                       [&](const auto& typed) { return Flow(typed, bound); });
      entry.after = bound;
    }
    return bound;
  }

  NameSet Flow(const Node& node, const NameSet& before) {
    if (node.Is<Break>()) at_breaks_ = Intersection(at_breaks_, before);
    const bool jumps = node.Is<Break>() || node.Is<Continue>() ||
                       node.Is<Return>() || node.Is<Raise>();
    return jumps ? all_ : Step(&node, before);
  }

  NameSet Flow(const If& node, const NameSet& before) {
    const NameSet tested = Step(node.test, before);
    return Intersection(Flow(node.body, tested), Flow(node.orelse, tested));
  }

  NameSet FlowLoop(const auto& loop, NameSet at_turn, NameSet at_end) {
    NameSet outer = std::exchange(at_breaks_, all_);
    Flow(loop.body, std::move(at_turn));
    const NameSet at_breaks = std::exchange(at_breaks_, std::move(outer));
    return Intersection(at_breaks, Flow(loop.orelse, std::move(at_end)));
  }

  NameSet Flow(const While& node, const NameSet& before) {
    const NameSet tested = Step(node.test, Surviving(node.body, before));
    return FlowLoop(node, tested,
                    ConstantTruth(*node.test) == true ? all_ : tested);
  }

  NameSet Flow(const ForFields& node, const NameSet& before) {
    const NameSet between = Surviving(node.body, Step(node.iter, before));
    return FlowLoop(node, Step(node.target, between), between);
  }

  NameSet Flow(const WithFields& node, const NameSet& before) {
    const WithItem& first = *node.items[0];
    NameSet entered = Step(first.context_expr, before);
    if (first.optional_vars != nullptr && first.optional_vars->Is<Name>()) {
      entered = Step(first.optional_vars, std::move(entered));
    }
    NameSet bound = entered;
    for (const WithItem* item : node.items) bound = Step(item, bound);
    Flow(node.body, std::move(bound));
    // From here on, an exception may be swallowed.
    return Surviving(node.body, std::move(entered));
  }

  NameSet Flow(const Match& node, const NameSet& before) {
    const NameSet tested = Step(node.subject, before);
    NameSet after = IsIrrefutable(*node.cases.back()) ? all_ : tested;
    for (const MatchCase* arm : node.cases) {
      after = Intersection(
          after, Flow(arm->body, Step(arm->guard, Step(arm->pattern, tested))));
    }
    return after;
  }

  NameSet Flow(const TryFields& node, const NameSet& before) {
    NameSet outer_breaks = std::exchange(at_breaks_, all_);
    NameSet after = Flow(node.orelse, Flow(node.body, before));
    NameSet caught = Surviving(node.body, before);
    for (const ExceptHandler* handler : node.handlers) {
      NameSet bound = caught;
      if (all_.contains(handler->name)) bound.insert(handler->name);
      bound = Flow(handler->body, std::move(bound));
      if (CanFallThrough(handler->body)) bound.erase(handler->name);
      if (JumpsOf(handler->body).breaks) at_breaks_.erase(handler->name);
      after = Intersection(after, bound);
      if (node.Is<TryStar>()) caught = Surviving(*handler, std::move(caught));
    }
    if (!node.finalbody.empty()) {
      after = Surviving(node.finalbody, std::move(after));
      at_breaks_ = Surviving(node.finalbody, std::move(at_breaks_));
      AddAll(after, Flow(node.finalbody, Surviving(node, before)));
    }
    at_breaks_ = Intersection(at_breaks_, outer_breaks);
    return after;
  }

  absl::node_hash_map<const Stmt*, Entry>& entries_;
  NameSet all_;  // The locals, but for those that a closure may delete.
  NameSet at_breaks_;
};

DefiniteAssignment::DefiniteAssignment(const FunctionFields& function) {
  const Solver solver(function, *this);
}

const NameSet& DefiniteAssignment::Before(const Stmt& statement) const {
  return entries_.at(&statement).before;
}

const NameSet& DefiniteAssignment::After(const Stmt& statement) const {
  return entries_.at(&statement).after;
}

}  // namespace wick::syntax
