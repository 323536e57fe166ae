#ifndef WICK_FRONTEND_PT2_ARITHMETIC_H_
#define WICK_FRONTEND_PT2_ARITHMETIC_H_

#include <optional>
#include <span>
#include <string_view>

#include "frontend/pt2/builder.h"

namespace wick::pt2 {

// Adds the nodes for a function of numbers, by Python's rules. `name` is that
// of an arithmetic primitive, or one of a few more, such as "ite" and "lshift".
// Null if there is no such function of these operands.
std::optional<ir::Operand> ApplyFunction(Builder& builder,
                                         std::string_view name,
                                         std::span<const ir::Operand> operands);

// Python's `bool(value)`, for a number or a tensor.
ir::Operand TruthOf(Builder& builder, const ir::Operand& value);

}  // namespace wick::pt2

#endif  // WICK_FRONTEND_PT2_ARITHMETIC_H_
