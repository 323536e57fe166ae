#include "passes/source/inlining.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "ir/syntax/jumps.h"
#include "ir/syntax/scopes.h"
#include "passes/source/functions.h"

namespace wick::source {

using namespace syntax;

namespace {

Block WithoutDeclarations(Block body) {
  std::erase_if(body, [](const Stmt* statement) {
    return statement->Is<Global>() || statement->Is<Nonlocal>();
  });
  return body;
}

// Reads one call of an operator, and the defs just before it.
class OutlinedStatement {
 public:
  OutlinedStatement(Builder& builder, const Call& call, const Block& before)
      : builder_(builder), call_(call) {
    for (auto at = before.rbegin(); at != before.rend(); ++at) {
      const auto* def = (*at)->As<FunctionDef>();
      if (def == nullptr || !IsArgument(def->name)) break;
      defs_[def->name] = def;
    }
  }

  size_t def_count() const { return defs_.size(); }

  // Null if the call is not as OutlineStatements makes it.
  Stmt* Restore(std::string_view name) const {
    const size_t count = call_.args.size();
    if (count == 2 && name == "for_") return RestoreFor();
    if (count != 2 && (count != 3 || name != "if_")) return nullptr;
    Expr* test = Test(*call_.args[0]);
    std::optional<Block> body = Body(*call_.args[1]);
    std::optional<Block> orelse = count == 3 ? Body(*call_.args[2]) : Block();
    if (test == nullptr || !body || !orelse) return nullptr;
    if (name == "while_") return builder_.New<While>(call_.range, test, *body);
    return builder_.New<If>(call_.range, test, *body, *orelse);
  }

 private:
  bool IsArgument(const std::string& name) const {
    return std::ranges::any_of(call_.args, [&](const Expr* arg) {
      return arg->Is<Name>() && arg->As<Name>()->id == name;
    });
  }

  const FunctionDef* Def(const Expr& thunk) const {
    const auto* name = thunk.As<Name>();
    const auto found = name ? defs_.find(name->id) : defs_.end();
    return found == defs_.end() ? nullptr : found->second;
  }

  Expr* Test(const Expr& thunk) const {
    if (const auto* lambda = thunk.As<Lambda>()) return lambda->body;
    const FunctionDef* def = Def(thunk);
    const Block body = def ? WithoutDeclarations(def->body) : Block();
    const auto* exit = body.size() == 1 ? body[0]->As<Return>() : nullptr;
    return exit == nullptr ? nullptr : exit->value;
  }

  std::optional<Block> Body(const Expr& thunk) const {
    const FunctionDef* def = Def(thunk);
    if (def == nullptr) return std::nullopt;
    const Jumps jumps = JumpsOf(def->body);
    if (jumps.returns || jumps.suspends) return std::nullopt;
    return WithoutDeclarations(def->body);
  }

  Stmt* RestoreFor() const {
    std::optional<Block> body = Body(*call_.args[1]);
    if (!body || body->empty()) return nullptr;
    const auto* binding = body->front()->As<Assign>();
    const auto* item = binding ? binding->value->As<Name>() : nullptr;
    if (item == nullptr || binding->targets.size() != 1 ||
        ParameterNames(*Def(*call_.args[1])->args) != std::vector{item->id}) {
      return nullptr;
    }
    body->erase(body->begin());
    const SourceRange range = call_.range;
    for (const Keyword* keyword : call_.keywords) {
      if (keyword->arg != "stop") continue;
      Expr* stop = Test(*keyword->value);
      if (stop == nullptr) return nullptr;
      body->push_back(
          builder_.New<If>(range, stop, Block{builder_.New<Break>(range)}));
    }
    return builder_.New<For>(range, binding->targets[0], call_.args[0], *body);
  }

  Builder& builder_;
  const Call& call_;
  std::map<std::string, const FunctionDef*> defs_;
};

void Inline(Builder& builder, Block& block, std::set<const Stmt*>& inlined) {
  Block out;
  for (Stmt* statement : block) {
    const auto* line = statement->As<ExprStmt>();
    const std::string_view name =
        line ? builder.OperatorCalledBy(*line->value) : "";
    if (name == "if_" || name == "while_" || name == "for_") {
      const OutlinedStatement parts(builder, *line->value->As<Call>(), out);
      if (Stmt* restored = parts.Restore(name)) {
        out.resize(out.size() - parts.def_count());
        statement = restored;
        inlined.insert(restored);
      }
    }
    ForEachBlock(*statement,
                 [&](Block& inner) { Inline(builder, inner, inlined); });
    out.push_back(statement);
  }
  block = std::move(out);
}

}  // namespace

std::set<const Stmt*> InlineStatements(Builder& builder, Block& body) {
  std::set<const Stmt*> inlined;
  Inline(builder, body, inlined);
  return inlined;
}

}  // namespace wick::source
