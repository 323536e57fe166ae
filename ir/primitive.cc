#include "ir/primitive.h"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "absl/strings/str_cat.h"

namespace wick::ir {
namespace {

using enum Primitive;

constexpr int kAnyArity = -1;

struct Row {
  std::string_view name;
  int arity;
  std::string_view infix = "";
};

// In the order of the enum.
constexpr Row kRows[] = {
    {"add", 2, "+"},
    {"sub", 2, "-"},
    {"mul", 2, "*"},
    {"truediv", 2, "/"},
    {"floordiv", 2, "//"},
    {"mod", 2, "%"},
    {"pow", 2, "**"},
    {"min", 2},
    {"max", 2},
    {"neg", 1},
    {"abs", 1},
    {"float", 1},
    {"sqrt", 1},
    {"exp", 1},
    {"log", 1},
    {"log2", 1},
    {"log10", 1},
    {"sin", 1},
    {"cos", 1},
    {"tan", 1},
    {"tanh", 1},
    {"trunc", 1},
    {"floor", 1},
    {"ceil", 1},
    {"round", 1},
    {"eq", 2, "=="},
    {"ne", 2, "!="},
    {"lt", 2, "<"},
    {"le", 2, "<="},
    {"gt", 2, ">"},
    {"ge", 2, ">="},
    {"and", 2, "and"},
    {"or", 2, "or"},
    {"not", 1},
    {"size", 2},
    {"stride", 2},
    {"storage_offset", 1},
    {"is_contiguous", 2},
    {"list", kAnyArity},
    {"tuple", kAnyArity},
    {"unpack", 1},
    {"len", 1},
    {"get", 2},
    {"concat", 2},
    {"slice", 4},
    {"tolist", 1},
    {"from_list", 2},
    {"is_none", 1},
    {"unwrap", 1},
    {"same", 1},
    {"placeholder", 0},
};
static_assert(std::size(kRows) == static_cast<int>(kPlaceholder) + 1);

const Row& RowOf(Primitive primitive) {
  return kRows[static_cast<int>(primitive)];
}

absl::Status Overflow() {
  return absl::OutOfRangeError("a number is out of range");
}
absl::Status DivisionByZero() {
  return absl::InvalidArgumentError("division by zero");
}

std::optional<int64_t> AsInt(const Operand& number) {
  if (const auto* flag = number.As<bool>()) return *flag;
  if (const auto* integer = number.As<int64_t>()) return *integer;
  return std::nullopt;
}

// Wide enough to hold both an int and a float exactly.
std::optional<long double> AsWide(const Operand& number) {
  if (const auto* real = number.As<double>()) return *real;
  return AsInt(number);
}

absl::StatusOr<Operand> ToInt(long double whole) {
  if (!(whole >= INT64_MIN && whole <= INT64_MAX)) return Overflow();
  return Operand(static_cast<int64_t>(whole));
}

absl::StatusOr<Operand> IntPower(int64_t base, int64_t exponent) {
  if (exponent < 0) {
    return absl::InvalidArgumentError("an int was raised to a negative power");
  }
  int64_t result = 1;
  for (; exponent > 0; exponent >>= 1) {
    if (((exponent & 1) && __builtin_mul_overflow(result, base, &result)) ||
        (exponent > 1 && __builtin_mul_overflow(base, base, &base))) {
      return Overflow();
    }
  }
  return Operand(result);
}

absl::StatusOr<Operand> OnInts(Primitive primitive, int64_t a, int64_t b) {
  __int128 result = a;
  switch (primitive) {
    case kAdd:
      result += b;
      break;
    case kSub:
      result -= b;
      break;
    case kMul:
      result *= b;
      break;
    case kFloorDiv:
      if (b == 0) return DivisionByZero();
      result = b == -1 ? -result : FloorDivide(a, b);
      break;
    case kMod:
      if (b == 0) return DivisionByZero();
      return Operand(FloorModulo(a, b));
    case kPow:
      return IntPower(a, b);
    case kMin:
      return Operand(std::min(a, b));
    case kMax:
      return Operand(std::max(a, b));
    case kNeg:
      result = -result;
      break;
    case kAbs:
      if (a < 0) result = -result;
      break;
    default:  // Rounding an int changes nothing.
      break;
  }
  if (result < INT64_MIN || result > INT64_MAX) return Overflow();
  return Operand(static_cast<int64_t>(result));
}

// Python's divmod, whose quotient is not always floor(a / b).
std::pair<double, double> DivMod(double a, double b) {
  double rest = std::fmod(a, b);
  double quotient = (a - rest) / b;
  if (rest == 0) {
    rest = std::copysign(0.0, b);
  } else if ((rest < 0) != (b < 0)) {
    rest += b;
    quotient -= 1;
  }
  return {quotient == 0 ? std::copysign(0.0, a / b) : std::round(quotient),
          rest};
}

absl::StatusOr<Operand> OnFloats(Primitive primitive, double a, double b) {
  if (b == 0 &&
      (primitive == kTrueDiv || primitive == kFloorDiv || primitive == kMod)) {
    return DivisionByZero();
  }
  switch (primitive) {
    case kAdd:
      return Operand(a + b);
    case kSub:
      return Operand(a - b);
    case kMul:
      return Operand(a * b);
    case kTrueDiv:
      return Operand(a / b);
    case kFloorDiv:
      return Operand(DivMod(a, b).first);
    case kMod:
      return Operand(DivMod(a, b).second);
    case kPow: {
      double power = std::pow(a, b);
      if (std::isfinite(a) && std::isfinite(b) && !std::isfinite(power)) {
        return absl::OutOfRangeError("a power has no finite real value");
      }
      return Operand(power);
    }
    case kMin:
      return Operand(std::min(a, b));
    case kMax:
      return Operand(std::max(a, b));
    case kNeg:
      return Operand(-a);
    case kAbs:
      return Operand(std::abs(a));
    case kTrunc:
      return ToInt(std::trunc(a));
    case kFloor:
      return ToInt(std::floor(a));
    case kCeil:
      return ToInt(std::ceil(a));
    case kRound:
      return ToInt(std::nearbyint(a));
    default:
      return Operand(a);
  }
}

absl::StatusOr<Operand> MathFunction(Primitive primitive, double a) {
  using Function = double (*)(double);
  constexpr Function kFunctions[] = {::sqrt, ::exp, ::log, ::log2, ::log10,
                                     ::sin,  ::cos, ::tan, ::tanh};
  const double result =
      kFunctions[static_cast<int>(primitive) - static_cast<int>(kSqrt)](a);
  if ((std::isnan(result) && !std::isnan(a)) ||
      (std::isinf(result) && std::isfinite(a))) {
    return absl::OutOfRangeError(absl::StrCat("math.", NameOf(primitive),
                                              " has no finite value at ", a));
  }
  return Operand(result);
}

bool Test(Primitive primitive, long double a, long double b) {
  switch (primitive) {
    case kEq:
      return a == b;
    case kNe:
      return a != b;
    case kLt:
      return a < b;
    case kLe:
      return a <= b;
    case kGt:
      return a > b;
    case kGe:
      return a >= b;
    case kAnd:
      return a != 0 && b != 0;
    case kOr:
      return a != 0 || b != 0;
    default:
      return a == 0;
  }
}

}  // namespace

std::string_view NameOf(Primitive primitive) { return RowOf(primitive).name; }
std::string_view InfixOf(Primitive primitive) { return RowOf(primitive).infix; }

std::optional<Primitive> PrimitiveNamed(std::string_view name) {
  for (const Row& row : kRows) {
    if (row.name == name) return static_cast<Primitive>(&row - kRows);
  }
  return std::nullopt;
}

std::optional<int> ArityOf(Primitive primitive) {
  if (RowOf(primitive).arity == kAnyArity) return std::nullopt;
  return RowOf(primitive).arity;
}

absl::StatusOr<Operand> Evaluate(Primitive primitive, const Operand& a,
                                 const Operand& b) {
  const Operand& second = ArityOf(primitive) == 1 ? a : b;
  std::optional<long double> left = AsWide(a), right = AsWide(second);
  if (!IsArithmetic(primitive) || !left || !right) {
    return absl::InvalidArgumentError(
        absl::StrCat("prim.", NameOf(primitive), " cannot be evaluated on ",
                     a.ToString(), " and ", second.ToString()));
  }
  if (primitive >= kEq) return Operand(Test(primitive, *left, *right));
  if (IsMathFunction(primitive)) {
    return MathFunction(primitive, static_cast<double>(*left));
  }
  if (AsInt(a) && AsInt(second) && primitive != kTrueDiv &&
      primitive != kFloat) {
    return OnInts(primitive, *AsInt(a), *AsInt(second));
  }
  return OnFloats(primitive, static_cast<double>(*left),
                  static_cast<double>(*right));
}

SizeExpr Evaluate(Primitive primitive, std::span<const SizeExpr> operands) {
  const SizeExpr &a = operands.front(), &b = operands.back();
  switch (primitive) {
    case kAdd:
      return a + b;
    case kSub:
      return a - b;
    case kMul:
      return a * b;
    case kFloorDiv:
      return FloorDiv(a, b);
    case kMod:
      return Mod(a, b);
    case kPow:
      return b.SameAs(2) ? a * a : SizeExpr::Unknown();
    case kMin:
      return Min(a, b);
    case kMax:
      return Max(a, b);
    case kNeg:
      return a * -1;
    case kTrunc:
    case kFloor:
    case kCeil:
    case kRound:
      return a;
    default:
      return SizeExpr::Unknown();
  }
}

}  // namespace wick::ir
