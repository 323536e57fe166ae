#ifndef WICK_FRONTEND_PARSER_PRINTER_H_
#define WICK_FRONTEND_PARSER_PRINTER_H_

#include <string>

#include "ir/syntax/node.h"

namespace wick::parser {

// Python source for any node, in UTF-8. Each line of a module or a statement
// ends in a newline; an expression has none of its own.
//
// Parentheses follow from precedence and an empty body prints as `pass`, so
// trees that passes have built print correctly too. Literals keep their
// spelling. It recurses once per level of the tree.
std::string Print(const syntax::Node& node);

}  // namespace wick::parser

#endif  // WICK_FRONTEND_PARSER_PRINTER_H_
