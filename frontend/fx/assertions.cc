#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "frontend/fx/builder.h"
#include "frontend/fx/stages.h"
#include "ir/diagnostic.h"
#include "ir/region_edits.h"

namespace wick::fx {
namespace {

using ir::Node;
using ir::NodeKind;
using ir::Operand;
using enum ir::Primitive;

// The message of a region that fails whenever it runs.
using Failure = std::optional<std::string>;

// An assertion's text is fixed, so a number in it is shown by its formula.
std::string MessageOf(const Node& raise) {
  std::string text;
  for (const Operand& part : raise.operands()) {
    const auto* formatted = part.As<Operand::List>();
    const Operand& shown =
        formatted != nullptr && !formatted->empty() ? formatted->front() : part;
    if (const auto* words = shown.As<std::string>()) {
      text += *words;
    } else if (shown.is_constant()) {
      text += ir::Describe(shown);
    } else {
      absl::StrAppend(&text, "{", ir::Describe(shown), "}");
    }
  }
  return ir::Diagnostic(
      absl::StrCat(raise.name(), text.empty() ? "" : ": ", text), raise.origin,
      "", "");
}

void AssertGuard(Node& guard) {
  const Builder builder(guard);
  const Operand &number = guard.operand(0), &expected = guard.operand(1);
  std::string why = absl::StrCat(
      "`", guard.name().empty() ? ir::Describe(number) : guard.name(), "` was ",
      ir::Describe(expected), " for the example");
  const auto reason = guard.metadata.find("reason");
  if (reason != guard.metadata.end() && reason->second.As<std::string>())
    absl::StrAppend(&why, "; ", *reason->second.As<std::string>());
  builder.Assert(
      expected == true    ? number
      : expected == false ? builder.Compute(kNot, number)
                          : builder.Compute(kEq, number, expected),
      ir::Diagnostic(
          "this call takes another path through the model than the example did",
          guard.origin, why,
          "capture the model again, with a call like this one in "
          "examples=[...]"));
  guard.Erase();
}

void ReplaceWith(Node& node, const std::vector<Operand>& results) {
  for (size_t i = 0; i < node.results().size(); ++i)
    node.result(i)->ReplaceAllUsesWith(results[i]);
  node.Erase();
}

Failure Rewrite(ir::Region& region);

Failure RewriteIf(Node& node) {
  const Failure first = Rewrite(node.region(0));
  const Failure second = Rewrite(node.region(1));
  if (first && second) return absl::StrCat(*first, "\nor ", *second);
  if (!first && !second) return std::nullopt;
  const Builder builder(node);
  builder.Assert(
      first ? builder.Compute(kNot, node.operand(0)) : node.operand(0),
      first ? *first : *second);
  ir::Region& other = node.region(first ? 1 : 0);
  ir::MoveNodesBefore(other, node);
  ReplaceWith(node, other.yield().operands());
  return std::nullopt;
}

Failure RewriteLoop(Node& node) {
  ir::Region& head = node.region(0);
  if (Failure failure = Rewrite(head)) return failure;
  const Failure failure = Rewrite(node.region(1));
  if (!failure) return std::nullopt;
  for (size_t i = 0; i < head.arguments().size(); ++i)
    head.arguments()[i]->ReplaceAllUsesWith(node.operand(i));
  ir::MoveNodesBefore(head, node);
  const Builder builder(node);
  builder.Assert(builder.Compute(kNot, head.yield().operand(0)), *failure);
  ReplaceWith(node, node.operands());
  return std::nullopt;
}

Failure Rewrite(ir::Region& region) {
  const std::vector<Node*> nodes(region.nodes().begin(), region.nodes().end());
  for (Node* node : nodes) {
    const NodeKind kind = node->kind();
    Failure failure;
    if (kind == NodeKind::kGuard) AssertGuard(*node);
    if (kind == NodeKind::kRaise) failure = MessageOf(*node);
    if (kind == NodeKind::kIf) failure = RewriteIf(*node);
    if (kind == NodeKind::kLoop) failure = RewriteLoop(*node);
    if (failure) return failure;
  }
  return std::nullopt;
}

}  // namespace

absl::Status AssertInsteadOfRaising(ir::Function& function) {
  const Failure failure = Rewrite(function.body());
  if (!failure) return absl::OkStatus();
  return absl::UnimplementedError("every call of this method fails with " +
                                  *failure);
}

}  // namespace wick::fx
