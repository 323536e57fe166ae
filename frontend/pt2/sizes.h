#ifndef WICK_FRONTEND_PT2_SIZES_H_
#define WICK_FRONTEND_PT2_SIZES_H_

#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "frontend/pt2/expression.h"
#include "frontend/pt2/schema.h"
#include "ir/type.h"

namespace wick::pt2 {

void AddSymbols(const Expression& expression, std::set<std::string>& symbols);

// Turns what a program says of its values into types.
class Sizes {
 public:
  explicit Sizes(const ExportedProgram& program);

  // Symbols that do not come from the inputs get the `suffix`: the file gives
  // them one name in each copy of a subgraph, though their numbers differ.
  // What is no polynomial is unknown.
  ir::SizeExpr Convert(const std::string& text, std::string_view suffix = "");
  ir::Type TypeOf(const ValueInfo& value, std::string_view suffix = "");

  // Whether a node that reads a size from data may be typed as `size`. Export
  // writes what its later checks demand, so that holds only for a symbol that
  // is new here. Any other claim would let a pass remove those checks.
  bool Introduces(const ir::SizeExpr& size);

 private:
  ir::SizeExpr Convert(const Expression& expression,
                       std::string_view suffix) const;

  std::set<std::string> of_inputs_;
  std::set<std::string> introduced_;
  absl::flat_hash_map<std::pair<std::string, std::string>, ir::SizeExpr> known_;
};

}  // namespace wick::pt2

#endif  // WICK_FRONTEND_PT2_SIZES_H_
