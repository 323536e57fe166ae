#ifndef WICK_FRONTEND_PARSER_SOURCE_H_
#define WICK_FRONTEND_PARSER_SOURCE_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace wick::parser {

// The text of a module, with "\n" for every line end and after the last line.
class Source {
 public:
  Source(std::string_view text, std::string_view file);

  const std::string& text() const { return text_; }

  // An InvalidArgument error that shows the line with a caret. `line` counts
  // from 1 and `column` counts bytes from 0; the message counts characters
  // from 1, as editors do.
  absl::Status Error(int line, int column, std::string_view what) const;
  absl::Status ErrorAtOffset(size_t offset, std::string_view what) const;

 private:
  std::string text_;
  std::string file_;
};

}  // namespace wick::parser

#endif  // WICK_FRONTEND_PARSER_SOURCE_H_
