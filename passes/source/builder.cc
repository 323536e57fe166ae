#include "passes/source/builder.h"

#include <algorithm>
#include <type_traits>

#include "absl/strings/str_cat.h"
#include "ir/syntax/walk.h"

namespace wick::source {

using namespace syntax;

namespace {

constexpr char kPrefix[] = "_wick";
constexpr char kOperatorsModule[] = "wick.operators";

SourceRange StartOf(const SourceRange& range) {
  return {range.line, range.column, range.line, range.column};
}

bool IsDeclaration(const Stmt* statement) {
  const auto* import = statement->As<ImportFrom>();
  return statement->Is<Global>() || statement->Is<Nonlocal>() ||
         (import != nullptr && import->module == "__future__");
}

}  // namespace

Builder::Builder(Tree& tree) : tree_(tree) {
  CollectNames(*tree.root);
  AddAll(taken_, bound_);
  for (const Stmt* statement : tree.root->body) {
    operators_ = OperatorsImportedBy(*statement);
    is_imported_ = !operators_.empty();
    if (is_imported_) return;
  }
  operators_ = taken_.contains(kPrefix) ? FreshName("operators") : kPrefix;
}

void Builder::CollectNames(const Node& node) {
  Dispatch(node, [this]<typename T>(const T& typed) {
    if constexpr (std::is_same_v<T, Name>) {
      (typed.ctx == Context::kLoad ? taken_ : bound_).insert(typed.id);
    } else if constexpr (std::is_same_v<T, Arg>) {
      bound_.insert(typed.arg);
    } else if constexpr (std::is_same_v<T, Alias>) {
      AddAll(bound_, NamesOf(typed).assigned);
    } else if constexpr (std::is_same_v<T, MatchMapping>) {
      bound_.insert(typed.rest);
    } else if constexpr (std::is_same_v<T, Global> ||
                         std::is_same_v<T, Nonlocal>) {
      taken_.insert(typed.names.begin(), typed.names.end());
    } else if constexpr (requires { typed.name.empty(); }) {
      bound_.insert(typed.name);
    }
  });
  ForEachChild(node, [this](const Node& child) { CollectNames(child); });
}

std::string Builder::FreshName(std::string_view stem) {
  int& number = last_numbers_[std::string(stem)];
  while (true) {
    std::string name = absl::StrCat(kPrefix, "_", stem, "_", ++number);
    if (taken_.insert(name).second) return name;
  }
}

bool Builder::IsGeneratedName(std::string_view name) {
  return name.starts_with(kPrefix);
}

Expr* Builder::Load(const Range& range, const std::string& name) {
  return New<Name>(range, name);
}

Expr* Builder::Literal(const Range& range, ConstantKind kind) {
  return New<Constant>(range, kind);
}

Expr* Builder::Not(Expr* operand) {
  return New<UnaryOp>(operand->range, UnaryOperator::kNot, operand);
}

Stmt* Builder::Assign(const Range& range, const std::string& name,
                      Expr* value) {
  return New<syntax::Assign>(
      range, std::vector<Expr*>{New<Name>(range, name, Context::kStore)},
      value);
}

Stmt* Builder::SetFlag(const Range& range, const std::string& name,
                       bool value) {
  return Assign(
      range, name,
      Literal(range, value ? ConstantKind::kTrue : ConstantKind::kFalse));
}

Arguments* Builder::Parameters(const Range& range,
                               const std::vector<std::string>& names) {
  auto* parameters = New<Arguments>(range);
  for (const std::string& name : names) {
    parameters->args.push_back(New<Arg>(range, name));
  }
  return parameters;
}

Expr* Builder::Thunk(Expr* body, const std::vector<std::string>& parameters) {
  return New<Lambda>(StartOf(body->range), Parameters(body->range, parameters),
                     body);
}

FunctionDef* Builder::Def(const Range& range, const std::string& name,
                          const std::vector<std::string>& parameters,
                          Block body) {
  return New<FunctionDef>(StartOf(range), name, Parameters(range, parameters),
                          std::move(body));
}

bool Builder::IsGenerated(const Node& function) {
  return function.range == StartOf(function.range);
}

Expr* Builder::Operator(const Range& range, std::string_view name) {
  if (!std::exchange(is_imported_, true)) {
    const Range top = {1, 0, 1, 0};
    Block& body = tree_.root->body;
    body.insert(AfterPreamble(body),
                New<Import>(top, std::vector{New<Alias>(top, kOperatorsModule,
                                                        operators_)}));
  }
  // CPython would put the call on the last line of a longer attribute.
  const Range place = range.line == range.end_line ? range : StartOf(range);
  return New<Attribute>(place, Load(place, operators_), std::string(name));
}

Call* Builder::CallOperator(const Range& range, std::string_view name,
                            std::vector<Expr*> args) {
  return New<Call>(range, Operator(range, name), std::move(args));
}

std::string_view Builder::OperatorCalledBy(const Node& node) const {
  const auto* call = node.As<Call>();
  const auto* attribute = call ? call->func->As<Attribute>() : nullptr;
  const auto* module = attribute ? attribute->value->As<Name>() : nullptr;
  if (module == nullptr || module->id != operators_) return {};
  return attribute->attr;
}

std::string_view OperatorsImportedBy(const Stmt& statement) {
  const auto* import = statement.As<Import>();
  if (import == nullptr || import->names.size() != 1) return {};
  const Alias& alias = *import->names[0];
  if (alias.name != kOperatorsModule) return {};
  return alias.asname;
}

bool HasDocstring(const Block& body) {
  const auto* first = body.empty() ? nullptr : body[0]->As<ExprStmt>();
  const auto* text = first ? first->value->As<Constant>() : nullptr;
  return text != nullptr && text->type == ConstantKind::kStr;
}

Block::iterator AfterPreamble(Block& body) {
  return std::find_if_not(body.begin() + (HasDocstring(body) ? 1 : 0),
                          body.end(), IsDeclaration);
}

}  // namespace wick::source
