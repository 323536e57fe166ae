#ifndef WICK_FRONTEND_PARSER_PARSER_H_
#define WICK_FRONTEND_PARSER_PARSER_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "ir/syntax/tree.h"

namespace wick::parser {

// Parses the bytes of a Python 3.10 to 3.13 file, decoded as its byte order
// mark or coding line says. `file` only names it in errors.
//
// Fails with InvalidArgument at a syntax error, or past the limits of
// limits.h. Like `ast.parse`, it leaves alone the rules that CPython checks
// later, such as `return` outside a function.
absl::StatusOr<syntax::Tree> Parse(std::string_view bytes,
                                   std::string_view file);

// The same for text that is already UTF-8, such as a Python `str`. A coding
// line in it means nothing.
absl::StatusOr<syntax::Tree> ParseDecoded(std::string_view text,
                                          std::string_view file);

}  // namespace wick::parser

#endif  // WICK_FRONTEND_PARSER_PARSER_H_
