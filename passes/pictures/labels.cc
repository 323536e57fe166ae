#include "passes/pictures/labels.h"

#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "ir/diagnostic.h"
#include "ir/operators.h"
#include "ir/python_calls.h"
#include "ir/user_metadata.h"

namespace wick::pictures {
namespace {

using ir::NodeKind;

std::string SizeLabel(const ir::SizeExpr& size) {
  constexpr size_t kMaxLength = 14;
  std::string text = size.ToString();
  const auto terms = size.terms();
  if (terms.size() == 1 && terms[0].coefficient == 1 &&
      terms[0].factors.size() == 1 && size.offset() == 0) {
    const ir::SizeExpr::Atom& atom = *terms[0].factors[0];
    const std::optional<int64_t> divisor = atom.right.constant();
    if (atom.kind == ir::SizeExpr::Atom::Kind::kFloorDiv && divisor > 0) {
      const ir::SizeExpr rounded_up = atom.left - (*divisor - 1);
      if (atom.left.symbol()) {
        return absl::StrCat("⌊", *atom.left.symbol(), "/", *divisor, "⌋");
      }
      if (rounded_up.symbol()) {
        return absl::StrCat("⌈", *rounded_up.symbol(), "/", *divisor, "⌉");
      }
    }
  }
  if (text.size() > kMaxLength) return "…";
  return text;
}

// "add" for "aten.add.Tensor", and "torchvision.nms" for an operator of
// another library.
std::string OperatorTitle(const ir::Node& node) {
  const std::vector<std::string_view> words = absl::StrSplit(node.name(), '.');
  if (words.size() < 2) return node.name();
  if (words[0] == "aten") return std::string(words[1]);
  std::string title = absl::StrCat(words[0], ".", words[1]);
  if (node.IsOperator(ir::kTunedLinear) ||
      node.IsOperator(ir::kTunedConvolution)) {
    if (!ir::ArgumentOf(node, "residual").is_none()) title += " + add";
    const auto* activation =
        ir::ArgumentOf(node, "activation").As<std::string>();
    if (activation != nullptr && *activation != "none") {
      absl::StrAppend(&title, " + ", *activation);
    }
  }
  return title;
}

std::string OperandLabel(const ir::Operand& operand) {
  return operand.ToString([](const ir::Value* value) {
    const ir::SizeExpr& number = value->type().int_value();
    return number.is_known() ? number.ToString() : value->type().ToString();
  });
}

void NoteOperands(const ir::Node& node, Box& box) {
  const ir::OperatorSchema* schema = ir::FindOperator(node.name());
  for (size_t i = 0; i < node.operands().size(); ++i) {
    const ir::Operand& operand = node.operand(i);
    const auto* argument = schema != nullptr && i < schema->arguments.size()
                               ? &schema->arguments[i]
                               : nullptr;
    if (argument != nullptr && argument->default_value == operand) continue;
    box.details.emplace_back("Arguments",
                             absl::StrCat(argument ? argument->name + ": " : "",
                                          OperandLabel(operand)));
  }
}

std::string MessageOf(const ir::Node& raise) {
  std::string message;
  for (const ir::Operand& part : raise.operands()) {
    const auto* text = part.As<std::string>();
    message += text ? *text : absl::StrCat("{", ir::Describe(part), "}");
  }
  return message;
}

}  // namespace

std::string ShapeLabel(const ir::Type& type) {
  if (type.kind() == ir::Type::Kind::kInt) return "int";
  if (!type.is_tensor()) return type.ToString();
  return absl::StrCat(
      ir::NameOf(type.dtype()), "[",
      absl::StrJoin(type.sizes(), ", ",
                    [](std::string* out, const ir::SizeExpr& size) {
                      *out += SizeLabel(size);
                    }),
      "]");
}

std::string PlaceLabel(const ir::SourceLocation* location) {
  if (location == nullptr) return "";
  const std::string& file = location->file;
  return absl::StrCat(file.substr(file.rfind('/') + 1), ":", location->line);
}

void Label(const ir::Node& node, Box& box) {
  switch (node.kind()) {
    case NodeKind::kReadState:
    case NodeKind::kWriteState:
      box.kind = Box::Kind::kState;
      box.title = node.name().substr(0, node.name().find('#'));
      box.subtitle =
          node.kind() == NodeKind::kReadState ? "read state" : "write state";
      break;
    case NodeKind::kGuard:
      box.kind = Box::Kind::kCheck;
      box.title = "guard";
      box.subtitle = absl::StrCat(
          node.name().empty() ? ir::Describe(node.operand(0)) : node.name(),
          " is ", ir::Describe(node.operand(1)));
      break;
    case NodeKind::kRaise:
      box.kind = Box::Kind::kCheck;
      box.title = "raise " + node.name();
      if (!node.operands().empty()) {
        box.details.emplace_back("Message", MessageOf(node));
      }
      break;
    case NodeKind::kCall:
      box.title = "call " + node.name();
      NoteOperands(node, box);
      break;
    case NodeKind::kPrimitive:
      box.title = node.name();
      box.details.emplace_back("Operator", "prim." + node.name());
      NoteOperands(node, box);
      break;
    default:
      if (node.IsOperator(ir::kPythonCall)) {
        box.kind = Box::Kind::kPython;
        box.title = ir::CalleeOf(node);
        box.subtitle = "Python call";
        box.details.emplace_back("Why", ir::ReasonForPython(node));
        break;
      }
      box.title = OperatorTitle(node);
      box.details.emplace_back("Operator", node.name());
      NoteOperands(node, box);
  }
  for (const ir::Value* result : node.results()) {
    box.details.emplace_back("Results", result->type().ToString());
  }
  NoteOrigin(node, box);
}

void NoteOrigin(const ir::Node& node, Box& box) {
  box.node = &node;
  box.location = node.origin.location;
  if (node.origin.call != nullptr) {
    box.details.emplace_back("In", ir::SelfPath(node.origin.call->path));
  }
  if (node.mode.grad == ir::Mode::Grad::kOff) {
    box.details.emplace_back("Mode", "no_grad");
  }
  if (node.mode.autocast) {
    box.details.emplace_back(
        "Mode",
        absl::StrCat("autocast(", ir::NameOf(*node.mode.autocast), ")"));
  }
  NoteMetadata(node.metadata, box);
}

void NoteMetadata(const ir::Metadata& metadata, Box& box) {
  for (const auto& [key, value] : metadata) {
    const auto* text = value.As<std::string>();
    box.details.emplace_back(
        "Metadata", absl::StrCat(absl::StripPrefix(key, ir::kUserKey), ": ",
                                 text ? *text : value.ToString()));
  }
}

}  // namespace wick::pictures
