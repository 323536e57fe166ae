#include "runtime/tree/python_text.h"

#include <algorithm>
#include <cmath>

#include "ATen/core/dispatch/Dispatcher.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "ir/operators.h"

namespace wick::tree {
namespace {

using ir::Operand;

constexpr std::string_view kKeywords[] = {
    "False",  "None",   "True",    "and",      "as",       "assert", "async",
    "await",  "break",  "class",   "continue", "def",      "del",    "elif",
    "else",   "except", "finally", "for",      "from",     "global", "if",
    "import", "in",     "is",      "lambda",   "nonlocal", "not",    "or",
    "pass",   "raise",  "return",  "try",      "while",    "with",   "yield"};

std::string SpellFloat(double number) {
  if (std::isnan(number)) return "math.nan";
  if (std::isinf(number)) return number > 0 ? "math.inf" : "-math.inf";
  return Operand(number).ToString();
}

std::string SpellPlaceholder(const ir::Type& type) {
  using enum ir::Type::Kind;
  if (type.is_tensor()) {
    return absl::StrCat("torch.empty([",
                        absl::StrJoin(std::vector(type.rank(), 0), ", "),
                        "], dtype=torch.", TorchNameOf(type.dtype()),
                        ", device=", StringLiteral(type.device()), ")");
  }
  return type.kind() == kInt     ? "0"
         : type.kind() == kFloat ? "0.0"
         : type.kind() == kBool  ? "False"
         : type.kind() == kList  ? "[]"
                                 : "None";
}

std::string SpellPrimitive(const ir::Node& node,
                           std::vector<std::string> parts) {
  using enum ir::Primitive;
  const ir::Primitive primitive = *node.primitive();
  std::string all = absl::StrJoin(parts, ", ");
  switch (primitive) {
    case kPlaceholder:
      return SpellPlaceholder(node.result()->type());
    case kList:
      return absl::StrCat("[", all, "]");
    case kTuple:
      return absl::StrCat("(", all, parts.size() == 1 ? ",)" : ")");
    case kUnpack:
    case kUnwrap:
    case kSame:
      return all;
    case kNeg:
      return "-" + all;
    case kNot:
      return "not " + all;
    case kIsNone:
      return all + " is None";
    case kConcat:
      return absl::StrJoin(parts, " + ");
    case kGet:
      return absl::StrCat(parts[0], "[", parts[1], "]");
    case kSlice:
      return absl::StrCat(parts[0], "[", parts[1], ":", parts[2], ":", parts[3],
                          "]");
    case kFromList:
      return absl::StrCat("torch.tensor(", parts[0], ", dtype=", parts[1], ")");
    case kSize:
    case kStride:
      return absl::StrCat(parts[0], ".", node.name(), "(", parts[1], ")");
    case kStorageOffset:
    case kToList:
      return absl::StrCat(all, ".", node.name(), "()");
    case kIsContiguous:
      return absl::StrCat(parts[0], ".is_contiguous(memory_format=", parts[1],
                          ")");
    default:
      break;
  }
  if (!InfixOf(primitive).empty()) {
    if (parts[0].starts_with('-')) parts[0] = absl::StrCat("(", parts[0], ")");
    return absl::StrJoin(parts, absl::StrCat(" ", InfixOf(primitive), " "));
  }
  const bool is_in_math = primitive >= kSqrt && primitive <= kCeil;
  return absl::StrCat(is_in_math ? "math." : "", node.name(), "(", all, ")");
}

std::string SpellOperator(const ir::Node& node,
                          std::vector<std::string> parts) {
  if (node.IsOperator("aten.item.default") && parts.size() == 1)
    return parts[0] + ".item()";
  std::string text = "torch.ops";
  for (std::string_view step : absl::StrSplit(node.name(), '.')) {
    text = IsIdentifier(step)
               ? absl::StrCat(text, ".", step)
               : absl::StrCat("getattr(", text, ", ", StringLiteral(step), ")");
  }
  if (const ir::OperatorSchema* schema = ir::FindOperator(node.name())) {
    const std::vector<c10::Argument>& declared =
        schema->handle->schema().arguments();
    for (size_t i = 0; i < std::min(parts.size(), declared.size()); ++i) {
      if (!declared[i].kwarg_only()) continue;
      const std::string& name = declared[i].name();
      parts[i] = IsIdentifier(name) ? absl::StrCat(name, "=", parts[i])
                                    : absl::StrCat("**{", StringLiteral(name),
                                                   ": ", parts[i], "}");
    }
  }
  return absl::StrCat(text, "(", absl::StrJoin(parts, ", "), ")");
}

}  // namespace

bool IsIdentifier(std::string_view text) {
  return !text.empty() && !absl::ascii_isdigit(text[0]) &&
         std::ranges::count(kKeywords, text) == 0 &&
         std::ranges::all_of(
             text, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
}

std::string StringLiteral(std::string_view text) {
  std::string literal = "\"";
  for (const char c : text) {
    if (absl::ascii_iscntrl(c)) {
      absl::StrAppendFormat(&literal, "\\x%02x", c);
      continue;
    }
    if (c == '"' || c == '\\') literal += '\\';
    literal += c;
  }
  return literal + '"';
}

std::string Spell(const Operand& operand, NameOfValue name_of) {
  if (const ir::Value* value = operand.value()) return name_of(value);
  if (const auto* flag = operand.As<bool>()) return *flag ? "True" : "False";
  if (const auto* number = operand.As<int64_t>()) return absl::StrCat(*number);
  if (const auto* number = operand.As<double>()) return SpellFloat(*number);
  if (const auto* number = operand.As<std::complex<double>>()) {
    return absl::StrCat("complex(", SpellFloat(number->real()), ", ",
                        SpellFloat(number->imag()), ")");
  }
  if (const auto* text = operand.As<std::string>()) return StringLiteral(*text);
  if (const auto* dtype = operand.As<ir::DType>())
    return absl::StrCat("torch.", TorchNameOf(*dtype));
  if (const auto* format = operand.As<ir::Format>())
    return absl::StrCat("torch.", NameOf(*format));
  if (const auto* device = operand.As<ir::Device>())
    return absl::StrCat("torch.device(", StringLiteral(device->name), ")");
  const auto* items = operand.As<Operand::List>();
  if (items == nullptr) return "None";
  const auto append = [&](std::string* text, const Operand& item) {
    *text += Spell(item, name_of);
  };
  return absl::StrCat("[", absl::StrJoin(*items, ", ", append), "]");
}

std::string SpellExpression(const ir::Node& node, NameOfValue name_of) {
  std::vector<std::string> parts;
  parts.reserve(node.operands().size());
  for (const Operand& operand : node.operands())
    parts.push_back(Spell(operand, name_of));
  return node.primitive() ? SpellPrimitive(node, std::move(parts))
                          : SpellOperator(node, std::move(parts));
}

}  // namespace wick::tree
