#include "frontend/parser/printer.h"

#include <utility>

#include "frontend/parser/source_writer.h"

namespace wick::parser {

std::string Print(const syntax::Node& node) {
  SourceWriter writer;
  writer.WriteNode(node);
  return std::move(writer).Finish();
}

}  // namespace wick::parser
