#ifndef WICK_FRONTEND_PARSER_GRAMMAR_H_
#define WICK_FRONTEND_PARSER_GRAMMAR_H_

#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "frontend/parser/literals.h"
#include "frontend/parser/token.h"
#include "frontend/parser/token_cursor.h"
#include "ir/syntax/operators.h"
#include "ir/syntax/tree.h"

namespace wick::parser {

// Python's grammar by recursive descent, one function per rule. A rule starts
// at its first token and returns a node even after a failure.
class Grammar : public TokenCursor {
 public:
  Grammar(std::span<const Token> tokens, syntax::Arena& arena)
      : TokenCursor(tokens), arena_(arena) {}

  syntax::Module* ParseModule();

 private:
  using Block = syntax::Block;
  using Expr = syntax::Expr;
  using Exprs = std::vector<Expr*>;
  using Pattern = syntax::Pattern;
  using Stmt = syntax::Stmt;
  using Rule = Expr* (Grammar::*)();

  // Makes a node that reaches from `first` to the last token taken.
  template <typename T, typename... Values>
  T* New(const Token& first, Values&&... values) {
    return arena_.New<T>(RangeFrom(first), std::forward<Values>(values)...);
  }
  // Extends a node that was made before its parts to the last token taken.
  template <typename T>
  T* Finish(const Token& first, T* node) {
    node->range = RangeFrom(first);
    return node;
  }
  // Reads items up to and including `closer`. A comma may follow the last.
  template <typename ParseItem>
  void ParseItemsUntil(TokenKind closer, const ParseItem& parse_item) {
    while (!At(closer)) {
      parse_item();
      if (!Accept(TokenKind::kComma)) break;
    }
    Expect(closer);
  }

  // compound_statements.cc
  void ParseStatement(Block& block);
  Stmt* ParseCompoundStatement();  // Null if the statement is simple.
  Block ParseBlock();              // From the colon.
  Block ParseElse();
  Stmt* ParseIf();
  Stmt* ParseWhile();
  Stmt* ParseFor();
  Stmt* ParseWith();
  std::vector<syntax::WithItem*> ParseParenthesizedWithItems();
  syntax::WithItem* ParseWithItem();
  Stmt* ParseTry();
  syntax::ExceptHandler* ParseExceptHandler(bool star);
  Stmt* ParseMatch();
  syntax::MatchCase* ParseCase();

  // definitions.cc
  Stmt* ParseDefinition();
  Stmt* ParseFunction(Exprs decorators);
  Stmt* ParseClass(Exprs decorators);
  Stmt* ParseTypeAlias();
  Expr* ParseLambda();
  syntax::Arguments* ParseParameters(TokenKind closer);
  void ParseNamedParameter(syntax::Arguments& all, bool keyword_only,
                           Rule annotation);
  syntax::Arg* ParseParameter(Rule annotation);
  std::vector<syntax::TypeParam*> ParseTypeParams();
  syntax::TypeParam* ParseTypeParam();

  // simple_statements.cc
  void ParseSimpleStatements(Block& block);
  Stmt* ParseSimpleStatement();
  Stmt* ParseAssignmentOrExpression();
  Stmt* ParseDelete();
  Stmt* ParseRaise();
  Stmt* ParseAssert();
  Stmt* ParseImport();
  Stmt* ParseImportFrom();
  syntax::Alias* ParseAlias(bool dotted);
  std::string ParseDottedName();
  std::vector<std::string> ParseNames();

  // expressions.cc
  bool AtExpression() const;
  Expr* ParseYieldOrExpressions();
  Expr* ParseExpressions();  // `a, *b` without parentheses.
  Expr* ParseBareTuple(Rule element);
  Expr* ParseStarExpression();
  Expr* ParseStarNamedExpression();
  Expr* ParseStarred(Rule operand);
  Expr* ParseNamedExpression();
  Expr* ParseExpression();
  Expr* ParseBitOr();
  Expr* ParseOperation(syntax::Precedence loosest);
  Expr* ParseOperand(syntax::Precedence loosest);
  Expr* ParseBoolOp(const Token& first, Expr* left, syntax::BoolOperator op);
  Expr* ParseComparison(const Token& first, Expr* left);
  std::optional<syntax::CompareOperator> AcceptCompareOperator();
  Expr* ParseTargets();
  Expr* ParseTarget();
  Expr* MakeTarget(Expr* expr, syntax::Context context);
  void MakeSingleTarget(Expr* expr);

  // primaries.cc
  Expr* ParsePrimary();
  Expr* ParseAttribute(const Token& first, Expr* value);
  void ParseArguments(Exprs& args, std::vector<syntax::Keyword*>& keywords,
                      bool allow_generator);
  Expr* ParseSubscript(const Token& first, Expr* value);
  Expr* ParseSlice();
  Expr* ParseAtom();
  Expr* ParseName(syntax::Context context);
  Expr* ParseParenthesized();
  Expr* ParseListDisplay();
  Expr* ParseBraceDisplay();
  Expr* ParseDict(const Token& first, Expr* first_key);
  Exprs ParseElementsAfter(Expr* element, TokenKind closer);
  bool AtComprehension() const;
  std::vector<syntax::Comprehension*> ParseComprehensions(const Expr& element);

  // strings.cc
  Expr* ParseStrings();
  Expr* ParsePlainStrings();
  Expr* ParseFString();
  void ParseFStringValues(const Quoting& quoting, bool in_spec, Exprs& values);
  void ParseField(const Quoting& quoting, bool in_spec, Exprs& values);
  void AppendDebugText(const Token& brace, const Quoting& quoting, bool in_spec,
                       Exprs& values);

  // patterns.cc
  Pattern* ParseCasePattern();
  Pattern* ParseStarOrPattern();
  Pattern* ParsePattern();
  Pattern* ParseOrPattern();
  Pattern* ParseClosedPattern();
  Pattern* ParseNamePattern();
  Pattern* ParseClassPattern(const Token& first, Expr* cls);
  Pattern* ParseSequencePattern(TokenKind closer);
  Pattern* ParseMappingPattern();
  Pattern* RefuseStar(Pattern* pattern);
  Expr* ParsePatternLiteral();
  Expr* ParseDottedValue();
  std::string ParseCaptureName();

  syntax::Arena& arena_;
};

}  // namespace wick::parser

#endif  // WICK_FRONTEND_PARSER_GRAMMAR_H_
