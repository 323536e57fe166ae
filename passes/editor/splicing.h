#ifndef WICK_PASSES_EDITOR_SPLICING_H_
#define WICK_PASSES_EDITOR_SPLICING_H_

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/facts.h"
#include "ir/program.h"

namespace wick::editing {

// The sizes of an operator's result of that rank; any may be unknown.
using SizeRule = std::function<std::vector<ir::SizeExpr>(
    const ir::Node&, int rank, const ir::Facts&)>;

// Where a piece goes, and what its nodes inherit.
struct Site {
  ir::Node* place = nullptr;
  ir::Origin origin;  // Its location serves nodes that have none.
  ir::Mode::Grad grad = ir::Mode::Grad::kInherit;
  ir::Metadata metadata;    // For the operators.
  std::string module_path;  // Where the piece's module has been grafted.
};

// Copies the first method of `piece`, a program of its own, to `site`. Sizes
// are said in the symbols of `inputs`, and refined by `rule`. Returns the
// results. After a failure the program may be half changed.
absl::StatusOr<std::vector<ir::Operand>> Splice(
    ir::Program& program, const ir::Program& piece,
    const std::vector<ir::Value*>& inputs, const Site& site,
    const SizeRule& rule);

const ir::Function& FunctionOf(const ir::Program& piece);

}  // namespace wick::editing

#endif  // WICK_PASSES_EDITOR_SPLICING_H_
