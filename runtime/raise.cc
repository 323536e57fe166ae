#include "runtime/raise.h"

#include <string>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "ir/diagnostic.h"
#include "runtime/message_parts.h"

namespace wick::runtime {

absl::Status Raise(const ir::Node& node, const Stack& parts) {
  std::string message;
  for (const c10::IValue& part : parts) message += ShowPart(part);
  absl::Status error = absl::InvalidArgumentError(ir::Diagnostic(
      absl::StrCat(node.name(), message.empty() ? "" : ": ", message),
      node.origin, "", ""));
  const auto base = node.metadata.find("base");
  const bool has_base =
      base != node.metadata.end() && base->second.As<std::string>();
  error.SetPayload(
      "wick/raised_class",
      absl::Cord(has_base ? *base->second.As<std::string>() : node.name()));
  return error;
}

}  // namespace wick::runtime
