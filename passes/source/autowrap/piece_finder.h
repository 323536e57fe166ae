#ifndef WICK_PASSES_SOURCE_AUTOWRAP_PIECE_FINDER_H_
#define WICK_PASSES_SOURCE_AUTOWRAP_PIECE_FINDER_H_

#include <map>

#include "absl/status/status.h"
#include "ir/syntax/statements.h"

namespace wick::pieces {

// Code that can run apart from the function around it.
struct Piece {
  // How far it goes from the node that it starts at.
  enum class Extent {
    kNode,
    kUntilReturn,    // To the end of its block, where the function returns.
    kUntilNextTurn,  // To the end of a loop's body.
  };
  Extent extent = Extent::kNode;
  bool is_whole = false;
};

using Pieces = std::map<const syntax::Node*, Piece>;

// Adds the smallest piece under `root` that holds `range`.
absl::Status AddPieceAround(const syntax::SourceRange& range, bool is_whole,
                            syntax::Node& root, Pieces& pieces);

// The part that a piece evaluates first and once, if that makes a call. It can
// stay outside, where its calls are traced. Null if there is none.
syntax::Expr** HeadOf(syntax::Node& piece);

// Whether the node is, or holds, one of the kind.
bool Contains(const syntax::Node& node, syntax::Kind kind);

}  // namespace wick::pieces

#endif  // WICK_PASSES_SOURCE_AUTOWRAP_PIECE_FINDER_H_
