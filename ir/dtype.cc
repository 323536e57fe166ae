#include "ir/dtype.h"

#include <iterator>

namespace wick::ir {
namespace {

struct Row {
  std::string_view name;
  std::string_view torch_name;
  int bytes;
};

// In the order of the enum.
constexpr Row kRows[] = {
    {"bool", "bool", 1},
    {"u8", "uint8", 1},
    {"u16", "uint16", 2},
    {"u32", "uint32", 4},
    {"u64", "uint64", 8},
    {"i8", "int8", 1},
    {"i16", "int16", 2},
    {"i32", "int32", 4},
    {"i64", "int64", 8},
    {"f8e4m3fn", "float8_e4m3fn", 1},
    {"f8e4m3fnuz", "float8_e4m3fnuz", 1},
    {"f8e5m2", "float8_e5m2", 1},
    {"f8e5m2fnuz", "float8_e5m2fnuz", 1},
    {"f16", "float16", 2},
    {"bf16", "bfloat16", 2},
    {"f32", "float32", 4},
    {"f64", "float64", 8},
    {"c32", "complex32", 4},
    {"c64", "complex64", 8},
    {"c128", "complex128", 16},
};
static_assert(std::size(kRows) == static_cast<int>(DType::kC128) + 1);

const Row& RowOf(DType dtype) { return kRows[static_cast<int>(dtype)]; }

}  // namespace

std::string_view NameOf(DType dtype) { return RowOf(dtype).name; }
std::string_view TorchNameOf(DType dtype) { return RowOf(dtype).torch_name; }
int ByteWidthOf(DType dtype) { return RowOf(dtype).bytes; }

std::optional<DType> DTypeNamed(std::string_view name) {
  for (const Row& row : kRows) {
    if (row.name == name) return static_cast<DType>(&row - kRows);
  }
  return std::nullopt;
}

bool IsFloatingPoint(DType dtype) {
  return dtype >= DType::kF8E4M3FN && dtype <= DType::kF64;
}

}  // namespace wick::ir
