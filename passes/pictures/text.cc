#include "passes/pictures/text.h"

#include "absl/strings/str_format.h"
#include "utf8proc.h"

namespace wick::pictures {
namespace {

bool IsInvisible(utf8proc_int32_t character) {
  const utf8proc_category_t category = utf8proc_category(character);
  return category == UTF8PROC_CATEGORY_CC || category == UTF8PROC_CATEGORY_CF ||
         category == UTF8PROC_CATEGORY_CN || category == UTF8PROC_CATEGORY_ZL ||
         category == UTF8PROC_CATEGORY_ZP;
}

std::string Escape(utf8proc_int32_t character) {
  if (character == '\n') return "\\n";
  if (character == '\t') return "\\t";
  if (character < 0x80) return absl::StrFormat("\\x%02x", character);
  return character <= 0xffff ? absl::StrFormat("\\u%04x", character)
                             : absl::StrFormat("\\U%08x", character);
}

}  // namespace

std::string Visible(std::string_view bytes, size_t limit) {
  std::string text;
  for (size_t count = 0; !bytes.empty(); ++count) {
    if (count >= limit) return text + "…";
    const auto* data = reinterpret_cast<const utf8proc_uint8_t*>(bytes.data());
    utf8proc_int32_t character = 0;
    const auto length = utf8proc_iterate(
        data, static_cast<utf8proc_ssize_t>(bytes.size()), &character);
    if (length <= 0) {
      absl::StrAppendFormat(&text, "\\x%02x", *data);
    } else if (IsInvisible(character)) {
      text += Escape(character);
    } else {
      text += bytes.substr(0, length);
    }
    bytes.remove_prefix(length <= 0 ? 1 : length);
  }
  return text;
}

}  // namespace wick::pictures
