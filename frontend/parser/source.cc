#include "frontend/parser/source.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "frontend/parser/unicode.h"

namespace wick::parser {
namespace {

// A longer line is shown only this many bytes either side of the error.
constexpr size_t kMaxContext = 160;

std::string_view LineOf(std::string_view text, int line) {
  for (; line > 1 && !text.empty(); --line) {
    text.remove_prefix(text.find('\n') + 1);
  }
  return text.substr(0, text.find('\n'));
}

}  // namespace

Source::Source(std::string_view text, std::string_view file) : file_(file) {
  text_.reserve(text.size() + 1);
  for (size_t end = text.find('\r'); end != std::string_view::npos;
       end = text.find('\r')) {
    text_.append(text.substr(0, end)).push_back('\n');
    text.remove_prefix(end + (text.substr(end, 2) == "\r\n" ? 2 : 1));
  }
  text_.append(text);
  if (!text_.ends_with('\n')) text_.push_back('\n');
}

absl::Status Source::Error(int line, int column, std::string_view what) const {
  const std::string_view text = LineOf(text_, line);
  const size_t caret = column;
  std::string shown;
  std::string margin;
  int character = 1;
  for (size_t at = 0; at < std::min(text.size(), caret + kMaxContext);) {
    const size_t length = CharacterLength(text.substr(at));
    if (at < caret) ++character;
    if (at + kMaxContext >= caret) {
      // The message must be valid UTF-8, even if the source is not.
      shown += length == 0 || text[at] == '\0' ? "?" : text.substr(at, length);
      if (at < caret) margin += text[at] == '\t' ? '\t' : ' ';
    }
    at += std::max<size_t>(length, 1);
  }
  return absl::InvalidArgumentError(
      absl::StrFormat("%s\n  %s:%d:%d\n%6d | %s\n       | %s^", what, file_,
                      line, character, line, shown, margin));
}

absl::Status Source::ErrorAtOffset(size_t offset, std::string_view what) const {
  const std::string_view before = std::string_view(text_).substr(0, offset);
  const size_t line_start = before.rfind('\n') + 1;  // 0 if there is none.
  return Error(1 + std::ranges::count(before, '\n'), before.size() - line_start,
               what);
}

}  // namespace wick::parser
