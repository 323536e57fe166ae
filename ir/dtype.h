#ifndef WICK_IR_DTYPE_H_
#define WICK_IR_DTYPE_H_

#include <optional>
#include <string_view>

namespace wick::ir {

// Files hold the names of these, so the order is free.
enum class DType {
  kBool,
  kU8,
  kU16,
  kU32,
  kU64,
  kI8,
  kI16,
  kI32,
  kI64,
  kF8E4M3FN,
  kF8E4M3FNUZ,
  kF8E5M2,
  kF8E5M2FNUZ,
  kF16,
  kBF16,
  kF32,
  kF64,
  kC32,
  kC64,
  kC128,
};

// The name in the text form: "f32".
std::string_view NameOf(DType dtype);
// The name that PyTorch's users know: "float32".
std::string_view TorchNameOf(DType dtype);
std::optional<DType> DTypeNamed(std::string_view name);
int ByteWidthOf(DType dtype);
bool IsFloatingPoint(DType dtype);

}  // namespace wick::ir

#endif  // WICK_IR_DTYPE_H_
