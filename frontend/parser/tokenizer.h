#ifndef WICK_FRONTEND_PARSER_TOKENIZER_H_
#define WICK_FRONTEND_PARSER_TOKENIZER_H_

#include <vector>

#include "absl/status/statusor.h"
#include "frontend/parser/source.h"
#include "frontend/parser/token.h"

namespace wick::parser {

// Splits `source` into tokens, which point into it. The last is kEnd. Brackets
// are balanced and indents are closed. Comments and blank lines are dropped.
// The fields of an f-string are tokenized like other code, as in PEP 701.
absl::StatusOr<std::vector<Token>> Tokenize(const Source& source);

}  // namespace wick::parser

#endif  // WICK_FRONTEND_PARSER_TOKENIZER_H_
