#ifndef WICK_IR_SUPPORT_RESIDENT_PAGES_H_
#define WICK_IR_SUPPORT_RESIDENT_PAGES_H_

#include <string_view>

namespace wick {

// Takes the whole pages in `bytes` out of resident memory, if they only mirror
// a mapped file; they come back when they are next read. Any other page, such
// as one that was written to, stays as it is.
void ReleaseMappedPages(std::string_view bytes);

}  // namespace wick

#endif  // WICK_IR_SUPPORT_RESIDENT_PAGES_H_
