#include "ir/explain.h"
#include "ir/parser.h"
#include "ir/printer.h"
#include "tests/fuzz/harness.h"

namespace wick::fuzz {

void Fuzz(std::string_view bytes) {
  const auto program = ir::Parse(bytes);
  if (!program.ok()) return;
  ir::Explain(*program);
  const std::string text = ir::Print(program->Clone());
  const auto again = ir::Parse(text);
  RequireSame(text, again.ok() ? ir::Print(*again) : again.status().ToString());
}

}  // namespace wick::fuzz
