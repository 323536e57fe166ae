#include "frontend/pt2/print.h"

#include <algorithm>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "frontend/pt2/failures.h"
#include "ir/diagnostic.h"
#include "ir/support/status_macros.h"

namespace wick::pt2 {
namespace {

using ir::Operand;

// Null if the node has no such input. `next` numbers the fields without a name.
const Input* FindField(const Node& node, std::string_view name, size_t& next) {
  size_t index = 0;
  if (name.empty()) {
    index = next++;
  } else if (!absl::SimpleAtoi(name, &index)) {
    const auto found = std::ranges::find(node.inputs, name, &Input::name);
    return found == node.inputs.end() ? nullptr : &*found;
  }
  return index < node.inputs.size() - 1 ? &node.inputs[index + 1] : nullptr;
}

// Texts, with a value and its format between each two.
struct Message {
  void Append(const Operand& part, std::string_view format) {
    if (const auto* text = part.As<std::string>()) {
      last += *text;
    } else if (const auto* items = part.As<Operand::List>()) {
      last += "[";
      for (const Operand& item : *items) {
        if (&item != items->data()) last += ", ";
        Append(item, "");
      }
      last += "]";
    } else if (part.value() != nullptr || TypeOrNone(part).is_number()) {
      texts.emplace_back(std::exchange(last, ""));
      values.push_back(part);
      formats.emplace_back(std::string(format));
    } else {
      last += part.is_none() ? "None" : ir::Describe(part);
    }
  }

  Operand::List texts, values, formats;
  std::string last;
};

}  // namespace

absl::Status ImportPrint(Scope& scope, const Node& node) {
  const auto* format = node.inputs[0].argument.constant.As<std::string>();
  if (format == nullptr) return Damaged("a print has no format");
  Message message;
  size_t next = 0;
  for (std::string_view rest = *format; !rest.empty();) {
    const char first = rest[0];
    if (absl::ConsumePrefix(&rest, "{{") || absl::ConsumePrefix(&rest, "}}")) {
      message.last += first;
      continue;
    }
    rest.remove_prefix(1);
    const size_t end = first == '{' ? rest.find('}') : rest.npos;
    if (end == rest.npos) {
      message.last += first;
      continue;
    }
    const std::pair<std::string_view, std::string_view> field =
        absl::StrSplit(rest.substr(0, end), ':');
    rest.remove_prefix(end + 1);
    const Input* input =
        FindField(node, field.first.substr(0, field.first.find('!')), next);
    if (input == nullptr) {
      return Refused("a print has the field {", field.first,
                     "}; give each value as an argument of its own");
    }
    WICK_ASSIGN_OR_RETURN(const Operand part, scope.Resolve(input->argument));
    message.Append(part, field.second);
  }
  message.texts.emplace_back(message.last);
  scope.builder().Add(ir::NodeKind::kOperator, "wick.print.default",
                      {message.texts, message.values, message.formats});
  return absl::OkStatus();
}

}  // namespace wick::pt2
