#include "passes/source/functions.h"

#include <algorithm>
#include <string>
#include <type_traits>
#include <utility>

#include "ir/syntax/walk.h"

namespace wick::source {

using namespace syntax;

namespace {

// CPython takes 200 open brackets, and each pass may add some.
constexpr int kMaxNestedCalls = 48;

bool IsName(const Node& node, std::string_view id) {
  return node.Is<Name>() && node.As<Name>()->id == id;
}

bool LooksAtFrame(const Node& node) {
  if (const auto* call = node.As<Call>()) {
    const Expr& called = *call->func;
    const bool may_be_bare = std::ranges::all_of(
        call->args, [](const Expr* arg) { return arg->Is<Starred>(); });
    return IsName(called, "eval") || IsName(called, "exec") ||
           (may_be_bare && (IsName(called, "vars") || IsName(called, "dir")));
  }
  std::string_view name;
  if (const auto* attribute = node.As<Attribute>()) name = attribute->attr;
  if (const auto* variable = node.As<Name>()) name = variable->id;
  return IsName(node, "locals") || name == "UnboundLocalError" ||
         name == "_getframe" || name == "currentframe";
}

void FindFunctions(Node& node, std::vector<FunctionFields*>& found) {
  if ((node.Is<FunctionDef>() || node.Is<AsyncFunctionDef>()) &&
      !InspectsItsFrame(node)) {
    found.push_back(static_cast<FunctionFields*>(&node));
  }
  ForEachChild(node, [&](Node& child) { FindFunctions(child, found); });
}

class ExpressionWalk {
 public:
  ExpressionWalk(Builder& builder, absl::FunctionRef<Expr*(Expr&)> rewrite,
                 Reach reach)
      : builder_(builder), rewrite_(rewrite), reach_(reach) {}

  void Enter(Node& node) {
    Dispatch(node, [this]<typename T>(T& typed) {
      if constexpr (requires { On(typed); }) {
        On(typed);
      } else {
        RewriteChildren(
            typed, [this](Expr& child) { return Rewritten(child); },
            [this](Block& block) { Visit(block); });
      }
    });
  }

  bool changed = false;

 private:
  struct Place {
    bool is_rewritable = false;
    bool is_generated = false;
    std::string self;  // The first parameter of the user's function.
    int calls = 0;
  };

  Expr* Rewritten(Expr& expr) {
    Expr* result = nullptr;
    if (reach_ == Reach::kEverywhere ||
        (place_.is_rewritable && place_.calls < kMaxNestedCalls)) {
      result = rewrite_(expr);
    }
    changed |= result != nullptr;
    if (result == nullptr) result = &expr;
    Enter(*result);
    return result;
  }

  void Visit(Expr*& expr) {
    if (expr != nullptr) expr = Rewritten(*expr);
  }
  void Visit(Keyword* keyword) { Visit(keyword->value); }
  void Visit(Stmt* statement) { Enter(*statement); }
  template <typename T>
  void Visit(std::vector<T*>& nodes) {
    for (T*& node : nodes) Visit(node);
  }

  void VisitFunction(auto& function) {
    Arguments& parameters = *function.args;
    Visit(parameters.defaults);
    Visit(parameters.kw_defaults);
    const Place outer = place_;
    place_.is_generated = Builder::IsGenerated(function);
    if (!place_.is_generated) {
      place_.is_rewritable = !InspectsItsFrame(function);
      const bool has_self =
          !parameters.posonlyargs.empty() || !parameters.args.empty();
      place_.self = has_self ? ParameterNames(parameters)[0] : "";
    }
    Visit(function.body);
    place_ = outer;
  }

  void On(Module& node) {
    Block statements = node.body;  // The import may be added meanwhile.
    Visit(statements);
  }

  void On(Lambda& node) { VisitFunction(node); }

  void On(FunctionFields& node) {
    Visit(node.decorator_list);
    VisitFunction(node);
  }

  void On(ClassDef& node) {
    Visit(node.decorator_list);
    Visit(node.bases);
    Visit(node.keywords);
    const Place outer = std::exchange(place_, {});
    Visit(node.body);
    place_ = outer;
  }

  void On(AnnAssign& node) {
    Visit(node.target);
    Visit(node.value);
  }

  void On(TypeAlias&) {}

  void On(Match& node) {
    Visit(node.subject);
    for (MatchCase* arm : node.cases) {
      Visit(arm->guard);
      Visit(arm->body);
    }
  }

  void On(Call& node) {
    if (place_.is_generated && !place_.self.empty() && node.args.empty() &&
        IsName(*node.func, "super") && !builder_.IsShadowed("super")) {
      node.args = {builder_.Load(node.range, "__class__"),
                   builder_.Load(node.range, place_.self)};
    }
    const bool is_operator = !builder_.OperatorCalledBy(node).empty();
    ++place_.calls;
    if (!is_operator) Visit(node.func);
    Visit(node.args);
    for (Keyword* keyword : node.keywords) {
      if (!is_operator || (keyword->arg != "live" && keyword->arg != "dead")) {
        Visit(keyword);
      }
    }
    --place_.calls;
  }

  Builder& builder_;
  absl::FunctionRef<Expr*(Expr&)> rewrite_;
  Reach reach_;
  Place place_;
};

}  // namespace

bool InspectsItsFrame(const Node& function) {
  bool found = LooksAtFrame(function);
  ForEachChild(function, [&](const Node& child) {
    found = found || InspectsItsFrame(child);
  });
  return found;
}

std::vector<FunctionFields*> RewritableFunctions(Node& root) {
  std::vector<FunctionFields*> found;
  FindFunctions(root, found);
  return found;
}

void ForEachBlock(Stmt& statement, absl::FunctionRef<void(Block&)> visit) {
  if (statement.Is<FunctionDef>() || statement.Is<AsyncFunctionDef>() ||
      statement.Is<ClassDef>()) {
    return;
  }
  RewriteChildren(statement, [](Expr& expr) { return &expr; }, visit);
}

bool RewriteStatements(Block& body,
                       absl::FunctionRef<bool(Stmt&, Block&)> rewrite) {
  bool changed = false;
  Block result;
  for (Stmt* statement : body) {
    ForEachBlock(*statement, [&](Block& block) {
      changed |= RewriteStatements(block, rewrite);
    });
    if (rewrite(*statement, result)) {
      changed = true;
    } else {
      result.push_back(statement);
    }
  }
  body = std::move(result);
  return changed;
}

bool RewriteExpressions(Builder& builder, Node& root,
                        absl::FunctionRef<Expr*(Expr&)> rewrite, Reach reach) {
  ExpressionWalk walk(builder, rewrite, reach);
  walk.Enter(root);
  return walk.changed;
}

void SpellOutSuper(Builder& builder) {
  RewriteExpressions(builder, builder.root(),
                     [](Expr&) -> Expr* { return nullptr; });
}

void HoistDeclarations(Builder& builder, FunctionFields& function) {
  const int top = HasDocstring(function.body) ? 1 : 0;
  Block declarations;
  RewriteStatements(function.body, [&](Stmt& statement, Block& out) {
    if (!statement.Is<Global>() && !statement.Is<Nonlocal>()) return false;
    declarations.push_back(&statement);
    const bool is_nested =
        std::ranges::find(function.body, &statement) == function.body.end();
    if (is_nested) out.push_back(builder.New<Pass>(statement.range));
    return true;
  });
  function.body.insert(function.body.begin() + top, declarations.begin(),
                       declarations.end());
}

}  // namespace wick::source
