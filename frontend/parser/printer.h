#ifndef WICK_FRONTEND_PARSER_PRINTER_H_
#define WICK_FRONTEND_PARSER_PRINTER_H_

#include <string>
#include <vector>

#include "ir/syntax/node.h"

namespace wick::parser {

// Python source for any node, in UTF-8. Each line of a module or a statement
// ends in a newline; an expression has none of its own.
//
// Parentheses follow from precedence and an empty body prints as `pass`, so
// trees that passes have built print correctly too. Literals keep their
// spelling. It recurses once per level of the tree.
std::string Print(const syntax::Node& node);

// Where a node was printed, and the range that the node itself holds.
struct PrintedRange {
  // The printed range of a statement or a handler is empty, and on its first
  // line. That of a tuple includes its parentheses, as in CPython.
  syntax::SourceRange printed;
  syntax::SourceRange original;
};

// The same text as Print gives. Appends an entry to `ranges` for each
// statement, handler, expression and pattern.
std::string PrintWithRanges(const syntax::Node& node,
                            std::vector<PrintedRange>& ranges);

}  // namespace wick::parser

#endif  // WICK_FRONTEND_PARSER_PRINTER_H_
