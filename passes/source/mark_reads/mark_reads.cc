#include "passes/source/mark_reads/mark_reads.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "ir/syntax/walk.h"
#include "passes/manager/registry.h"
#include "passes/source/builder.h"
#include "passes/source/functions.h"

namespace wick {

using namespace source;
using namespace syntax;

namespace {

// `del a, (b, c)` deletes a, b and c in turn.
void Flatten(const std::vector<Expr*>& targets, std::vector<Expr*>& flat) {
  for (Expr* target : targets) {
    if (const auto* tuple = target->As<Tuple>()) {
      Flatten(tuple->elts, flat);
    } else if (const auto* list = target->As<List>()) {
      Flatten(list->elts, flat);
    } else {
      flat.push_back(target);
    }
  }
}

class Marker {
 public:
  Marker(Builder& builder, Node& function) : builder_(builder) {
    Survey(function);
  }

  bool Mark(FunctionFields& function) {
    if (names_.empty()) return false;
    RefreshIn(function.body);
    const auto mark = [this](Expr& expr) -> Expr* {
      const auto* name = expr.As<Name>();
      if (!IsListed(expr) || name->ctx != Context::kLoad ||
          !marked_.insert(name).second) {
        return nullptr;
      }
      return builder_.CallOperator(expr.range, "read", {&expr});
    };
    for (Stmt* statement : function.body) {
      changed_ |=
          RewriteExpressions(builder_, *statement, mark, Reach::kEverywhere);
    }
    return changed_;
  }

 private:
  void Survey(const Node& node) {
    const std::string_view called = builder_.OperatorCalledBy(node);
    if (!called.empty()) {
      const Call& call = *node.As<Call>();
      if (called == "read") marked_.insert(call.args.begin(), call.args.end());
      for (const Keyword* keyword : call.keywords) {
        if (keyword->arg == "live" || keyword->arg == "dead") {
          AddAll(names_, NamesOf(*keyword->value).captured);
        }
      }
    }
    ForEachChild(node, [this](const Node& child) { Survey(child); });
  }

  bool IsListed(const Expr& expr) const {
    return expr.Is<Name>() && names_.contains(expr.As<Name>()->id);
  }

  // Appends `x = x`, whose load is marked with all the others.
  void Refresh(const Expr& target, Block& out) {
    if (!IsListed(target)) return;
    const std::string& name = target.As<Name>()->id;
    const auto* last = out.empty() ? nullptr : out.back()->As<Assign>();
    if (last != nullptr && builder_.OperatorCalledBy(*last->value) == "read" &&
        NamesOf(*last).assigned.contains(name)) {
      return;
    }
    out.push_back(
        builder_.Assign(target.range, name, builder_.Load(target.range, name)));
  }

  // For the statements that read a name without loading it.
  void RefreshIn(Block& block) {
    Block out;
    for (Stmt* statement : block) {
      RewriteChildren(
          *statement, [](Expr& expr) { return &expr; },
          [this](Block& inner) { RefreshIn(inner); });
      std::vector<Expr*> deleted;
      if (const auto* update = statement->As<AugAssign>()) {
        Refresh(*update->target, out);
      } else if (const auto* deletion = statement->As<Delete>()) {
        Flatten(deletion->targets, deleted);
      }
      if (std::ranges::none_of(deleted,
                               [this](Expr* e) { return IsListed(*e); })) {
        out.push_back(statement);
        continue;
      }
      for (Expr* target : deleted) {
        Refresh(*target, out);
        out.push_back(
            builder_.New<Delete>(statement->range, std::vector{target}));
      }
    }
    block = std::move(out);
  }

  Builder& builder_;
  NameSet names_;
  std::set<const Node*> marked_;
  bool changed_ = false;
};

void FindOutermost(Node& node, std::vector<FunctionFields*>& functions) {
  if (node.Is<FunctionDef>() || node.Is<AsyncFunctionDef>()) {
    return functions.push_back(static_cast<FunctionFields*>(&node));
  }
  ForEachChild(node, [&](Node& child) { FindOutermost(child, functions); });
}

}  // namespace

absl::StatusOr<bool> MarkReads(Tree& tree) {
  Builder builder(tree);
  std::vector<FunctionFields*> functions;
  FindOutermost(*tree.root, functions);
  bool changed = false;
  for (FunctionFields* function : functions) {
    changed |= Marker(builder, *function).Mark(*function);
  }
  return changed;
}

WICK_REGISTER_SOURCE_PASS(
    "mark_reads", MarkReads,
    "Marks each read of a variable that a branch or loop assigns.");

}  // namespace wick
