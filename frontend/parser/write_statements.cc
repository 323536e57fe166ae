#include <string>
#include <string_view>
#include <vector>

#include "frontend/parser/source_writer.h"

namespace wick::parser {

using namespace syntax;  // This file names nearly every kind of node.

using enum Precedence;

namespace {

constexpr int kIndentWidth = 4;

// The loosest form for a condition, where `:=` may stand bare but no tuple may.
SourceWriter::Operand Condition(const Expr* test) {
  return {test, test->Is<NamedExpr>() ? kNamed : kConditional};
}

}  // namespace

void SourceWriter::WriteStatements(const Block& block) {
  for (const Stmt* statement : block) Write(statement);
}

void SourceWriter::WriteBody(const Block& block) {
  Write(":\n");
  indent_ += kIndentWidth;
  if (block.empty()) StartLine("pass\n");
  WriteStatements(block);
  indent_ -= kIndentWidth;
}

// An `else` or a `finally`, which is left out if empty.
void SourceWriter::WriteClause(std::string_view keyword, const Block& block) {
  if (block.empty()) return;
  StartLine(keyword);
  WriteBody(block);
}

void SourceWriter::WriteDecorators(const std::vector<Expr*>& decorators) {
  for (const Expr* decorator : decorators) StartLine("@", decorator, "\n");
}

void SourceWriter::WriteTypeParams(const std::vector<TypeParam*>& params) {
  if (!params.empty()) Write("[", params, "]");
}

void SourceWriter::WriteDeclaration(std::string_view keyword,
                                    const std::vector<std::string>& names) {
  const Separator comma;
  StartLine(keyword, " ");
  for (const std::string& name : names) Write(comma, Identifier{name});
  Write("\n");
}

void SourceWriter::WriteHandler(const ExceptHandler& handler, bool star) {
  EndSpan(handler, text_.size());
  StartLine(star ? "except*" : "except");
  WriteOptional(" ", handler.type);
  WriteOptional(" as ", handler.name);
  WriteBody(handler.body);
}

void SourceWriter::Emit(const Module& node) { WriteStatements(node.body); }

void SourceWriter::Emit(const TypeParam& node) {
  if (node.Is<TypeVarTuple>()) Write("*");
  if (node.Is<ParamSpec>()) Write("**");
  Write(Identifier{node.name});
  if (const auto* variable = node.As<TypeVar>()) {
    WriteOptional(": ", variable->bound);
  }
  WriteOptional(" = ", node.default_value);
}

void SourceWriter::Emit(const Alias& node) {
  Write(Identifier{node.name});
  WriteOptional(" as ", node.asname);
}

void SourceWriter::Emit(const WithItem& node) {
  Write(node.context_expr);
  WriteOptional(" as ", node.optional_vars);
}

void SourceWriter::Emit(const ExceptHandler& node) {
  WriteHandler(node, /*star=*/false);
}

void SourceWriter::Emit(const MatchCase& node) {
  StartLine("case ", node.pattern);
  if (node.guard != nullptr) Write(" if ", Condition(node.guard));
  WriteBody(node.body);
}

void SourceWriter::Emit(const FunctionFields& node) {
  WriteDecorators(node.decorator_list);
  StartLine(node.Is<AsyncFunctionDef>() ? "async def " : "def ",
            Identifier{node.name});
  WriteTypeParams(node.type_params);
  Write("(", node.args, ")");
  WriteOptional(" -> ", node.returns);
  WriteBody(node.body);
}

void SourceWriter::Emit(const ClassDef& node) {
  WriteDecorators(node.decorator_list);
  StartLine("class ", Identifier{node.name});
  WriteTypeParams(node.type_params);
  if (!node.bases.empty() || !node.keywords.empty()) {
    WriteArguments(node.bases, node.keywords);
  }
  WriteBody(node.body);
}

void SourceWriter::Emit(const Return& node) {
  StartLine("return");
  WriteOptional(" ", node.value, kTuple);
  Write("\n");
}

void SourceWriter::Emit(const Delete& node) {
  StartLine("del ", node.targets, "\n");
}

void SourceWriter::Emit(const Assign& node) {
  StartLine();
  for (const Expr* target : node.targets) Write(Operand{target, kTuple}, " = ");
  Write(Operand{node.value, kYield}, "\n");
}

void SourceWriter::Emit(const TypeAlias& node) {
  StartLine("type ", node.name);
  WriteTypeParams(node.type_params);
  Write(" = ", node.value, "\n");
}

void SourceWriter::Emit(const AugAssign& node) {
  StartLine(node.target, " ", Spelling(node.op), "= ",
            Operand{node.value, kYield}, "\n");
}

void SourceWriter::Emit(const AnnAssign& node) {
  const bool parenthesize = !node.simple && node.target->Is<Name>();
  StartLine(parenthesize ? "(" : "", node.target, parenthesize ? "): " : ": ",
            node.annotation);
  WriteOptional(" = ", node.value, kYield);
  Write("\n");
}

void SourceWriter::Emit(const ForFields& node) {
  StartLine(node.Is<AsyncFor>() ? "async for " : "for ",
            Operand{node.target, kTuple}, " in ", node.iter);
  WriteBody(node.body);
  WriteClause("else", node.orelse);
}

void SourceWriter::Emit(const While& node) {
  StartLine("while ", Condition(node.test));
  WriteBody(node.body);
  WriteClause("else", node.orelse);
}

void SourceWriter::Emit(const If& node) {
  for (const If* rung = &node;; rung = rung->orelse[0]->As<If>()) {
    if (rung != &node) EndSpan(*rung, text_.size());
    StartLine(rung == &node ? "if " : "elif ", Condition(rung->test));
    WriteBody(rung->body);
    if (rung->orelse.size() != 1 || !rung->orelse[0]->Is<If>()) {
      return WriteClause("else", rung->orelse);
    }
  }
}

void SourceWriter::Emit(const WithFields& node) {
  // `with (a, b):` would be two items.
  const bool parenthesize = node.items.size() == 1 &&
                            node.items[0]->optional_vars == nullptr &&
                            node.items[0]->context_expr->Is<Tuple>();
  StartLine(node.Is<AsyncWith>() ? "async with " : "with ",
            parenthesize ? "(" : "", node.items, parenthesize ? ")" : "");
  WriteBody(node.body);
}

void SourceWriter::Emit(const Match& node) {
  StartLine("match ", Condition(node.subject), ":\n");
  indent_ += kIndentWidth;
  for (const MatchCase* arm : node.cases) Write(arm);
  indent_ -= kIndentWidth;
}

void SourceWriter::Emit(const Raise& node) {
  StartLine("raise");
  WriteOptional(" ", node.exc);
  WriteOptional(" from ", node.cause);
  Write("\n");
}

void SourceWriter::Emit(const TryFields& node) {
  StartLine("try");
  WriteBody(node.body);
  for (const ExceptHandler* handler : node.handlers) {
    WriteHandler(*handler, node.Is<TryStar>());
  }
  WriteClause("else", node.orelse);
  if (node.handlers.empty() || !node.finalbody.empty()) {
    StartLine("finally");
    WriteBody(node.finalbody);
  }
}

void SourceWriter::Emit(const Assert& node) {
  StartLine("assert ", node.test);
  WriteOptional(", ", node.msg);
  Write("\n");
}

void SourceWriter::Emit(const Import& node) {
  StartLine("import ", node.names, "\n");
}

void SourceWriter::Emit(const ImportFrom& node) {
  StartLine("from ", std::string(node.level, '.'), Identifier{node.module},
            " import ", node.names, "\n");
}

void SourceWriter::Emit(const Global& node) {
  WriteDeclaration("global", node.names);
}

void SourceWriter::Emit(const Nonlocal& node) {
  WriteDeclaration("nonlocal", node.names);
}

void SourceWriter::Emit(const ExprStmt& node) {
  StartLine(Operand{node.value, kYield}, "\n");
}

void SourceWriter::Emit(const Pass&) { StartLine("pass\n"); }

void SourceWriter::Emit(const Break&) { StartLine("break\n"); }

void SourceWriter::Emit(const Continue&) { StartLine("continue\n"); }

}  // namespace wick::parser
