#ifndef WICK_IR_OPERATORS_H_
#define WICK_IR_OPERATORS_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"

namespace c10 {
class OperatorHandle;
}

namespace wick::ir {

// What LibTorch's dispatcher declares about an operator, free of its headers.
// For what the operator really does, see effects.h.
struct OperatorSchema {
  struct Argument {
    std::string name;
    std::optional<Operand> default_value;
    bool is_written = false;
    bool is_aliased = false;
  };

  // Null for an unknown name.
  std::optional<size_t> IndexOf(std::string_view argument) const;

  std::string name;       // "aten.add.Tensor"
  std::string base_name;  // "aten.add"
  const c10::OperatorHandle* handle = nullptr;
  std::vector<Argument> arguments;
  size_t result_count = 0;
  bool is_composite = false;  // It is defined by calls to other operators.
  bool is_pointwise = false;
  bool is_reduction = false;
  bool is_seeded = false;
  bool changes_shape_in_place = false;
  bool may_hide_effects = false;
};

// Both are safe to call from any thread, and the result lives for ever.
// Returns null if no such operator is registered.
const OperatorSchema* FindOperator(std::string_view name);
const OperatorSchema& SchemaOf(const c10::OperatorHandle& handle);

// The operand that an operator node passes as `argument`, or its default. None
// if the operator is unknown or has no such argument.
const Operand& ArgumentOf(const Node& node, std::string_view argument);

// "aten.add" for a node of "aten.add.Tensor"; empty if it is no operator.
std::string_view BaseNameOf(const Node& node);

// The operators of the tuned kernels. Each computes
//   activation(product(input, weight) + bias + residual)
// and gives its result whatever strides suit the kernel. `weight` and `bias`
// must be weights of the program.
inline constexpr std::string_view kTunedLinear = "wick.linear.default";
inline constexpr std::string_view kTunedConvolution =
    "wick.convolution.default";

}  // namespace wick::ir

#endif  // WICK_IR_OPERATORS_H_
