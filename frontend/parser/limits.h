#ifndef WICK_FRONTEND_PARSER_LIMITS_H_
#define WICK_FRONTEND_PARSER_LIMITS_H_

namespace wick::parser {

// Source that nests past these limits is refused, so code that recurses over a
// parsed tree needs a bounded stack.

// Open brackets. An f-string and each of its open fields count as one each.
inline constexpr int kMaxBrackets = 200;

// Levels of indentation.
inline constexpr int kMaxIndents = 100;

// Nodes on a path down the tree. Each operator of a chain and each `elif` of a
// ladder is one.
inline constexpr int kMaxDepth = 3000;

}  // namespace wick::parser

#endif  // WICK_FRONTEND_PARSER_LIMITS_H_
