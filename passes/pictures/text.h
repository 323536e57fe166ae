#ifndef WICK_PASSES_PICTURES_TEXT_H_
#define WICK_PASSES_PICTURES_TEXT_H_

#include <cstddef>
#include <string>
#include <string_view>

namespace wick::pictures {

// Valid UTF-8 on one line, in which every character can be seen: stray bytes
// become `\xff`, and control and format characters `\n` or `\u202e`. What
// follows `limit` characters becomes an ellipsis.
std::string Visible(std::string_view bytes, size_t limit);

}  // namespace wick::pictures

#endif  // WICK_PASSES_PICTURES_TEXT_H_
