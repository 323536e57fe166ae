#include "passes/source/thunks.h"

#include <span>
#include <string_view>

#include "ir/syntax/jumps.h"
#include "ir/syntax/walk.h"

namespace wick::source {

using namespace syntax;

namespace {

std::span<Expr* const> ThunkArguments(std::string_view name, const Call& call) {
  const std::span<Expr* const> args = call.args;
  if (args.empty()) return args;
  if (name == "function") return args.first(1);
  if (name == "for_" || name == "comprehension" || name == "generator" ||
      name == "searched") {
    return args.subspan(1);
  }
  for (const std::string_view lazy :
       {"if_", "while_", "if_exp", "and_", "or_", "both", "either"}) {
    if (name == lazy) return args;
  }
  return {};
}

void Find(const Builder& builder, const Node& node, Thunks& thunks) {
  const std::string_view name = builder.OperatorCalledBy(node);
  if (!name.empty()) {
    const Call& call = *node.As<Call>();
    for (const Expr* thunk : ThunkArguments(name, call)) {
      if (const auto* lambda = thunk->As<Lambda>()) {
        thunks.at_once.insert(lambda);
        if (name == "generator" || name == "searched")
          thunks.at_once.insert(lambda->body);
      } else if (const auto* def = thunk->As<Name>()) {
        (name == "function" ? thunks.bodies : thunks.statements)
            .insert(def->id);
      }
    }
    for (const Keyword* keyword : call.keywords) {
      thunks.at_once.insert(keyword->value);
    }
  }
  ForEachChild(node, [&](const Node& child) { Find(builder, child, thunks); });
}

}  // namespace

bool CanBeThunk(const Expr& expr) {
  return !JumpsOf(expr).suspends && NamesOf(expr).assigned.empty();
}

Expr* WithMovable(Builder& builder, Expr* first,
                  absl::FunctionRef<Expr*(Expr*)> make) {
  if (CanBeThunk(*first)) return make(first);
  const std::string name = builder.FreshName("value");
  Expr* body = make(builder.Load(first->range, name));
  return builder.New<Call>(body->range, builder.Thunk(body, {name}),
                           std::vector{first});
}

Thunks::Thunks(const Builder& builder, const Node& node) {
  Find(builder, node, *this);
}

}  // namespace wick::source
