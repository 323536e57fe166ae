#include "frontend/parser/parser.h"

#include <utility>
#include <vector>

#include "frontend/parser/encoding.h"
#include "frontend/parser/grammar.h"
#include "frontend/parser/limits.h"
#include "frontend/parser/source.h"
#include "frontend/parser/tokenizer.h"
#include "ir/support/status_macros.h"
#include "ir/syntax/walk.h"

namespace wick::parser {
namespace {

// Loops build chains and ladders, so they can be deeper than the parser's
// calls.
absl::Status CheckDepth(const syntax::Module& root, const Source& source) {
  std::vector<std::pair<const syntax::Node*, int>> pending = {{&root, 1}};
  while (!pending.empty()) {
    const syntax::Node& node = *pending.back().first;
    const int depth = pending.back().second;
    pending.pop_back();
    if (depth > kMaxDepth) {
      return source.Error(node.range.line, node.range.column, TooDeepMessage());
    }
    syntax::ForEachChild(node, [&](const syntax::Node& child) {
      pending.emplace_back(&child, depth + 1);
    });
  }
  return absl::OkStatus();
}

absl::StatusOr<syntax::Tree> ParseSource(const Source& source) {
  WICK_ASSIGN_OR_RETURN(const std::vector<Token> tokens, Tokenize(source));
  syntax::Tree tree;
  Grammar grammar(tokens, tree.arena);
  tree.root = grammar.ParseModule();
  if (const auto& failure = grammar.failure()) {
    return source.Error(failure->range.line, failure->range.column,
                        failure->what);
  }
  WICK_RETURN_IF_ERROR(CheckDepth(*tree.root, source));
  return tree;
}

}  // namespace

absl::StatusOr<syntax::Tree> Parse(std::string_view bytes,
                                   std::string_view file) {
  WICK_ASSIGN_OR_RETURN(const Source source, DecodeSource(bytes, file));
  return ParseSource(source);
}

absl::StatusOr<syntax::Tree> ParseDecoded(std::string_view text,
                                          std::string_view file) {
  return ParseSource(Source(text, file));
}

}  // namespace wick::parser
