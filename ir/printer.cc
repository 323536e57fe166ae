#include "ir/printer.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "ir/diagnostic.h"

namespace wick::ir {
namespace {

bool IsNameCharacter(char c) {
  return absl::ascii_isalnum(c) || c == '_' || c == '.';
}

template <typename Items, typename Format>
std::string Join(const Items& items, Format format) {
  return absl::StrJoin(items, ", ", [&](std::string* out, const auto& item) {
    *out += format(item);
  });
}

std::string FunctionName(std::string_view name) {
  bool plain = !name.empty() && std::ranges::all_of(name, IsNameCharacter);
  return absl::StrCat("@", plain ? std::string(name) : Quote(name));
}

std::string CallName(const ModuleCall& call) {
  std::string name = std::ranges::all_of(call.path, IsNameCharacter)
                         ? SelfPath(call.path)
                         : absl::StrCat("self[", Quote(call.path), "]");
  return call.index == 0 ? name : absl::StrCat(name, "@", call.index);
}

std::string MetadataText(const Metadata& metadata) {
  auto entry = [](const auto& pair) {
    return absl::StrCat(Quote(pair.first), ": ", pair.second.ToString());
  };
  return absl::StrCat("metadata(", Join(metadata, entry), ")");
}

std::string Suffix(const Metadata& metadata) {
  return metadata.empty() ? "" : " " + MetadataText(metadata);
}

class FunctionPrinter {
 public:
  FunctionPrinter(const PrintOptions& options, std::string& text)
      : options_(options), text_(text) {}

  void Print(const Function& function) {
    std::string results =
        Join(function.result_types, std::mem_fn(&Type::ToString));
    absl::StrAppend(&text_, "func ", FunctionName(function.name()), "(",
                    Define(function.body().arguments()), ") -> ",
                    function.result_types.size() == 1
                        ? results
                        : absl::StrCat("(", results, ")"),
                    " {\n");
    PrintRegion(function.body(), "return", "  ");
    if (options_.declarations && !function.calls.empty()) {
      text_ += "} calls {\n";
      for (const ModuleCall& call : function.calls) PrintCall(call);
    }
    text_ += "}\n";
  }

 private:
  std::string NewName(std::string hint) {
    if (hint.empty() || !options_.names) return absl::StrCat(next_number_++);
    std::ranges::replace_if(hint, std::not_fn(IsNameCharacter), '_');
    if (absl::ascii_isdigit(hint[0])) hint.insert(0, "_");
    std::string name = hint;
    while (!taken_.insert(name).second) {
      name = absl::StrCat(hint, ".", ++suffixes_[hint]);
    }
    return name;
  }

  std::string Define(const Value* value) {
    const std::string& name = names_[value] = "%" + NewName(value->name());
    return absl::StrCat(name, ": ", value->type().ToString());
  }
  std::string Define(const std::vector<Value*>& values) {
    return Join(values, [&](const Value* value) { return Define(value); });
  }

  std::string NameOf(const Value* value) const {
    auto found = names_.find(value);
    return found == names_.end() ? "?" : found->second;
  }
  std::string Use(const Operand& operand) const {
    return operand.ToString([&](const Value* value) { return NameOf(value); });
  }
  std::string Operands(const Node& node, std::string_view separator) const {
    return absl::StrJoin(
        node.operands(), separator,
        [&](std::string* out, const Operand& item) { *out += Use(item); });
  }

  std::string LoopHead(const Node& loop) {
    std::vector<std::string> carried;
    for (const Value* argument : loop.region(0).arguments()) {
      size_t index = carried.size();
      carried.push_back(absl::StrCat(
          Define(argument), " = ",
          index < loop.operands().size() ? Use(loop.operand(index)) : "?"));
    }
    return absl::StrCat("loop (", absl::StrJoin(carried, ", "), ") {");
  }

  std::string Head(const Node& node, std::string_view yield_word) {
    const std::string arguments = absl::StrCat("(", Operands(node, ", "), ")");
    switch (node.kind()) {
      case NodeKind::kOperator:
        return node.name() + arguments;
      case NodeKind::kPrimitive:
        return absl::StrCat("prim.", node.name(), arguments);
      case NodeKind::kParam:
        return "param " + Quote(node.name());
      case NodeKind::kReadState:
        return "read " + Quote(node.name());
      case NodeKind::kWriteState:
        return absl::StrCat("write ", Quote(node.name()), arguments);
      case NodeKind::kCall:
        return absl::StrCat("call ", FunctionName(node.name()), arguments);
      case NodeKind::kGuard:
        return absl::StrCat(
            "guard ", Operands(node, " == "),
            node.name().empty() ? "" : " " + Quote(node.name()));
      case NodeKind::kRaise:
        return absl::StrCat("raise ", Quote(node.name()), arguments);
      case NodeKind::kIf:
        return absl::StrCat("if ", Operands(node, ", "), " {");
      case NodeKind::kLoop:
        return LoopHead(node);
      case NodeKind::kYield:
        return absl::StrCat(yield_word, node.operands().empty() ? "" : " ",
                            Operands(node, ", "));
    }
    return "";
  }

  void PrintAttributes(const Node& node) {
    if (node.mode.grad == Mode::Grad::kOff) text_ += " no_grad";
    if (node.mode.grad == Mode::Grad::kCustomBackward) {
      text_ += " custom_backward";
    }
    if (node.mode.autocast) {
      absl::StrAppend(&text_, " autocast(", ir::NameOf(*node.mode.autocast),
                      ")");
    }
    text_ += Suffix(node.metadata);
    const auto& [location, call] = node.origin;
    if (!options_.origins || (!location && !call)) return;
    text_ += "  at";
    if (call) text_ += " " + CallName(*call);
    if (location) {
      absl::StrAppend(&text_, " ", Quote(location->file), ":", location->line,
                      ":", location->column);
    }
  }

  void PrintRegion(const Region& region, std::string_view yield_word,
                   const std::string& indent) {
    for (const Node* node : region.nodes()) {
      text_ += indent;
      if (!node->results().empty()) text_ += Define(node->results()) + " = ";
      text_ += Head(*node, yield_word);
      PrintAttributes(*node);
      text_ += "\n";
      if (node->regions().empty()) continue;
      const bool is_loop = node->kind() == NodeKind::kLoop;
      PrintRegion(node->region(0), is_loop ? "continue_if" : "yield",
                  indent + "  ");
      absl::StrAppend(&text_, indent, is_loop ? "} do {\n" : "} else {\n");
      PrintRegion(node->region(1), "yield", indent + "  ");
      absl::StrAppend(&text_, indent, "}\n");
    }
  }

  void PrintCall(const ModuleCall& call) {
    auto leaf = [&](const WeakValue& value) { return NameOf(value.get()); };
    absl::StrAppend(&text_, "  ", CallName(call),
                    call.parent ? " in " + CallName(*call.parent) : "", ": ",
                    call.arguments.ToString(), " -> ", call.result.ToString(),
                    " = [", Join(call.leaves, leaf), "]", Suffix(call.metadata),
                    "\n");
  }

  const PrintOptions& options_;
  std::string& text_;
  absl::flat_hash_map<const Value*, std::string> names_;
  absl::flat_hash_set<std::string> taken_;
  absl::flat_hash_map<std::string, int> suffixes_;
  int next_number_ = 0;
};

std::string ParameterText(const Parameter& parameter) {
  return absl::StrCat(parameter.kind == Parameter::Kind::kEither
                          ? ""
                          : absl::StrCat(NameOf(parameter.kind), " "),
                      Quote(parameter.name), ": ", parameter.tree.ToString(),
                      parameter.default_value
                          ? " = " + parameter.default_value->ToString()
                          : "");
}

void PrintDeclarations(const Program& program, std::string& text) {
  for (const Method& method : program.methods) {
    absl::StrAppend(&text, "method ", Quote(method.name), " = ",
                    FunctionName(method.function), "(",
                    Join(method.parameters, ParameterText), ") -> ",
                    method.result.ToString(), "\n");
  }
  for (const ModuleInfo& module : program.modules) {
    absl::StrAppend(
        &text, "module ", Quote(module.path), ": ", Quote(module.class_name),
        module.training ? " training" : "",
        module.same_as ? " = " + Quote(*module.same_as) : "",
        module.metadata.empty() ? "" : " with" + Suffix(module.metadata), "\n");
  }
  for (const auto& [name, weight] : program.weights) {
    absl::StrAppend(&text, "weight ", Quote(name), ": ", weight.type.ToString(),
                    "\n");
  }
  for (const WeightKey& key : program.keys) {
    absl::StrAppend(&text, NameOf(key.kind), " ", Quote(key.key),
                    key.key == key.weight ? "" : " = " + Quote(key.weight),
                    "\n");
  }
  for (const auto& [name, state] : program.states) {
    absl::StrAppend(
        &text, "state ", Quote(name), ": ", state.type.ToString(), " = ",
        state.initial_weight ? "param " + Quote(*state.initial_weight)
                             : state.initial_value.ToString(),
        "\n");
  }
  if (program.frozen) text += "frozen\n";
  if (!program.metadata.empty()) text += MetadataText(program.metadata) + "\n";
}

}  // namespace

std::string Print(const Program& program, const PrintOptions& options) {
  std::string text;
  for (const auto& function : program.functions) {
    FunctionPrinter(options, text).Print(*function);
  }
  if (options.declarations) PrintDeclarations(program, text);
  return text;
}

}  // namespace wick::ir
