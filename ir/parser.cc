#include "ir/parser.h"

#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "ir/support/status_macros.h"
#include "ir/text_reader.h"
#include "ir/verifier.h"

namespace wick::ir {
namespace {

std::string ReadFunctionName(TextReader& reader) {
  if (reader.Accept("@")) return reader.ReadString();
  if (reader.PeekStartsWith('@')) return std::string(reader.Take().substr(1));
  reader.Fail("expected a function's name, such as @forward");
  return "";
}

void ReadMetadata(TextReader& reader, Metadata& metadata) {
  reader.Expect("(");
  reader.ReadUntil(")", [&] {
    std::string key = reader.ReadString();
    reader.Expect(":");
    metadata[key] = reader.ReadConstant();
  });
}

class FunctionParser {
 public:
  FunctionParser(TextReader& reader, Program& program)
      : reader_(reader), program_(program) {}

  std::unique_ptr<Function> Parse() {
    auto function = std::make_unique<Function>(ReadFunctionName(reader_));
    reader_.Expect("(");
    reader_.ReadUntil(")", [&] { ReadArgument(function->body()); });
    reader_.Expect("->");
    auto read_result = [&] {
      function->result_types.push_back(reader_.ReadType());
    };
    reader_.Accept("(") ? reader_.ReadUntil(")", read_result) : read_result();
    reader_.Expect("{");
    ReadRegion(function->body(), "return");
    if (reader_.Accept("calls")) {
      reader_.Expect("{");
      while (AtCallName()) ReadCall(*function);
      reader_.Expect("}");
    }
    for (const auto& [node, name] : scopes_) {
      node->origin.call = &CallNamed(*function, name);
    }
    return function;
  }

 private:
  using CallName = std::pair<std::string, int>;
  using Definition = std::pair<std::string_view, Type>;

  Definition ReadDefinition() {
    if (!reader_.PeekStartsWith('%')) reader_.Fail("expected a value's name");
    if (!values_.emplace(reader_.Peek(), nullptr).second) {
      reader_.Fail(absl::StrCat(reader_.Peek(), " is defined twice"));
    }
    std::string_view name = reader_.Take();
    reader_.Expect(":");
    return {name, reader_.ReadType()};
  }

  void Bind(std::string_view name, Value* value) {
    values_[name] = value;
    if (name.size() > 1 && !absl::ascii_isdigit(name[1])) {
      value->set_name(std::string(name.substr(1)));
    }
  }

  void ReadArgument(Region& region) {
    auto [name, type] = ReadDefinition();
    Bind(name, region.AddArgument(std::move(type)));
  }

  Operand ReadOperand() {
    return reader_.ReadOperand([&]() -> Operand {
      auto found = values_.find(reader_.Peek());
      if (found == values_.end() || found->second == nullptr) {
        reader_.Fail(absl::StrCat(reader_.Peek(), " is not defined"));
        return {};
      }
      reader_.Take();
      return found->second;
    });
  }

  std::vector<Operand> ReadArguments() {
    std::vector<Operand> operands;
    reader_.Expect("(");
    reader_.ReadUntil(")", [&] { operands.push_back(ReadOperand()); });
    return operands;
  }

  bool AtCallName() const {
    return reader_.Peek() == "self" || reader_.Peek().starts_with("self.");
  }

  CallName ReadCallName() {
    if (!AtCallName()) reader_.Fail("expected a module, such as self.head");
    std::string_view path = absl::StripPrefix(reader_.Take(), "self");
    CallName name(absl::StripPrefix(path, "."), 0);
    if (reader_.Accept("[")) {
      name.first = reader_.ReadString();
      reader_.Expect("]");
    }
    if (reader_.PeekStartsWith('@') &&
        !absl::SimpleAtoi(reader_.Take().substr(1), &name.second)) {
      reader_.Fail("expected the index of a call before this");
    }
    return name;
  }

  ModuleCall& CallNamed(Function& function, const CallName& name) {
    ModuleCall*& call = calls_[name];
    if (call == nullptr) {
      call = &function.calls.emplace_back();
      std::tie(call->path, call->index) = name;
    }
    return *call;
  }

  void ReadCall(Function& function) {
    ModuleCall& call = CallNamed(function, ReadCallName());
    if (reader_.Accept("in"))
      call.parent = &CallNamed(function, ReadCallName());
    reader_.Expect(":");
    call.arguments = reader_.ReadTree();
    reader_.Expect("->");
    call.result = reader_.ReadTree();
    reader_.Expect("=");
    reader_.Expect("[");
    reader_.ReadUntil("]", [&] {
      call.leaves.emplace_back(reader_.Accept("?") ? nullptr
                                                   : ReadOperand().value());
    });
    if (reader_.Accept("metadata")) ReadMetadata(reader_, call.metadata);
  }

  void ReadAttributes(Node& node) {
    if (reader_.Accept("no_grad")) node.mode.grad = Mode::Grad::kOff;
    if (reader_.Accept("custom_backward")) {
      node.mode.grad = Mode::Grad::kCustomBackward;
    }
    if (reader_.Accept("autocast")) {
      reader_.Expect("(");
      node.mode.autocast = reader_.ReadDType();
      reader_.Expect(")");
    }
    if (reader_.Accept("metadata")) ReadMetadata(reader_, node.metadata);
    if (!reader_.Accept("at")) return;
    if (AtCallName()) scopes_.emplace_back(&node, ReadCallName());
    if (!reader_.PeekStartsWith('"')) return;
    auto location = std::make_shared<SourceLocation>();
    location->file = reader_.ReadString();
    reader_.Expect(":");
    location->line = static_cast<int>(reader_.ReadInt());
    reader_.Expect(":");
    location->column = static_cast<int>(reader_.ReadInt());
    node.origin.location = std::move(location);
  }

  Node* ReadLoopHead(Region& region) {
    Node* loop = region.Append(NodeKind::kLoop, "", {});
    std::vector<Operand> start;
    reader_.Expect("(");
    reader_.ReadUntil(")", [&] {
      ReadArgument(loop->region(0));
      reader_.Expect("=");
      start.push_back(ReadOperand());
    });
    loop->set_operands(std::move(start));
    return loop;
  }

  Node* ReadHead(Region& region) {
    using enum NodeKind;
    auto with_arguments = [&](NodeKind kind, std::string name) {
      return region.Append(kind, std::move(name), ReadArguments());
    };
    if (reader_.Accept("loop")) return ReadLoopHead(region);
    if (reader_.Accept("if")) return region.Append(kIf, "", {ReadOperand()});
    if (reader_.Accept("param")) {
      return region.Append(kParam, reader_.ReadString(), {});
    }
    if (reader_.Accept("read")) {
      return region.Append(kReadState, reader_.ReadString(), {});
    }
    if (reader_.Accept("write")) {
      return with_arguments(kWriteState, reader_.ReadString());
    }
    if (reader_.Accept("raise")) {
      return with_arguments(kRaise, reader_.ReadString());
    }
    if (reader_.Accept("call")) {
      return with_arguments(kCall, ReadFunctionName(reader_));
    }
    if (reader_.Accept("guard")) {
      Operand number = ReadOperand();
      reader_.Expect("==");
      Operand expected = reader_.ReadConstant();
      return region.Append(
          kGuard, reader_.PeekStartsWith('"') ? reader_.ReadString() : "",
          {number, expected});
    }
    if (reader_.Peek().find('.') == std::string_view::npos) {
      reader_.Fail("expected a node, or the yield that ends this region");
    }
    std::string_view name = reader_.Take();
    // TorchScript's own prim operators have an overload as well.
    bool is_primitive = name.starts_with("prim.") && name.rfind('.') == 4;
    return is_primitive
               ? with_arguments(kPrimitive, std::string(name.substr(5)))
               : with_arguments(kOperator, std::string(name));
  }

  void ReadNode(Region& region) {
    std::vector<Definition> results;
    if (reader_.PeekStartsWith('%')) {
      reader_.ReadUntil("=", [&] { results.push_back(ReadDefinition()); });
    }
    Node* node = ReadHead(region);
    if (node->regions().empty()) {
      ReadAttributes(*node);
    } else {
      const bool is_loop = node->kind() == NodeKind::kLoop;
      reader_.Expect("{");
      ReadAttributes(*node);
      ReadRegion(node->region(0), is_loop ? "continue_if" : "yield");
      reader_.Expect(is_loop ? "do" : "else");
      reader_.Expect("{");
      ReadRegion(node->region(1), "yield");
    }
    for (auto& [name, type] : results) {
      if (node->kind() == NodeKind::kParam) {
        program_.weights.try_emplace(node->name(), Weight{type, nullptr});
      }
      Bind(name, node->AddResult(std::move(type)));
    }
  }

  // Reads up to and including the closing brace.
  void ReadRegion(Region& region, std::string_view yield_word) {
    const TextReader::Nesting nesting(reader_);
    while (reader_.status().ok() && !reader_.Accept(yield_word)) {
      ReadNode(region);
    }
    std::vector<Operand> operands;
    if (reader_.Peek() != "}" && reader_.Peek() != "at" &&
        reader_.Peek() != "metadata") {
      do {
        operands.push_back(ReadOperand());
      } while (reader_.Accept(","));
    }
    region.yield().set_operands(std::move(operands));
    ReadAttributes(region.yield());
    reader_.Expect("}");
  }

  TextReader& reader_;
  Program& program_;
  absl::flat_hash_map<std::string_view, Value*> values_;
  absl::flat_hash_map<CallName, ModuleCall*> calls_;
  // Resolved last, so that the table of calls decides their order.
  std::vector<std::pair<Node*, CallName>> scopes_;
};

Method ReadMethod(TextReader& reader) {
  Method method;
  method.name = reader.ReadString();
  reader.Expect("=");
  method.function = ReadFunctionName(reader);
  reader.Expect("(");
  reader.ReadUntil(")", [&] {
    Parameter& parameter = method.parameters.emplace_back();
    if (ParameterKindNamed(reader.Peek())) {
      parameter.kind = *ParameterKindNamed(reader.Take());
    }
    parameter.name = reader.ReadString();
    reader.Expect(":");
    parameter.tree = reader.ReadTree();
    if (reader.Accept("=")) parameter.default_value = reader.ReadConstant();
  });
  reader.Expect("->");
  method.result = reader.ReadTree();
  return method;
}

void ReadDeclaration(TextReader& reader, Program& program) {
  auto read_name = [&] {
    std::string name = reader.ReadString();
    reader.Expect(":");
    return name;
  };
  if (reader.Accept("func")) {
    program.functions.push_back(FunctionParser(reader, program).Parse());
  } else if (reader.Accept("method")) {
    program.methods.push_back(ReadMethod(reader));
  } else if (reader.Accept("module")) {
    ModuleInfo& module = program.modules.emplace_back();
    module.path = read_name();
    module.class_name = reader.ReadString();
    module.training = reader.Accept("training");
    if (reader.Accept("=")) module.same_as = reader.ReadString();
    if (reader.Accept("with")) {
      reader.Expect("metadata");
      ReadMetadata(reader, module.metadata);
    }
  } else if (reader.Accept("weight")) {
    Weight& weight = program.weights[read_name()];
    weight.type = reader.ReadType();
  } else if (WeightKeyKindNamed(reader.Peek())) {
    WeightKey& key = program.keys.emplace_back();
    key.kind = *WeightKeyKindNamed(reader.Take());
    key.key = reader.ReadString();
    key.weight = reader.Accept("=") ? reader.ReadString() : key.key;
  } else if (reader.Accept("state")) {
    State& state = program.states[read_name()];
    state.type = reader.ReadType();
    reader.Expect("=");
    if (reader.Accept("param")) {
      state.initial_weight = reader.ReadString();
    } else {
      state.initial_value = reader.ReadConstant();
    }
  } else if (reader.Accept("frozen")) {
    program.frozen = true;
  } else if (reader.Accept("metadata")) {
    ReadMetadata(reader, program.metadata);
  } else {
    reader.Fail("expected a declaration, such as 'func'");
  }
}

}  // namespace

absl::StatusOr<Program> Parse(std::string_view text) {
  TextReader reader(text);
  Program program;
  do {
    ReadDeclaration(reader, program);
  } while (!reader.AtEnd());
  WICK_RETURN_IF_ERROR(reader.status());
  if (program.methods.empty()) {
    for (const auto& function : program.functions) {
      program.methods.push_back(PlainMethodFor(*function));
    }
  }
  WICK_RETURN_IF_ERROR(Verify(program));
  return program;
}

}  // namespace wick::ir
