#include "frontend/parser/source_writer.h"

#include "frontend/parser/token.h"
#include "ir/syntax/walk.h"

namespace wick::parser {

void SourceWriter::WriteNode(const syntax::Node& node) {
  syntax::Dispatch(node, [this](const auto& typed) { Emit(typed); });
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
