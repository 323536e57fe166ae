#include "frontend/parser/parser.h"
#include "frontend/parser/printer.h"
#include "tests/fuzz/harness.h"

namespace wick::fuzz {

void Fuzz(std::string_view bytes) {
  const auto tree = parser::Parse(bytes, "fuzz.py");
  if (!tree.ok()) return;
  const std::string text = parser::Print(*tree->root);
  const auto again = parser::ParseDecoded(text, "printed.py");
  RequireSame(text, again.ok() ? parser::Print(*again->root)
                               : again.status().ToString());
}

}  // namespace wick::fuzz
