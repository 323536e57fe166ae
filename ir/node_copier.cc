#include "ir/node_copier.h"

namespace wick::ir {

Operand NodeCopier::Map(const Operand& operand) const {
  return operand.MapValues([&](Value* value) { return values.at(value); });
}

std::vector<Operand> NodeCopier::OperandsOf(const Node& node) const {
  std::vector<Operand> operands;
  operands.reserve(node.operands().size());
  for (const Operand& operand : node.operands())
    operands.push_back(Map(operand));
  return operands;
}

ModuleCall& NodeCopier::CopyCall(const ModuleCall& call, Function& to) {
  ModuleCall& copy = to.calls.emplace_back(call);
  copy.parent = calls[call.parent];
  calls[&call] = &copy;
  unfinished_.push_back(&copy);
  return copy;
}

Node& NodeCopier::CopyBefore(const Node& node, Node& place) {
  Node& copy = *place.InsertBefore(node.kind(), node.name(), OperandsOf(node));
  CopyAttributes(node, copy);
  for (size_t i = 0; i < node.regions().size(); ++i) {
    const Region& from = node.region(i);
    Region& to = copy.region(i);
    for (const Value* argument : from.arguments())
      Pair(*argument, *to.AddArgument(retype(argument->type())));
    for (const Node* inner : from.nodes()) {
      if (inner != &from.yield()) CopyBefore(*inner, to.yield());
    }
    to.yield().set_operands(OperandsOf(from.yield()));
    CopyAttributes(from.yield(), to.yield());
  }
  for (const Value* result : node.results())
    Pair(*result, *copy.AddResult(retype(result->type())));
  return copy;
}

void NodeCopier::FinishCalls() {
  for (ModuleCall* call : std::exchange(unfinished_, {})) {
    for (WeakValue& leaf : call->leaves) {
      const auto found = values.find(leaf.get());
      leaf = WeakValue(found == values.end() ? nullptr : found->second.value());
    }
  }
}

void NodeCopier::CopyBody(const Function& from, Function& to) {
  to.result_types = from.result_types;
  const Node& end = from.body().yield();
  for (const Node* node : from.body().nodes()) {
    if (node != &end) CopyBefore(*node, to.body().yield());
  }
  to.body().yield().set_operands(OperandsOf(end));
  CopyAttributes(end, to.body().yield());
  FinishCalls();
}

void NodeCopier::CopyAttributes(const Node& from, Node& to) {
  to.origin = {from.origin.location, calls[from.origin.call]};
  to.mode = from.mode;
  to.metadata = from.metadata;
}

void NodeCopier::Pair(const Value& from, Value& to) {
  to.set_name(from.name());
  values[&from] = &to;
}

std::unique_ptr<Function> Renamed(const Function& function, std::string name) {
  auto copy = std::make_unique<Function>(std::move(name));
  NodeCopier copier;
  for (const ModuleCall& call : function.calls) copier.CopyCall(call, *copy);
  for (const Value* argument : function.body().arguments()) {
    Value* own = copy->body().AddArgument(argument->type());
    own->set_name(argument->name());
    copier.values[argument] = own;
  }
  copier.CopyBody(function, *copy);
  return copy;
}

}  // namespace wick::ir
