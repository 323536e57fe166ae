#include "ir/syntax/node.h"

namespace wick::syntax {

std::string_view KindName(Kind kind) {
#define WICK_SYNTAX_NAME(Type) #Type,
  static constexpr std::string_view kNames[] = {
      WICK_SYNTAX_NODES(WICK_SYNTAX_NAME)};
#undef WICK_SYNTAX_NAME
  return kNames[static_cast<int>(kind)];
}

}  // namespace wick::syntax
