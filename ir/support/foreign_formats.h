#ifndef WICK_IR_SUPPORT_FOREIGN_FORMATS_H_
#define WICK_IR_SUPPORT_FOREIGN_FORMATS_H_

#include <string_view>

namespace wick {

// What a file that was given by mistake seems to be, and what to do with it.
// Empty if its first bytes do not tell.
std::string_view GuessFormat(std::string_view bytes);

}  // namespace wick

#endif  // WICK_IR_SUPPORT_FOREIGN_FORMATS_H_
