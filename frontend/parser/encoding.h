#ifndef WICK_FRONTEND_PARSER_ENCODING_H_
#define WICK_FRONTEND_PARSER_ENCODING_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "frontend/parser/source.h"

namespace wick::parser {

// Decodes the bytes of a file by its byte order mark or its coding line (PEP
// 263), or else as UTF-8. UTF-8 is not validated here: like CPython's `import`,
// the tokenizer allows any bytes in a comment.
absl::StatusOr<Source> DecodeSource(std::string_view bytes,
                                    std::string_view file);

}  // namespace wick::parser

#endif  // WICK_FRONTEND_PARSER_ENCODING_H_
