#ifndef WICK_PASSES_TRANSFORM_WEIGHT_MATH_H_
#define WICK_PASSES_TRANSFORM_WEIGHT_MATH_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/program.h"
#include "passes/transform/weight_paths.h"

// Arithmetic on weights while a pass runs. None of it writes to a weight.
namespace wick::transform {

// Fails if it is not bound.
absl::StatusOr<ir::Weight> BoundWeight(const ir::Program& program,
                                       const std::string& name);

// Runs an operator that gives one tensor.
absl::StatusOr<ir::Weight> Compute(
    std::string_view op,
    const std::vector<std::variant<ir::Weight, ir::Operand>>& operands);

// The path's weight after `parts`.
absl::StatusOr<ir::Weight> WeightAfter(const ir::Program& program,
                                       const WeightPath& path,
                                       const std::vector<ir::Node*>& parts);

// Its numbers in row-major order.
absl::StatusOr<std::vector<float>> NumbersOf(const ir::Weight& weight);

int64_t ElementsOf(const ir::Type& weight_type);

// A weight of that type whose row-major elements are `bytes`.
ir::Weight WeightFrom(const ir::Type& type, std::string bytes);

}  // namespace wick::transform

#endif  // WICK_PASSES_TRANSFORM_WEIGHT_MATH_H_
