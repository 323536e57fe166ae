#include "frontend/parser/encoding.h"

#include <iconv.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"

namespace wick::parser {
namespace {

// The name in a comment that matches `coding[:=]\s*([-\w.]+)`, or nothing.
std::string_view CodingInComment(std::string_view comment) {
  constexpr std::string_view kMarker = "coding";
  for (size_t at = comment.find(kMarker); at != std::string_view::npos;
       at = comment.find(kMarker, at + 1)) {
    std::string_view rest = comment.substr(at + kMarker.size());
    if (!rest.starts_with(':') && !rest.starts_with('=')) continue;
    rest = absl::StripLeadingAsciiWhitespace(rest.substr(1));
    const auto end = std::ranges::find_if_not(rest, [](char c) {
      return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.';
    });
    if (end != rest.begin()) return {rest.begin(), end};
  }
  return {};
}

// The coding is declared on one of the first two lines, before any code.
std::string_view DeclaredCoding(std::string_view text) {
  for (int i = 0; i < 2 && !text.empty(); ++i) {
    const size_t end = text.find('\n');
    const std::string_view line =
        absl::StripLeadingAsciiWhitespace(text.substr(0, end));
    if (!line.empty() && !line.starts_with('#')) break;
    const std::string_view coding = CodingInComment(line);
    if (!coding.empty()) return coding;
    text.remove_prefix(end + 1);
  }
  return {};
}

// Python's names that iconv spells otherwise.
constexpr std::pair<std::string_view, std::string_view> kAliases[] = {
    {"utf8", "utf-8"},
    {"utf", "utf-8"},
    {"u8", "utf-8"},
    {"latin", "latin1"},
    {"latin-1", "latin1"},
    {"iso8859", "latin1"},
    {"iso-latin-1", "latin1"},
    {"mac-roman", "macintosh"},
    {"macroman", "macintosh"},
    {"sjis", "shift-jis"},
    {"iso2022-jp", "iso-2022-jp"},
    {"iso2022-kr", "iso-2022-kr"},
};

std::string IconvName(std::string_view coding) {
  std::string name = absl::AsciiStrToLower(coding);
  std::ranges::replace(name, '_', '-');
  // From a `-*-` that touches the name.
  while (name.size() > 1 && name.ends_with('-')) name.pop_back();
  // These alone may have a suffix, such as the "-unix" that Emacs adds.
  for (const char* stem : {"utf-8", "latin-1", "iso-8859-1", "iso-latin-1"}) {
    if (name.starts_with(absl::StrCat(stem, "-"))) name = stem;
  }
  for (const auto& [alias, known] : kAliases) {
    if (name == alias) name = known;
  }
  return name;
}

// Appends to `text` as much of `bytes` as is valid. Returns whether all is.
bool Convert(iconv_t converter, std::string_view bytes, std::string& text) {
  char* in = const_cast<char*>(bytes.data());  // iconv only reads it.
  size_t in_left = bytes.size();
  while (in_left > 0) {
    char buffer[4096];
    char* out = buffer;
    size_t out_left = sizeof(buffer);
    const size_t result = iconv(converter, &in, &in_left, &out, &out_left);
    const bool invalid = result == static_cast<size_t>(-1) && errno != E2BIG;
    text.append(buffer, out);
    if (invalid) return false;
  }
  return true;
}

}  // namespace

absl::StatusOr<Source> DecodeSource(std::string_view bytes,
                                    std::string_view file) {
  const bool has_mark = absl::ConsumePrefix(&bytes, "\xEF\xBB\xBF");
  Source raw(bytes, file);
  const std::string_view coding = DeclaredCoding(raw.text());
  const std::string name = IconvName(coding);
  if (coding.empty() || name == "utf-8") return raw;

  const size_t offset = coding.data() - raw.text().data();
  if (has_mark) {
    return raw.ErrorAtOffset(
        offset, absl::StrCat("the encoding is '", coding,
                             "', but the file has a UTF-8 byte order mark"));
  }
  iconv_t converter = iconv_open("UTF-8", name.c_str());
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    return raw.ErrorAtOffset(offset,
                             absl::StrCat("unknown encoding '", coding, "'"));
  }
  std::string text;
  const bool valid = Convert(converter, raw.text(), text);
  iconv_close(converter);
  if (!valid) {
    return Source(text, file)
        .ErrorAtOffset(text.size(),
                       absl::StrCat("this byte is not valid ", coding));
  }
  // iconv reads two ASCII bytes as a yen sign and an overline; Python does not.
  if (name == "shift-jis") {
    absl::StrReplaceAll({{"\u00A5", "\\"}, {"\u203E", "~"}}, &text);
  }
  return Source(text, file);
}

}  // namespace wick::parser
