#include "frontend/parser/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "absl/strings/ascii.h"

namespace wick::parser {
namespace {

const utf8proc_uint8_t* Bytes(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

// Returns the length of the first character, or 0 if there is no valid one.
size_t Decode(std::string_view text, int32_t& code) {
  return std::max<utf8proc_ssize_t>(
      utf8proc_iterate(Bytes(text), text.size(), &code), 0);
}

// ID_Start of Unicode Standard Annex 31, and the underscore.
bool IsIdStart(int32_t code) {
  switch (utf8proc_category(code)) {
    case UTF8PROC_CATEGORY_LU:
    case UTF8PROC_CATEGORY_LL:
    case UTF8PROC_CATEGORY_LT:
    case UTF8PROC_CATEGORY_LM:
    case UTF8PROC_CATEGORY_LO:
    case UTF8PROC_CATEGORY_NL:
      return code != 0x2E2F;  // The one letter in Pattern_Syntax.
    default:                  // Other_ID_Start.
      return code == '_' || code == 0x1885 || code == 0x1886 ||
             code == 0x2118 || code == 0x212E;
  }
}

bool IsIdContinue(int32_t code) {
  switch (utf8proc_category(code)) {
    case UTF8PROC_CATEGORY_MN:
    case UTF8PROC_CATEGORY_MC:
    case UTF8PROC_CATEGORY_ND:
    case UTF8PROC_CATEGORY_PC:
      return true;
    default:  // Other_ID_Continue.
      return IsIdStart(code) || code == 0xB7 || code == 0x387 ||
             (code >= 0x1369 && code <= 0x1371) || code == 0x19DA ||
             code == 0x200C || code == 0x200D || code == 0x30FB ||
             code == 0xFF65;
  }
}

bool HasOnlyIdCharacters(std::string_view text, bool at_start) {
  for (; !text.empty(); at_start = false) {
    int32_t code = 0;
    text.remove_prefix(Decode(text, code));
    if (!(at_start ? IsIdStart(code) : IsIdContinue(code))) return false;
  }
  return true;
}

// The XID characters are the ID characters whose NFKC form is made of ID
// characters too.
bool IsXid(std::string_view character, bool at_start) {
  return HasOnlyIdCharacters(character, at_start) &&
         HasOnlyIdCharacters(NormalizeIdentifier(character), at_start);
}

}  // namespace

size_t CharacterLength(std::string_view text) {
  int32_t code = 0;
  return Decode(text, code);
}

size_t IdentifierLength(std::string_view text) {
  size_t end = 0;
  while (true) {
    const size_t length = CharacterLength(text.substr(end));
    if (length == 0 || !IsXid(text.substr(end, length), end == 0)) return end;
    end += length;
  }
}

std::string NormalizeIdentifier(std::string_view identifier) {
  if (std::ranges::all_of(identifier, absl::ascii_isascii)) {
    return std::string(identifier);
  }
  utf8proc_uint8_t* bytes = nullptr;
  const utf8proc_ssize_t length =
      utf8proc_map(Bytes(identifier), identifier.size(), &bytes,
                   static_cast<utf8proc_option_t>(
                       UTF8PROC_STABLE | UTF8PROC_COMPOSE | UTF8PROC_COMPAT));
  if (length < 0) return std::string(identifier);
  std::string normal(reinterpret_cast<const char*>(bytes), length);
  std::free(bytes);
  return normal;
}

}  // namespace wick::parser
