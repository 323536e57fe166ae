#include "passes/source/lower_comprehensions/lower_comprehensions.h"

#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "ir/syntax/walk.h"
#include "passes/manager/registry.h"
#include "passes/source/builder.h"
#include "passes/source/functions.h"
#include "passes/source/thunks.h"

namespace wick {

using namespace source;
using namespace syntax;

namespace {

class Lowering {
 public:
  explicit Lowering(Builder& builder)
      : builder_(builder), at_once_(Thunks(builder, builder.root()).at_once) {
    Survey(builder.root());
  }

  Expr* Rewrite(Expr& expr) {
    if (done_.contains(&expr)) return nullptr;
    if (auto* list = expr.As<ListComp>(); list != nullptr && CanSplit(*list)) {
      return Nest(*list, list->generators);
    }
    auto* generator = expr.As<GeneratorExp>();
    if (generator == nullptr || !at_once_.contains(generator) ||
        generator->generators.size() != 1 || !CanSplit(*generator)) {
      return nullptr;
    }
    return HandOver(searched_.contains(generator) ? "searched" : "generator",
                    *generator);
  }

 private:
  bool IsOneOf(const Expr& called, const NameSet& names) const {
    const auto* name = called.As<Name>();
    return name != nullptr && names.contains(name->id) &&
           !builder_.IsShadowed(name->id);
  }

  void Survey(const Node& node) {
    if (const auto* call = node.As<Call>(); call && !call->args.empty()) {
      const std::string_view name = builder_.OperatorCalledBy(node);
      const auto* make = call->args.back()->As<Lambda>();
      if (make != nullptr && (name == "comprehension" || name == "generator" ||
                              name == "searched")) {
        done_.insert(make->body);
      }
      if (call->args[0]->Is<GeneratorExp>()) {
        if (IsOneOf(*call->func, {"all", "any"}))
          searched_.insert(call->args[0]);
        if (IsOneOf(*call->func,
                    {"all", "any", "list", "max", "min", "sum", "tuple"})) {
          at_once_.insert(call->args[0]);
        }
      }
    }
    ForEachChild(node, [this](const Node& child) { Survey(child); });
  }

  // Whether each item could be made by a comprehension of its own.
  bool CanSplit(const ComprehensionFields& node) const {
    if (!CanBeThunk(node)) return false;
    NameSet targets;
    NameUses used;
    const auto use = [&](const Node& part) {
      const NameUses uses = NamesOf(part, at_once_);
      AddAll(used.read, uses.read);
      AddAll(used.captured, uses.captured);
    };
    for (const Comprehension* clause : node.generators) {
      if (clause != node.generators[0]) use(*clause->iter);
      use(*clause->target);
      const NameSet names = NamesOf(*clause->target).assigned;
      // Such a read may see what an earlier turn has left.
      if (!Intersection(names, used.read).empty()) return false;
      AddAll(targets, names);
      for (const Expr* test : clause->ifs) use(*test);
    }
    use(*node.elt);
    return Intersection(targets, used.captured).empty();
  }

  Call* HandOver(std::string_view name, ComprehensionFields& node) {
    const std::string items = builder_.FreshName("items");
    Expr*& iter = node.generators[0]->iter;
    Expr* iterable = std::exchange(iter, builder_.Load(iter->range, items));
    done_.insert(&node);
    return builder_.CallOperator(node.range, name,
                                 {iterable, builder_.Thunk(&node, {items})});
  }

  Expr* Nest(const ListComp& list, std::span<Comprehension* const> clauses) {
    const bool is_last = clauses.size() == 1;
    auto* level =
        builder_.New<ListComp>(list.range, list.elt, std::vector{clauses[0]});
    Call* call = HandOver("comprehension", *level);
    if (is_last) return call;
    level->elt = Nest(list, clauses.subspan(1));
    call->keywords = {builder_.New<Keyword>(
        list.range, "flatten",
        builder_.Literal(list.range, ConstantKind::kTrue))};
    return call;
  }

  Builder& builder_;
  RunAtOnce at_once_;
  std::set<const Node*> done_;
  std::set<const Node*> searched_;  // Their consumer may stop early.
};

}  // namespace

absl::StatusOr<bool> LowerComprehensions(Tree& tree) {
  Builder builder(tree);
  Lowering lowering(builder);
  return RewriteExpressions(builder, *tree.root,
                            [&](Expr& expr) { return lowering.Rewrite(expr); });
}

WICK_REGISTER_SOURCE_PASS(
    "lower_comprehensions", LowerComprehensions,
    "Hands the loops of comprehensions to the operators.");

}  // namespace wick
