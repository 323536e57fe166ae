#ifndef WICK_FRONTEND_PT2_INPUT_PATHS_H_
#define WICK_FRONTEND_PT2_INPUT_PATHS_H_

#include <optional>
#include <string>
#include <vector>

#include "frontend/pt2/expression.h"
#include "frontend/pt2/input_checks.h"
#include "ir/program.h"

namespace wick::pt2 {

// Follows the paths by which guards name the inputs: `L['batch']['mask']`.
class InputPaths {
 public:
  // It refers to both, which must outlive it.
  InputPaths(const ir::Method& method, const std::vector<UserInput>& inputs);

  // Null unless the path leads to a leaf of the arguments.
  std::optional<ir::Operand> Find(const Expression& path) const;
  // As the method names it: "batch.mask".
  const std::string& NameOf(const ir::Value* input) const;

 private:
  struct Place {
    const ir::Tree* tree;
    size_t first_leaf;
  };

  std::optional<Place> FindParameter(const std::string& name) const;
  std::optional<Place> FindPlace(const Expression& path) const;

  const ir::Method& method_;
  const std::vector<UserInput>& inputs_;
  std::vector<ir::Value*> leaves_;
  std::vector<std::string> names_;
};

}  // namespace wick::pt2

#endif  // WICK_FRONTEND_PT2_INPUT_PATHS_H_
