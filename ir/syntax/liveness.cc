#include "ir/syntax/liveness.h"

#include <ranges>
#include <utility>

#include "ir/syntax/jumps.h"
#include "ir/syntax/walk.h"

namespace wick::syntax {

// Each Flow takes what is live after some code, and returns what is live
// before.
class Liveness::Solver {
 public:
  Solver(const FunctionFields& function, const RunAtOnce& at_once,
         Liveness& result)
      : at_once_(at_once),
        scope_(ScopeOf(function, at_once)),
        entries_(result.entries_) {
    exits_.on_raise = scope_.captured;
    // The sets between turns only grow. To repeat each loop on its own would
    // take time exponential in their nesting.
    do {
      grew_ = false;
      Flow(function.body, {});
    } while (grew_);
  }

 private:
  // What is live where each kind of jump lands.
  struct Exits {
    NameSet on_break;
    NameSet on_continue;
    NameSet on_return;
    NameSet on_raise;
  };

  NameSet Needs(const NameUses& uses) const {
    NameSet needed = uses.read;
    AddAll(needed, uses.deleted);
    return Intersection(needed, scope_.locals);
  }

  // For an expression, a pattern or a simple statement, which may be null.
  NameSet Step(const Node* node, NameSet live) const {
    if (node != nullptr) {
      const NameUses uses = NamesOf(*node, at_once_);
      RemoveAll(live, uses.surely_assigned);
      AddAll(live, Needs(uses));
    }
    AddAll(live, exits_.on_raise);
    return live;
  }

  NameSet Flow(const Block& block, NameSet live) {
    AddAll(live, exits_.on_raise);
    for (const Stmt* statement : std::views::reverse(block)) {
      Entry& entry = entries_[statement];
      entry.after = live;
      live = Dispatch(*statement,
                      [&](const auto& typed) { return Flow(typed, live); });
      entry.before = live;
    }
    return live;
  }

  NameSet Flow(const Node& node, const NameSet& after) {
    if (node.Is<Break>()) return Step(nullptr, exits_.on_break);
    if (node.Is<Continue>()) return Step(nullptr, exits_.on_continue);
    if (node.Is<Return>()) return Step(&node, exits_.on_return);
    return Step(&node, node.Is<Raise>() ? NameSet() : after);
  }

  NameSet Flow(const If& node, const NameSet& after) {
    NameSet live = Flow(node.body, after);
    AddAll(live, Flow(node.orelse, after));
    return Step(node.test, std::move(live));
  }

  NameSet FlowTurn(const Stmt& loop, const Block& body, const NameSet& after) {
    const Exits outer = exits_;
    exits_.on_break = after;
    exits_.on_continue = entries_[&loop].between_turns;
    NameSet live = Flow(body, exits_.on_continue);
    exits_ = outer;
    return live;
  }

  const NameSet& Grow(const Stmt& loop, const NameSet& live) {
    NameSet& between_turns = entries_[&loop].between_turns;
    const size_t size = between_turns.size();
    AddAll(between_turns, live);
    grew_ |= between_turns.size() != size;
    return between_turns;
  }

  NameSet Flow(const While& node, const NameSet& after) {
    NameSet live = FlowTurn(node, node.body, after);
    const NameSet at_end = Flow(node.orelse, after);
    if (ConstantTruth(*node.test) != true) AddAll(live, at_end);
    return Grow(node, Step(node.test, std::move(live)));
  }

  NameSet Flow(const ForFields& node, const NameSet& after) {
    NameSet live = Step(node.target, FlowTurn(node, node.body, after));
    AddAll(live, Flow(node.orelse, after));
    return Step(node.iter, Grow(node, live));
  }

  NameSet Flow(const WithFields& node, const NameSet& after) {
    const NameSet outer = exits_.on_raise;
    AddAll(exits_.on_raise, after);
    NameSet live = Flow(node.body, after);
    for (const WithItem* item : std::views::reverse(node.items)) {
      const bool is_first = item == node.items[0];
      // To bind a plain name cannot fail.
      if (is_first && item->optional_vars && item->optional_vars->Is<Name>()) {
        exits_.on_raise = outer;
      }
      live = Step(item->optional_vars, std::move(live));
      if (is_first) exits_.on_raise = outer;
      live = Step(item->context_expr, std::move(live));
    }
    return live;
  }

  NameSet Flow(const Match& node, const NameSet& after) {
    NameSet unmatched = after;
    for (const MatchCase* arm : std::views::reverse(node.cases)) {
      NameSet live = Flow(arm->body, after);
      if (arm->guard != nullptr) AddAll(live, unmatched);
      live = Step(arm->pattern, Step(arm->guard, std::move(live)));
      if (!IsIrrefutable(*arm)) AddAll(live, unmatched);
      unmatched = std::move(live);
    }
    return Step(node.subject, std::move(unmatched));
  }

  // Also routes every exit through the block.
  NameSet FlowFinally(const Block& block, NameSet after) {
    if (block.empty()) return after;
    NameSet needed = Needs(NamesOf(block, at_once_));
    const Jumps jumps = JumpsOf(block);
    if (jumps.breaks) AddAll(needed, exits_.on_break);
    if (jumps.continues) AddAll(needed, exits_.on_continue);
    if (jumps.returns) AddAll(needed, exits_.on_return);
    const auto jump_exits = {&exits_.on_break, &exits_.on_continue,
                             &exits_.on_return};
    for (const NameSet* exit : jump_exits) AddAll(after, *exit);
    NameSet live = Flow(block, std::move(after));
    for (NameSet* exit : jump_exits) AddAll(*exit, needed);
    AddAll(exits_.on_raise, needed);
    return live;
  }

  NameSet Flow(const TryFields& node, const NameSet& after) {
    const Exits outer = exits_;
    const NameSet at_end = FlowFinally(node.finalbody, after);
    NameSet caught;
    for (const ExceptHandler* handler : std::views::reverse(node.handlers)) {
      const NameSet uncaught = exits_.on_raise;
      // After one `except*`, the later ones run too.
      if (node.Is<TryStar>()) {
        AddAll(exits_.on_raise, caught);
      }
      NameSet live = Flow(handler->body, at_end);
      exits_.on_raise = uncaught;
      live.erase(handler->name);
      AddAll(live, caught);
      caught = Step(handler->type, std::move(live));
    }
    NameSet live = Flow(node.orelse, at_end);
    AddAll(exits_.on_raise, caught);
    live = Flow(node.body, std::move(live));
    exits_ = outer;
    return live;
  }

  const RunAtOnce& at_once_;
  const Scope scope_;
  absl::node_hash_map<const Stmt*, Entry>& entries_;
  Exits exits_;
  bool grew_ = false;
};

Liveness::Liveness(const FunctionFields& function, const RunAtOnce& at_once) {
  const Solver solver(function, at_once, *this);
}

const NameSet& Liveness::Before(const Stmt& statement) const {
  return entries_.at(&statement).before;
}

const NameSet& Liveness::After(const Stmt& statement) const {
  return entries_.at(&statement).after;
}

const NameSet& Liveness::BetweenTurns(const Stmt& loop) const {
  return entries_.at(&loop).between_turns;
}

}  // namespace wick::syntax
