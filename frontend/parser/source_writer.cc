#include "frontend/parser/source_writer.h"

#include <type_traits>

#include "frontend/parser/token.h"
#include "ir/syntax/walk.h"

namespace wick::parser {

void SourceWriter::WriteNode(const syntax::Node& node) {
  syntax::Dispatch(node, [this]<typename T>(const T& typed) {
    const size_t begin = text_.size();
    if constexpr (std::is_base_of_v<syntax::Stmt, T>) EndSpan(typed, begin);
    Emit(typed);
    if constexpr (std::is_base_of_v<syntax::Expr, T> ||
                  std::is_base_of_v<syntax::Pattern, T>) {
      EndSpan(typed, begin);
    }
  });
}

void SourceWriter::EndSpan(const syntax::Node& node, size_t begin) {
  if (spans_ != nullptr) spans_->push_back({&node, begin, text_.size()});
}

void SourceWriter::InsertSpace(size_t offset) {
  text_.insert(offset, " ");
  if (spans_ == nullptr) return;
  for (auto span = spans_->rbegin();
       span != spans_->rend() && span->begin >= offset; ++span) {
    ++span->begin;
    ++span->end;
  }
}

void SourceWriter::Put(const Identifier& identifier) {
  std::string_view name = identifier.name;
  if (!name.empty() && KeywordOrName(name) != TokenKind::kName) {
    // Only normalization makes such a name. With its first letter in fullwidth
    // form, it is no keyword and normalizes to the same name.
    const int code = name.front() + (U'\uFF41' - 'a');
    text_ += {'\xEF', static_cast<char>(0x80 | ((code >> 6) & 0x3F)),
              static_cast<char>(0x80 | (code & 0x3F))};
    name.remove_prefix(1);
  }
  text_ += name;
}

void SourceWriter::Put(const Separator& separator) {
  if (std::exchange(separator.used, true)) text_ += separator.text;
}

void SourceWriter::Put(const syntax::Expr* expr) {
  Put(Operand{expr, syntax::Precedence::kConditional});
}

void SourceWriter::Put(const Operand& operand) {
  const bool parenthesize = PrecedenceOf(*operand.expr) < operand.loosest;
  if (parenthesize) text_ += '(';
  WriteNode(*operand.expr);
  if (parenthesize) text_ += ')';
  if (parenthesize && spans_ != nullptr && operand.expr->Is<syntax::Tuple>()) {
    --spans_->back().begin;
    ++spans_->back().end;
  }
}

void SourceWriter::WriteOptional(std::string_view prefix,
                                 const syntax::Expr* expr,
                                 syntax::Precedence loosest) {
  if (expr != nullptr) Write(prefix, Operand{expr, loosest});
}

void SourceWriter::WriteOptional(std::string_view prefix,
                                 std::string_view name) {
  if (!name.empty()) Write(prefix, Identifier{name});
}

}  // namespace wick::parser
