#ifndef WICK_FRONTEND_PARSER_UNICODE_H_
#define WICK_FRONTEND_PARSER_UNICODE_H_

#include <cstddef>
#include <string>
#include <string_view>

namespace wick::parser {

// The bytes in the first character of `text`, or 0 if it is not valid UTF-8.
size_t CharacterLength(std::string_view text);

// The bytes in the longest identifier that `text` starts with, by Unicode's
// XID_Start and XID_Continue.
size_t IdentifierLength(std::string_view text);

// The NFKC form of a valid identifier, which is the name that Python binds.
std::string NormalizeIdentifier(std::string_view identifier);

}  // namespace wick::parser

#endif  // WICK_FRONTEND_PARSER_UNICODE_H_
