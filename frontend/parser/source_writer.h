#ifndef WICK_FRONTEND_PARSER_SOURCE_WRITER_H_
#define WICK_FRONTEND_PARSER_SOURCE_WRITER_H_

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/syntax/operators.h"
#include "ir/syntax/tree.h"

namespace wick::parser {

// Builds source text, with one Emit for each type of node.
class SourceWriter {
 public:
  // An expression for a place that takes none looser than `loosest`. If it is
  // looser, it gets parentheses. A plain Expr* stands at kConditional.
  struct Operand {
    const syntax::Expr* expr;
    syntax::Precedence loosest;
  };
  struct Identifier {
    std::string_view name;
  };

  // Offsets into the text.
  struct Span {
    const syntax::Node* node;
    size_t begin;
    size_t end;
  };

  // `spans`, unless it is null, gets the entries of PrintWithRanges.
  explicit SourceWriter(std::vector<Span>* spans = nullptr) : spans_(spans) {}

  // Writes text, nodes, operands, identifiers and lists of them in turn.
  template <typename... Parts>
  void Write(const Parts&... parts) {
    (Put(parts), ...);
  }

  void WriteNode(const syntax::Node& node);  // Never in parentheses.
  std::string Finish() && { return std::move(text_); }

 private:
  // Writes nothing the first time, and then its text.
  struct Separator {
    std::string_view text = ", ";
    mutable bool used = false;
  };

  // source_writer.cc
  void EndSpan(const syntax::Node& node, size_t begin);
  void InsertSpace(size_t offset);
  void Put(std::string_view text) { text_ += text; }
  void Put(const Identifier& identifier);
  void Put(const Separator& separator);
  void Put(const syntax::Node* node) { WriteNode(*node); }
  void Put(const syntax::Expr* expr);
  void Put(const Operand& operand);
  template <typename T>
  void Put(const std::vector<T*>& nodes) {
    const Separator comma;
    for (const T* node : nodes) Write(comma, node);
  }
  // Write nothing if the last part is absent.
  void WriteOptional(
      std::string_view prefix, const syntax::Expr* expr,
      syntax::Precedence loosest = syntax::Precedence::kConditional);
  void WriteOptional(std::string_view prefix, std::string_view name);

  // write_expressions.cc
  static syntax::Precedence PrecedenceOf(const syntax::Expr& expr);
  void WriteArguments(const std::vector<syntax::Expr*>& args,
                      const std::vector<syntax::Keyword*>& keywords);
  void WriteParameter(const syntax::Arg& parameter, const syntax::Expr* value);
  void WriteClauses(const std::vector<syntax::Comprehension*>& clauses);
  void Emit(const syntax::Arg& node);
  void Emit(const syntax::Arguments& node);
  void Emit(const syntax::Keyword& node);
  void Emit(const syntax::Comprehension& node);
  void Emit(const syntax::BoolOp& node);
  void Emit(const syntax::NamedExpr& node);
  void Emit(const syntax::BinOp& node);
  void Emit(const syntax::UnaryOp& node);
  void Emit(const syntax::Lambda& node);
  void Emit(const syntax::IfExp& node);
  void Emit(const syntax::Dict& node);
  void Emit(const syntax::Set& node);
  void Emit(const syntax::ComprehensionFields& node);
  void Emit(const syntax::DictComp& node);
  void Emit(const syntax::Await& node);
  void Emit(const syntax::Yield& node);
  void Emit(const syntax::YieldFrom& node);
  void Emit(const syntax::Compare& node);
  void Emit(const syntax::Call& node);
  void Emit(const syntax::JoinedStr& node);
  void Emit(const syntax::FormattedValue& node);
  void Emit(const syntax::Constant& node);
  void Emit(const syntax::Attribute& node);
  void Emit(const syntax::Subscript& node);
  void Emit(const syntax::Starred& node);
  void Emit(const syntax::Name& node);
  void Emit(const syntax::List& node);
  void Emit(const syntax::Tuple& node);
  void Emit(const syntax::Slice& node);

  // write_patterns.cc
  void Emit(const syntax::MatchValue& node);
  void Emit(const syntax::MatchSingleton& node);
  void Emit(const syntax::MatchSequence& node);
  void Emit(const syntax::MatchMapping& node);
  void Emit(const syntax::MatchClass& node);
  void Emit(const syntax::MatchStar& node);
  void Emit(const syntax::MatchAs& node);
  void Emit(const syntax::MatchOr& node);
  void WriteClosedPattern(const syntax::Pattern& pattern);

  // write_statements.cc
  template <typename... Parts>
  void StartLine(const Parts&... parts) {
    text_.append(indent_, ' ');
    Write(parts...);
  }
  void WriteStatements(const syntax::Block& block);
  void WriteBody(const syntax::Block& block);  // From the colon.
  void WriteClause(std::string_view keyword, const syntax::Block& block);
  void WriteDecorators(const std::vector<syntax::Expr*>& decorators);
  void WriteTypeParams(const std::vector<syntax::TypeParam*>& params);
  void WriteDeclaration(std::string_view keyword,
                        const std::vector<std::string>& names);
  void Emit(const syntax::Module& node);
  void Emit(const syntax::TypeParam& node);
  void Emit(const syntax::Alias& node);
  void Emit(const syntax::WithItem& node);
  void Emit(const syntax::ExceptHandler& node);
  void Emit(const syntax::MatchCase& node);
  void Emit(const syntax::FunctionFields& node);
  void Emit(const syntax::ClassDef& node);
  void Emit(const syntax::Return& node);
  void Emit(const syntax::Delete& node);
  void Emit(const syntax::Assign& node);
  void Emit(const syntax::TypeAlias& node);
  void Emit(const syntax::AugAssign& node);
  void Emit(const syntax::AnnAssign& node);
  void Emit(const syntax::ForFields& node);
  void Emit(const syntax::While& node);
  void Emit(const syntax::If& node);
  void Emit(const syntax::WithFields& node);
  void Emit(const syntax::Match& node);
  void Emit(const syntax::Raise& node);
  void Emit(const syntax::TryFields& node);
  void Emit(const syntax::Assert& node);
  void Emit(const syntax::Import& node);
  void Emit(const syntax::ImportFrom& node);
  void Emit(const syntax::Global& node);
  void Emit(const syntax::Nonlocal& node);
  void Emit(const syntax::ExprStmt& node);
  void Emit(const syntax::Pass& node);
  void Emit(const syntax::Break& node);
  void Emit(const syntax::Continue& node);
  void WriteHandler(const syntax::ExceptHandler& handler, bool star);

  std::vector<Span>* spans_;
  std::string text_;
  int indent_ = 0;  // In spaces.
};

}  // namespace wick::parser

#endif  // WICK_FRONTEND_PARSER_SOURCE_WRITER_H_
