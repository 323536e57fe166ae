#include "runtime/message_parts.h"

#include <string_view>

#include "ATen/core/Tensor.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "ir/diagnostic.h"
#include "ir/tensors.h"

namespace wick::runtime {
namespace {

std::string ShowNumber(const c10::IValue& number) {
  return ir::Describe(ir::ToConstant(number).value_or(ir::Operand()));
}

std::string ShowNumbers(const at::Tensor& tensor) {
  constexpr int64_t kShown = 6;
  if (tensor.dim() == 0) {
    const c10::Scalar number = tensor.item();
    return number.isFloatingPoint() ? absl::StrFormat("%.4f", number.toDouble())
                                    : ShowNumber(number);
  }
  std::string text = "[";
  for (int64_t i = 0; i < tensor.size(0) && i <= kShown; ++i) {
    absl::StrAppend(&text, i > 0 ? ", " : "",
                    i < kShown ? ShowNumbers(tensor[i]) : "...");
  }
  return text + "]";
}

// Follows the precision and the notation of a format, and not its padding.
std::string Format(const c10::IValue& number, std::string_view format) {
  constexpr int kMaxDigits = 100;
  const char notation = format.empty() ? ' ' : format.back();
  const size_t dot = format.rfind('.');
  int digits = 0;
  if (dot == format.npos ||
      !absl::SimpleAtoi(format.substr(dot + 1, format.size() - dot - 2),
                        &digits) ||
      digits > kMaxDigits) {
    digits = 6;
  }
  const double real = number.toScalar().toDouble();
  switch (notation) {
    case 'f':
      return absl::StrFormat("%.*f", digits, real);
    case 'e':
      return absl::StrFormat("%.*e", digits, real);
    case 'g':
      return absl::StrFormat("%.*g", digits, real);
    case '%':
      return absl::StrFormat("%.*f%%", digits, real * 100);
    default:
      return ShowNumber(number);
  }
}

}  // namespace

std::string ShowPart(const c10::IValue& part) {
  if (part.isString()) return part.toStringRef();
  if (part.isTensor()) {
    return absl::StrCat("tensor(", ShowNumbers(part.toTensor()), ")");
  }
  if (part.isList() && part.toListRef().size() == 2 &&
      part.toListRef()[1].isString()) {
    return Format(part.toListRef()[0], part.toListRef()[1].toStringRef());
  }
  return ShowNumber(part);
}

}  // namespace wick::runtime
