#include "ir/program_proto.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "ir/support/status_macros.h"
#include "ir/text_reader.h"
#include "ir/verifier.h"

namespace wick::ir {
namespace {

template <typename T>
using Repeated = google::protobuf::RepeatedPtrField<T>;

constexpr std::pair<NodeKind, file::Node::Kind> kNodeKinds[] = {
    {NodeKind::kOperator, file::Node::OPERATOR},
    {NodeKind::kPrimitive, file::Node::PRIMITIVE},
    {NodeKind::kParam, file::Node::PARAM},
    {NodeKind::kReadState, file::Node::READ_STATE},
    {NodeKind::kWriteState, file::Node::WRITE_STATE},
    {NodeKind::kCall, file::Node::CALL},
    {NodeKind::kGuard, file::Node::GUARD},
    {NodeKind::kRaise, file::Node::RAISE},
    {NodeKind::kIf, file::Node::IF},
    {NodeKind::kLoop, file::Node::LOOP},
    {NodeKind::kYield, file::Node::YIELD},
};

constexpr std::pair<Mode::Grad, file::Node::Grad> kGradModes[] = {
    {Mode::Grad::kInherit, file::Node::INHERIT},
    {Mode::Grad::kOff, file::Node::OFF},
    {Mode::Grad::kCustomBackward, file::Node::CUSTOM_BACKWARD},
};

template <typename Ours, typename Stored, size_t kCount>
Stored Encode(const std::pair<Ours, Stored> (&table)[kCount], Ours ours) {
  return std::ranges::find(table, ours, &std::pair<Ours, Stored>::first)
      ->second;
}

template <typename Ours, typename Stored, size_t kCount>
std::optional<Ours> Decode(const std::pair<Ours, Stored> (&table)[kCount],
                           Stored stored) {
  auto row = std::ranges::find(table, stored, &std::pair<Ours, Stored>::second);
  return row == std::end(table) ? std::nullopt : std::optional(row->first);
}

class Writer {
 public:
  file::Program Write(const Program& program) {
    for (const auto& function : program.functions) {
      Write(*function, *proto_.add_functions());
    }
    for (const Method& method : program.methods) {
      Write(method, *proto_.add_methods());
    }
    for (const ModuleInfo& module : program.modules) {
      file::Module& out = *proto_.add_modules();
      out.set_path(module.path);
      out.set_class_name(module.class_name);
      out.set_training(module.training);
      if (module.same_as) out.set_same_as(*module.same_as);
      Write(module.metadata, *out.mutable_metadata());
    }
    for (const auto& [name, weight] : program.weights) {
      file::Weight& out = *proto_.add_weights();
      out.set_name(name);
      out.set_type(IndexOf(weight.type));
    }
    for (const WeightKey& key : program.keys) {
      file::WeightKey& out = *proto_.add_keys();
      out.set_key(key.key);
      out.set_kind(NameOf(key.kind));
      out.set_weight(key.weight);
    }
    for (const auto& [name, state] : program.states) {
      file::State& out = *proto_.add_states();
      out.set_name(name);
      out.set_type(IndexOf(state.type));
      if (state.initial_weight) out.set_initial_weight(*state.initial_weight);
      Write(state.initial_value, *out.mutable_initial_value());
    }
    Write(program.metadata, *proto_.mutable_metadata());
    proto_.set_frozen(program.frozen);
    return std::move(proto_);
  }

 private:
  uint32_t IndexOf(const Type& type) {
    auto [entry, is_new] = types_.try_emplace(type.ToString(), types_.size());
    if (is_new) proto_.add_types(entry->first);
    return entry->second;
  }

  uint32_t IndexOf(const SourceLocation& location) {
    auto [entry, is_new] = locations_.try_emplace(&location, locations_.size());
    if (is_new) {
      file::Location& out = *proto_.add_locations();
      out.set_file(location.file);
      out.set_line(location.line);
      out.set_column(location.column);
      out.set_end_column(location.end_column);
      out.set_function(location.function);
      out.set_text(location.text);
    }
    return entry->second;
  }

  void Write(const Operand& operand, file::Operand& out) {
    if (operand.value() != nullptr) {
      out.set_value(values_.at(operand.value()));
    } else if (const auto* flag = operand.As<bool>()) {
      out.set_boolean(*flag);
    } else if (const auto* integer = operand.As<int64_t>()) {
      out.set_integer(*integer);
    } else if (const auto* real = operand.As<double>()) {
      out.set_real(*real);
    } else if (const auto* complex = operand.As<std::complex<double>>()) {
      out.mutable_complex()->set_real(complex->real());
      out.mutable_complex()->set_imaginary(complex->imag());
    } else if (const auto* text = operand.As<std::string>()) {
      out.set_text(*text);
    } else if (const auto* dtype = operand.As<DType>()) {
      out.set_dtype(NameOf(*dtype));
    } else if (const auto* device = operand.As<Device>()) {
      out.set_device(device->name);
    } else if (const auto* format = operand.As<Format>()) {
      out.set_format(NameOf(*format));
    } else if (const auto* items = operand.As<Operand::List>()) {
      WriteAll(*items, *out.mutable_list()->mutable_items());
    }
  }

  void Write(const Metadata& metadata, Repeated<file::Annotation>& out) {
    for (const auto& [key, value] : metadata) {
      file::Annotation& annotation = *out.Add();
      annotation.set_key(key);
      Write(value, *annotation.mutable_value());
    }
  }

  void Write(const Tree& tree, file::Tree& out) {
    out.set_kind(NameOf(tree.kind));
    out.set_class_name(tree.class_name);
    if (!tree.constant.is_none()) Write(tree.constant, *out.mutable_constant());
    WriteAll(tree.keys, *out.mutable_keys());
    WriteAll(tree.children, *out.mutable_children());
    out.set_any_order(tree.any_order);
  }

  void Write(const Value* value, file::Value& out) {
    values_.emplace(value, values_.size());
    out.set_type(IndexOf(value->type()));
    out.set_name(value->name());
  }

  void Write(const Node* node, file::Node& out) {
    out.set_kind(Encode(kNodeKinds, node->kind()));
    out.set_name(node->name());
    WriteAll(node->operands(), *out.mutable_operands());
    for (const auto& region : node->regions())
      Write(*region, *out.add_regions());
    WriteAll(node->results(), *out.mutable_results());
    if (node->origin.location)
      out.set_location(IndexOf(*node->origin.location));
    if (node->origin.call) out.set_call(calls_.at(node->origin.call));
    out.set_grad(Encode(kGradModes, node->mode.grad));
    if (node->mode.autocast) out.set_autocast(NameOf(*node->mode.autocast));
    Write(node->metadata, *out.mutable_metadata());
  }

  void Write(const Region& region, file::Region& out) {
    WriteAll(region.arguments(), *out.mutable_arguments());
    WriteAll(region.nodes(), *out.mutable_nodes());
  }

  void Write(const ModuleCall& call, file::ModuleCall& out) {
    out.set_path(call.path);
    out.set_index(call.index);
    if (call.parent != nullptr) out.set_parent(calls_.at(call.parent));
    Write(call.arguments, *out.mutable_arguments());
    Write(call.result, *out.mutable_result());
    for (const WeakValue& leaf : call.leaves) {
      Write(leaf.get() ? Operand(leaf.get()) : Operand(), *out.add_leaves());
    }
    Write(call.metadata, *out.mutable_metadata());
  }

  void Write(const Function& function, file::Function& out) {
    values_.clear();
    calls_.clear();
    for (const ModuleCall& call : function.calls) {
      calls_.emplace(&call, calls_.size());
    }
    out.set_name(function.name());
    Write(function.body(), *out.mutable_body());
    for (const Type& type : function.result_types) {
      out.add_result_types(IndexOf(type));
    }
    WriteAll(function.calls, *out.mutable_calls());
  }

  void Write(const Method& method, file::Method& out) {
    out.set_name(method.name);
    out.set_function(method.function);
    for (const Parameter& parameter : method.parameters) {
      file::Method::Parameter& entry = *out.add_parameters();
      entry.set_name(parameter.name);
      entry.set_kind(NameOf(parameter.kind));
      Write(parameter.tree, *entry.mutable_tree());
      if (parameter.default_value) {
        Write(*parameter.default_value, *entry.mutable_default_value());
      }
    }
    Write(method.result, *out.mutable_result());
  }

  template <typename Items, typename Message>
  void WriteAll(const Items& items, Repeated<Message>& out) {
    for (const auto& item : items) Write(item, *out.Add());
  }

  file::Program proto_;
  absl::flat_hash_map<std::string, uint32_t> types_;
  absl::flat_hash_map<const SourceLocation*, uint32_t> locations_;
  absl::flat_hash_map<const Value*, uint32_t> values_;
  absl::flat_hash_map<const ModuleCall*, uint32_t> calls_;
};

// Keeps the first error, and goes on with harmless stand-ins.
class Reader {
 public:
  absl::StatusOr<Program> Read(const file::Program& proto) {
    ReadTables(proto);
    Program program;
    for (const file::Function& function : proto.functions()) {
      program.functions.push_back(Read(function));
    }
    values_.clear();
    program.methods = ReadAll<Method>(proto.methods());
    for (const file::Module& module : proto.modules()) {
      program.modules.push_back({module.path(), module.class_name(),
                                 module.training(),
                                 If(module.has_same_as(), module.same_as()),
                                 Read(module.metadata())});
    }
    for (const file::Weight& weight : proto.weights()) {
      program.weights[weight.name()].type = At(types_, weight.type());
    }
    for (const file::WeightKey& key : proto.keys()) {
      program.keys.push_back(
          {key.key(), Known(WeightKeyKindNamed(key.kind())), key.weight()});
    }
    for (const file::State& state : proto.states()) {
      program.states[state.name()] = {
          At(types_, state.type()),
          If(state.has_initial_weight(), state.initial_weight()),
          Read(state.initial_value())};
    }
    program.metadata = Read(proto.metadata());
    program.frozen = proto.frozen();
    WICK_RETURN_IF_ERROR(status_);
    WICK_RETURN_IF_ERROR(Verify(program));
    return program;
  }

 private:
  void Fail(std::string_view what) {
    status_.Update(absl::DataLossError(what));
  }

  template <typename T>
  static std::optional<T> If(bool present, const T& value) {
    return present ? std::optional(value) : std::nullopt;
  }

  template <typename T>
  T Known(std::optional<T> value) {
    if (!value) Fail("it holds a dtype or a kind that this wick does not know");
    return value.value_or(T());
  }

  template <typename T>
  T At(const std::vector<T>& table, uint32_t index) {
    if (index < table.size()) return table[index];
    Fail("an index is out of range");
    return T();
  }

  void ReadTables(const file::Program& proto) {
    for (const std::string& text : proto.types()) {
      TextReader reader(text);
      types_.push_back(reader.ReadType());
      if (!reader.status().ok() || !reader.AtEnd()) Fail("a type is malformed");
    }
    for (const file::Location& at : proto.locations()) {
      locations_.push_back(std::make_shared<const SourceLocation>(
          at.file(), at.line(), at.column(), at.end_column(), at.function(),
          at.text()));
    }
  }

  Operand Read(const file::Operand& proto) {
    switch (proto.kind_case()) {
      case file::Operand::kValue:
        if (Value* value = At(values_, proto.value())) return value;
        break;
      case file::Operand::kBoolean:
        return proto.boolean();
      case file::Operand::kInteger:
        return proto.integer();
      case file::Operand::kReal:
        return proto.real();
      case file::Operand::kComplex:
        return std::complex(proto.complex().real(),
                            proto.complex().imaginary());
      case file::Operand::kText:
        return proto.text();
      case file::Operand::kDtype:
        return Known(DTypeNamed(proto.dtype()));
      case file::Operand::kDevice:
        return Device{proto.device()};
      case file::Operand::kFormat:
        return Known(FormatNamed(proto.format()));
      case file::Operand::kList:
        return ReadAll<Operand>(proto.list().items());
      case file::Operand::KIND_NOT_SET:
        break;
    }
    return {};
  }

  Metadata Read(const Repeated<file::Annotation>& annotations) {
    Metadata metadata;
    for (const file::Annotation& annotation : annotations) {
      metadata[annotation.key()] = Read(annotation.value());
    }
    return metadata;
  }

  Tree Read(const file::Tree& proto) {
    return {Known(TreeKindNamed(proto.kind())),
            proto.class_name(),
            Read(proto.constant()),
            ReadAll<Operand>(proto.keys()),
            ReadAll<Tree>(proto.children()),
            proto.any_order()};
  }

  Parameter Read(const file::Method::Parameter& proto) {
    return {proto.name(), Known(ParameterKindNamed(proto.kind())),
            Read(proto.tree()),
            If(proto.has_default_value(), Read(proto.default_value()))};
  }

  Method Read(const file::Method& proto) {
    return {proto.name(), proto.function(),
            ReadAll<Parameter>(proto.parameters()), Read(proto.result())};
  }

  void Define(const file::Value& proto, Value* value) {
    value->set_name(proto.name());
    values_.push_back(value);
  }

  void Read(const file::Node& proto, Node& node) {
    node.set_operands(ReadAll<Operand>(proto.operands()));
    if (proto.regions_size() != node.regions().size()) {
      return Fail("a node has the wrong number of regions");
    }
    for (int i = 0; i < proto.regions_size(); ++i) {
      Read(proto.regions(i), node.region(i));
    }
    for (const file::Value& result : proto.results()) {
      Define(result, node.AddResult(At(types_, result.type())));
    }
    if (proto.has_location()) {
      node.origin.location = At(locations_, proto.location());
    }
    if (proto.has_call()) node.origin.call = At(calls_, proto.call());
    node.mode.grad = Known(Decode(kGradModes, proto.grad()));
    if (proto.has_autocast()) {
      node.mode.autocast = Known(DTypeNamed(proto.autocast()));
    }
    node.metadata = Read(proto.metadata());
  }

  void Read(const file::Region& proto, Region& region) {
    for (const file::Value& argument : proto.arguments()) {
      Define(argument, region.AddArgument(At(types_, argument.type())));
    }
    for (const file::Node& node : proto.nodes()) {
      const NodeKind kind = Known(Decode(kNodeKinds, node.kind()));
      const bool is_last = &node == &*proto.nodes().rbegin();
      Read(node, is_last && kind == NodeKind::kYield
                     ? region.yield()
                     : *region.Append(kind, node.name(), {}));
    }
  }

  std::unique_ptr<Function> Read(const file::Function& proto) {
    auto function = std::make_unique<Function>(proto.name());
    values_.clear();
    calls_.clear();
    function->calls.resize(proto.calls_size());
    for (const ModuleCall& call : function->calls) calls_.push_back(&call);
    Read(proto.body(), function->body());
    for (uint32_t type : proto.result_types()) {
      function->result_types.push_back(At(types_, type));
    }
    for (int i = 0; i < proto.calls_size(); ++i) {
      const file::ModuleCall& call = proto.calls(i);
      function->calls[i] = {
          call.path(),
          call.index(),
          call.has_parent() ? At(calls_, call.parent()) : nullptr,
          Read(call.arguments()),
          Read(call.result()),
          {},
          Read(call.metadata())};
      for (const file::Operand& leaf : call.leaves()) {
        function->calls[i].leaves.emplace_back(Read(leaf).value());
      }
    }
    return function;
  }

  template <typename T, typename Message>
  std::vector<T> ReadAll(const Repeated<Message>& messages) {
    std::vector<T> items;
    items.reserve(messages.size());
    for (const Message& message : messages) items.push_back(Read(message));
    return items;
  }

  absl::Status status_;
  std::vector<Type> types_;
  std::vector<std::shared_ptr<const SourceLocation>> locations_;
  std::vector<Value*> values_;
  std::vector<const ModuleCall*> calls_;
};

}  // namespace

file::Program ToProto(const Program& program) {
  return Writer().Write(program);
}

absl::StatusOr<Program> FromProto(const file::Program& proto) {
  return Reader().Read(proto);
}

}  // namespace wick::ir
