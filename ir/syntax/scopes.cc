#include "ir/syntax/scopes.h"

#include <algorithm>
#include <iterator>
#include <type_traits>
#include <utility>

#include "ir/syntax/walk.h"

namespace wick::syntax {
namespace {

NameSet BoundBy(const NameUses& uses) {
  NameSet bound = uses.assigned;
  AddAll(bound, uses.deleted);
  AddAll(bound, uses.annotated);
  RemoveAll(bound, uses.globals);
  RemoveAll(bound, uses.nonlocals);
  return bound;
}

void Hide(NameUses& uses, const NameSet& names) {
  for (NameSet* set : {&uses.read, &uses.assigned, &uses.deleted,
                       &uses.captured, &uses.written_by_closures}) {
    RemoveAll(*set, names);
  }
}

class Collector {
 public:
  explicit Collector(const RunAtOnce& at_once) : at_once_(at_once) {}

  void Visit(const Node* node) {
    if (node == nullptr) return;
    Dispatch(*node, [this]<typename T>(const T& typed) {
      if constexpr (requires { On(typed); }) {
        On(typed);
      } else {
        constexpr bool kHasBlocks =
            requires { typed.body; } || std::is_same_v<T, Match>;
        const bool outer = std::exchange(sure_, sure_ && !kHasBlocks);
        VisitChildren(typed);
        sure_ = outer;
      }
    });
  }

  template <typename T>
  void Visit(const std::vector<T*>& nodes) {
    for (const T* node : nodes) Visit(node);
  }

  NameUses uses;

 private:
  void VisitChildren(const Node& node) {
    ForEachChild(node, [this](const Node& child) { Visit(&child); });
  }

  // For code that may be skipped.
  template <typename Code>
  void VisitPerhaps(const Code& code) {
    const bool outer = std::exchange(sure_, false);
    Visit(code);
    sure_ = outer;
  }

  void Bind(const std::string& name) {
    if (name.empty()) return;
    uses.assigned.insert(name);
    if (sure_) uses.surely_assigned.insert(name);
  }

  // Adds what a nested scope does to names that are not its own.
  void Absorb(const NameUses& inner, bool runs_at_once) {
    AddAll(runs_at_once ? uses.read : uses.captured, inner.read);
    AddAll(uses.captured, inner.captured);
    AddAll(uses.written_by_closures, inner.written_by_closures);
    for (const NameSet* written : {&inner.assigned, &inner.deleted}) {
      AddAll(uses.captured, *written);
      AddAll(uses.written_by_closures, *written);
    }
  }

  void AbsorbFunction(NameUses inner, const Arguments& arguments,
                      bool runs_at_once) {
    NameSet own = BoundBy(inner);
    AddAll(own, inner.globals);
    for (std::string& name : ParameterNames(arguments)) {
      own.insert(std::move(name));
    }
    AddAll(inner.read, inner.nonlocals);
    Hide(inner, own);
    Absorb(inner, runs_at_once);
  }

  void AbsorbLambda(const Lambda& node, bool runs_at_once) {
    Visit(node.args);
    AbsorbFunction(NamesOf(*node.body, at_once_), *node.args, runs_at_once);
  }

  void AbsorbComprehension(const Node& node,
                           const std::vector<Comprehension*>& clauses,
                           std::initializer_list<const Expr*> results) {
    Visit(clauses[0]->iter);
    Collector inner(at_once_);
    for (const Comprehension* clause : clauses) inner.Visit(clause->target);
    const NameSet targets = inner.uses.assigned;
    for (const Comprehension* clause : clauses) {
      if (clause != clauses[0]) inner.Visit(clause->iter);
      inner.Visit(clause->ifs);
    }
    for (const Expr* result : results) inner.Visit(result);
    Hide(inner.uses, targets);
    AddAll(uses.assigned, inner.uses.assigned);  // `:=` binds outside.
    const bool at_once = !node.Is<GeneratorExp>() || at_once_.contains(&node);
    if (at_once) inner.uses.assigned.clear();
    Absorb(inner.uses, at_once);
  }

  // Bounds and the values of aliases are evaluated on demand.
  void AbsorbLazy(const Node& node) { Absorb(NamesOf(node, at_once_), false); }

  void On(const Name& node) {
    if (node.ctx == Context::kLoad) uses.read.insert(node.id);
    if (node.ctx == Context::kStore) Bind(node.id);
    if (node.ctx == Context::kDel) uses.deleted.insert(node.id);
  }

  void On(const BoolOp& node) {
    Visit(node.values[0]);
    for (size_t i = 1; i < node.values.size(); ++i) {
      VisitPerhaps(node.values[i]);
    }
  }

  void On(const Compare& node) {
    Visit(node.left);
    Visit(node.comparators[0]);
    for (size_t i = 1; i < node.comparators.size(); ++i) {
      VisitPerhaps(node.comparators[i]);
    }
  }

  void On(const IfExp& node) {
    Visit(node.test);
    VisitPerhaps(node.body);
    VisitPerhaps(node.orelse);
  }

  void On(const Call& node) {
    const auto* lambda = node.func->As<Lambda>();
    if (lambda == nullptr) return VisitChildren(node);
    AbsorbLambda(*lambda, /*runs_at_once=*/true);
    Visit(node.args);
    Visit(node.keywords);
  }

  void On(const Lambda& node) { AbsorbLambda(node, at_once_.contains(&node)); }

  void On(const ComprehensionFields& node) {
    AbsorbComprehension(node, node.generators, {node.elt});
  }

  void On(const DictComp& node) {
    AbsorbComprehension(node, node.generators, {node.key, node.value});
  }

  void On(const FunctionFields& node) {
    Visit(node.decorator_list);
    Visit(node.type_params);
    Visit(node.args);
    Visit(node.returns);
    AbsorbFunction(NamesOf(node.body, at_once_), *node.args, false);
    Bind(node.name);
  }

  void On(const ClassDef& node) {
    Visit(node.decorator_list);
    Visit(node.type_params);
    Visit(node.bases);
    Visit(node.keywords);
    NameUses inner = NamesOf(node.body, at_once_);
    // The scopes inside a class do not see its names, so they hide nothing.
    AddAll(inner.read, inner.nonlocals);
    inner.assigned = Intersection(inner.assigned, inner.nonlocals);
    inner.deleted = Intersection(inner.deleted, inner.nonlocals);
    Absorb(inner, /*runs_at_once=*/true);
    Bind(node.name);
  }

  void On(const TypeParam& node) {
    ForEachChild(node, [this](const Node& child) { AbsorbLazy(child); });
  }

  void On(const TypeAlias& node) {
    Visit(node.name);
    Visit(node.type_params);
    AbsorbLazy(*node.value);
  }

  void On(const AugAssign& node) {
    if (const auto* name = node.target->As<Name>()) uses.read.insert(name->id);
    VisitChildren(node);
  }

  void On(const AnnAssign& node) {
    const auto* name = node.target->As<Name>();
    if (name == nullptr || node.value != nullptr) {
      Visit(node.target);
    } else if (node.simple) {
      uses.annotated.insert(name->id);
    }
    Visit(node.value);
    VisitPerhaps(node.annotation);
  }

  void On(const Assert& node) {
    VisitPerhaps(node.test);  // `python -O` skips it.
    VisitPerhaps(node.msg);
  }

  void On(const Alias& node) {
    if (node.name == "*") return;
    Bind(node.asname.empty() ? node.name.substr(0, node.name.find('.'))
                             : node.asname);
  }

  void On(const ExceptHandler& node) {
    if (!node.name.empty()) {
      uses.assigned.insert(node.name);
      uses.deleted.insert(node.name);
    }
    VisitPerhaps(node.type);
    VisitPerhaps(node.body);
  }

  void On(const Global& node) {
    uses.globals.insert(node.names.begin(), node.names.end());
  }

  void On(const Nonlocal& node) {
    uses.nonlocals.insert(node.names.begin(), node.names.end());
  }

  void On(const MatchAs& node) {
    Visit(node.pattern);
    Bind(node.name);
  }

  void On(const MatchStar& node) { Bind(node.name); }

  void On(const MatchMapping& node) {
    VisitChildren(node);
    Bind(node.rest);
  }

  const RunAtOnce& at_once_;
  bool sure_ = true;
};

Scope MakeScope(const Arguments& arguments, const NameUses& uses) {
  Scope scope;
  scope.parameters = ParameterNames(arguments);
  scope.locals = BoundBy(uses);
  scope.locals.insert(scope.parameters.begin(), scope.parameters.end());
  scope.globals = uses.globals;
  scope.nonlocals = uses.nonlocals;
  scope.free = uses.read;
  AddAll(scope.free, uses.captured);
  AddAll(scope.free, uses.nonlocals);
  RemoveAll(scope.free, scope.locals);
  RemoveAll(scope.free, scope.globals);
  scope.captured = Intersection(uses.captured, scope.locals);
  scope.written_by_closures =
      Intersection(uses.written_by_closures, scope.locals);
  return scope;
}

}  // namespace

NameUses NamesOf(const Node& node, const RunAtOnce& at_once) {
  Collector collector(at_once);
  collector.Visit(&node);
  return std::move(collector.uses);
}

NameUses NamesOf(const Block& block, const RunAtOnce& at_once) {
  Collector collector(at_once);
  collector.Visit(block);
  return std::move(collector.uses);
}

Scope ScopeOf(const FunctionFields& function, const RunAtOnce& at_once) {
  return MakeScope(*function.args, NamesOf(function.body, at_once));
}

Scope ScopeOf(const Lambda& function, const RunAtOnce& at_once) {
  return MakeScope(*function.args, NamesOf(*function.body, at_once));
}

std::vector<std::string> ParameterNames(const Arguments& arguments) {
  std::vector<std::string> names;
  ForEachChild(arguments, [&](const Node& child) {
    if (const auto* parameter = child.As<Arg>()) {
      names.push_back(parameter->arg);
    }
  });
  return names;
}

NameSet Intersection(const NameSet& a, const NameSet& b) {
  NameSet both;
  std::ranges::set_intersection(a, b, std::inserter(both, both.end()));
  return both;
}

}  // namespace wick::syntax
