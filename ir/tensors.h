#ifndef WICK_IR_TENSORS_H_
#define WICK_IR_TENSORS_H_

#include <exception>
#include <memory>
#include <optional>
#include <string>

#include "ATen/core/Tensor.h"
#include "ATen/core/ivalue.h"
#include "absl/status/statusor.h"
#include "ir/operand.h"
#include "ir/weight.h"

// Conversions between the IR's constants and LibTorch's values.
namespace wick::ir {

c10::ScalarType ToScalarType(DType dtype);
std::optional<DType> ToDType(c10::ScalarType type);

// The type with the tensor's present sizes. Fails for a tensor that programs
// cannot hold: undefined, sparse, nested or quantized.
absl::StatusOr<Type> StaticTypeOf(const at::Tensor& tensor);

// A weight that shares `tensor`, and so sees later writes to it.
absl::StatusOr<Weight> ShareWeight(const at::Tensor& tensor);
// A weight for a tensor that nobody else will write to.
absl::StatusOr<Weight> AdoptWeight(const at::Tensor& tensor);
// Shares the weight's memory. The weight must be bound.
at::Tensor ToTensor(const Weight& weight);

// A constant as the dispatcher takes it; a list becomes a generic list.
c10::IValue ToIValue(const Operand& constant);
// The inverse, for a value that is no tensor and not symbolic. `type` is the
// schema's, which tells a dtype or a layout from an int; it may be null.
absl::StatusOr<Operand> ToConstant(const c10::IValue& value,
                                   const c10::Type* type = nullptr);

// An exception's message, without LibTorch's C++ stack trace.
std::string MessageOf(const std::exception& error);

}  // namespace wick::ir

#endif  // WICK_IR_TENSORS_H_
