#include "passes/source/autowrap/variables.h"

#include <algorithm>
#include <span>
#include <string_view>
#include <utility>

#include "ir/syntax/walk.h"

namespace wick::pieces {

using namespace syntax;

namespace {

// These go through their argument at once, and neither change nor keep it.
constexpr std::string_view kConsumers[] = {"all",    "any", "dict", "len",
                                           "list",   "max", "min",  "set",
                                           "sorted", "sum", "tuple"};
constexpr std::string_view kViewers[] = {"enumerate", "isinstance", "reversed",
                                         "zip"};
constexpr std::string_view kReadingMethods[] = {
    "copy", "count", "get", "index", "items", "keys", "values"};

bool IsOneOf(const Expr& expr, std::span<const std::string_view> names) {
  return expr.Is<Name>() && std::ranges::count(names, expr.As<Name>()->id) > 0;
}

bool IsFromTorch(const Expr& called) {
  if (const auto* member = called.As<Attribute>()) {
    return IsFromTorch(*member->value);
  }
  return called.Is<Name>() && called.As<Name>()->id == "torch";
}

bool OnlyReads(const Node& parent, const Node& child) {
  if (const auto* item = parent.As<Subscript>()) {
    return item->ctx == Context::kLoad || &child != item->value;
  }
  if (const auto* member = parent.As<Attribute>()) {
    return std::ranges::count(kReadingMethods, member->attr) > 0;
  }
  if (const auto* call = parent.As<Call>()) {
    return IsOneOf(*call->func, kConsumers) || IsOneOf(*call->func, kViewers) ||
           IsFromTorch(*call->func);
  }
  if (const auto* keyword = parent.As<Keyword>()) return keyword->arg.empty();
  if (const auto* choice = parent.As<IfExp>()) return &child == choice->test;
  switch (parent.kind) {
    case Kind::kAssert:
    case Kind::kBinOp:
    case Kind::kCompare:
    case Kind::kComprehension:
    case Kind::kFor:
    case Kind::kFormattedValue:
    case Kind::kIf:
    case Kind::kStarred:
    case Kind::kUnaryOp:
    case Kind::kWhile:
      return true;
    default:
      return false;
  }
}

}  // namespace

Variables::Variables(const FunctionDef& function) {
  Collect(function);
  scope_ = ScopeOf(function, at_once_);
  liveness_.emplace(function, at_once_);
  definite_.emplace(function);
}

Variables::Variables(const Lambda& function) { Collect(function); }

void Variables::Collect(const Node& node) {
  const auto* name = node.As<Name>();
  if (name && name->ctx != Context::kLoad) assignments_.push_back(*name);
  if (const auto* call = node.As<Call>();
      call && IsOneOf(*call->func, kConsumers)) {
    at_once_.insert(call->args.begin(), call->args.end());
    for (const Keyword* keyword : call->keywords) {
      if (keyword->arg == "key") at_once_.insert(keyword->value);
    }
  }
  ForEachChild(node, [this](const Node& child) { Collect(child); });
}

Exchange Variables::ExchangeOf(const Block& statements, const Stmt* loop,
                               const NameSet& head_names) const {
  const NameUses uses = NamesOf(statements, at_once_);
  NameSet written = uses.assigned;
  AddAll(written, uses.deleted);
  NameSet before = liveness_->Before(*statements.front());
  NameSet after = loop ? liveness_->BetweenTurns(*loop)
                       : liveness_->After(*statements.back());
  AddAll(before, head_names);
  AddAll(before, scope_.nonlocals);
  AddAll(after, scope_.nonlocals);

  Exchange exchange;
  exchange.globals = Intersection(written, scope_.globals);
  exchange.outputs = Intersection(written, after);
  exchange.shared = Intersection(written, before);
  AddAll(exchange.shared, exchange.outputs);
  exchange.unneeded = exchange.shared;
  RemoveAll(exchange.unneeded, before);
  exchange.unbound = Intersection(exchange.shared, scope_.locals);
  RemoveAll(exchange.unbound,
            {scope_.parameters.begin(), scope_.parameters.end()});
  NameSet sure = loop ? definite_->Before(*statements.front())
                      : definite_->After(*statements.back());
  RemoveAll(sure, uses.deleted);
  exchange.unsure = exchange.outputs;
  RemoveAll(exchange.unsure, sure);
  return exchange;
}

bool Variables::MakesStaleClosure(const Node& code,
                                  const SourceRange& from) const {
  const NameUses uses = NamesOf(code, at_once_);
  return !uses.written_by_closures.empty() ||
         std::ranges::any_of(assignments_, [&](const Name& name) {
           return uses.captured.contains(name.id) &&
                  std::pair(name.range.line, name.range.column) >=
                      std::pair(from.line, from.column);
         });
}

NameSet MayChangeContainers(const Node& code) {
  NameSet names;
  if (const auto* name = code.As<Name>()) names.insert(name->id);
  ForEachChild(code, [&](const Node& child) {
    if (child.Is<Name>() && OnlyReads(code, child)) return;
    AddAll(names, MayChangeContainers(child));
  });
  return names;
}

}  // namespace wick::pieces
