#include "ir/diagnostic.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"

namespace wick::ir {
namespace {

void AppendSourceLine(const SourceLocation& location, std::string& text) {
  const int length = static_cast<int>(location.text.size());
  if (length == 0) return;
  absl::StrAppendFormat(&text, "\n  %4d | %s", location.line, location.text);
  if (location.column < 1 || location.column > length) return;
  int end = location.end_column > location.column
                ? std::min(location.end_column, length + 1)
                : length + 1;
  absl::StrAppend(&text, "\n       | ", std::string(location.column - 1, ' '),
                  std::string(end - location.column, '^'));
}

std::string DescribeAt(const Operand& operand, int depth, bool bracket);

// The `and` or `or` that a result of an `if` stands for. Empty if it is
// neither.
std::string DescribeShortCircuit(const Value& value, int depth) {
  const Node* node = value.node();
  if (node == nullptr || node->kind() != NodeKind::kIf) return "";
  const size_t index =
      std::ranges::find(node->results(), &value) - node->results().begin();
  const auto& thens = node->region(0).yield().operands();
  const auto& elses = node->region(1).yield().operands();
  if (thens.empty() || elses.empty()) return "";
  const bool is_and = elses[index] == false;
  const Operand& second = is_and ? thens[index] : elses[index];
  if ((!is_and && thens[index] != true) || second.is_constant()) return "";
  auto part = [&](const Operand& operand) {
    const Node* maker = operand.value() ? operand.value()->node() : nullptr;
    return DescribeAt(operand, depth + 1, maker && !maker->regions().empty());
  };
  return absl::StrCat(part(node->operand(0)), is_and ? " and " : " or ",
                      part(second));
}

std::string DescribeAt(const Operand& operand, int depth, bool bracket) {
  // Past this, the source line says more than the formula would.
  constexpr int kMaxDepth = 4;
  if (const auto* flag = operand.As<bool>()) return *flag ? "True" : "False";
  const Value* value = operand.value();
  if (value == nullptr) return operand.ToString();
  const Node* node = value->node();
  if (node == nullptr || !node->regions().empty()) {
    if (!value->name().empty()) return value->name();
    std::string text =
        depth > kMaxDepth ? "" : DescribeShortCircuit(*value, depth);
    if (text.empty()) return "...";
    return bracket ? absl::StrCat("(", text, ")") : text;
  }
  if (node->kind() == NodeKind::kParam) return SelfPath(node->name());
  if (depth > kMaxDepth) return "...";
  auto part = [&](size_t index, bool nested) {
    if (index >= node->operands().size()) return std::string();
    return DescribeAt(node->operand(index), depth + 1, nested);
  };
  // "gt" for prim.gt, and for aten.gt.Scalar too.
  const std::vector<std::string_view> words = absl::StrSplit(node->name(), '.');
  const std::string_view name = words[words.size() > 1 ? 1 : 0];
  const std::optional<Primitive> primitive = PrimitiveNamed(name);
  const size_t count = node->operands().size();
  if (name == "item" || name == "is_nonzero") return part(0, bracket);
  if (primitive == Primitive::kNeg) return "-" + part(0, true);
  if (primitive && !InfixOf(*primitive).empty() && count == 2) {
    const bool nested = !IsComparison(*primitive);
    std::string text = absl::StrCat(part(0, nested), " ", InfixOf(*primitive),
                                    " ", part(1, nested));
    return bracket ? absl::StrCat("(", text, ")") : text;
  }
  if (!node->primitive()) {
    return absl::StrCat(name, "(", part(0, false), count > 1 ? ", ...)" : ")");
  }
  if (!IsArithmetic(*primitive) && primitive < Primitive::kList) {
    return absl::StrCat(part(0, true), ".", node->name(), "(", part(1, false),
                        ")");
  }
  return absl::StrCat(node->name(), "(", part(0, false),
                      node->operands().size() > 1 ? ", " : "", part(1, false),
                      ")");
}

}  // namespace

std::string SelfPath(std::string_view path) {
  return absl::StrCat("self", path.empty() ? "" : ".", path);
}

std::string Diagnostic(std::string_view what, const Origin& where,
                       std::string_view why, std::string_view fix) {
  std::string text(what);
  const SourceLocation* location = where.location.get();
  if (location != nullptr || where.call != nullptr) text += "\n  ";
  if (location != nullptr) {
    absl::StrAppend(&text, location->file, ":", location->line);
    if (location->column > 0) absl::StrAppend(&text, ":", location->column);
    if (where.call != nullptr) text += ", ";
  }
  if (where.call != nullptr) {
    absl::StrAppend(&text, "in ", SelfPath(where.call->path));
  }
  if (location != nullptr) {
    if (!location->function.empty()) {
      absl::StrAppend(&text, " (", location->function, ")");
    }
    AppendSourceLine(*location, text);
  }
  if (!why.empty()) absl::StrAppend(&text, "\n  why:  ", why);
  if (!fix.empty()) absl::StrAppend(&text, "\n  fix:  ", fix);
  return text;
}

std::string Describe(const Operand& operand) {
  return DescribeAt(operand, 0, false);
}

}  // namespace wick::ir
