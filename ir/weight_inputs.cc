#include "ir/weight_inputs.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

namespace wick::ir {
namespace {

// The metadata that lists the keys of each input.
constexpr const char* kKeys = "wick.weights";

std::vector<Node*> ParamsOf(const Function& function) {
  std::vector<Node*> nodes = CollectPreOrder(function.body());
  std::erase_if(nodes,
                [](Node* node) { return node->kind() != NodeKind::kParam; });
  return nodes;
}

// Arguments can only be appended, so the present ones move to the new places.
void MakeRoomForArguments(Region& body, size_t count) {
  const size_t present = body.arguments().size();
  for (size_t i = 0; i < count; ++i) body.AddArgument(Type());
  for (size_t i = present; count > 0 && i-- > 0;) {
    Value *from = body.arguments()[i], *to = body.arguments()[i + count];
    to->set_type(from->type());
    to->set_name(from->name());
    from->ReplaceAllUsesWith(to);
  }
}

void TakeAsArguments(Function& function, const Program& program,
                     const std::vector<WeightInput>& inputs) {
  MakeRoomForArguments(function.body(), inputs.size());
  std::map<std::string, Value*> arguments;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Value* argument = function.body().arguments()[i];
    argument->set_type(program.weights.at(inputs[i].weight).type);
    argument->set_name(JoinPath(kWeightsParameter, inputs[i].keys.front()));
    arguments[inputs[i].weight] = argument;
  }
  for (Node* param : ParamsOf(function)) {
    const auto argument = arguments.find(param->name());
    if (argument == arguments.end()) continue;
    param->result()->ReplaceAllUsesWith(argument->second);
    param->Erase();
  }
}

}  // namespace

void MakeWeightsInputs(Program& program, std::vector<WeightInput> inputs) {
  std::set<std::string> dropped, used;
  for (const WeightInput& input : inputs) dropped.insert(input.weight);
  for (const auto& [name, state] : program.states) {
    if (state.initial_weight) dropped.erase(*state.initial_weight);
  }
  for (const auto& function : program.functions) {
    for (const Node* param : ParamsOf(*function)) used.insert(param->name());
  }
  std::erase_if(inputs, [&](const WeightInput& input) {
    return !used.contains(input.weight);
  });

  Parameter parameter{std::string(kWeightsParameter),
                      Parameter::Kind::kPositionalOnly,
                      Tree::Of(Tree::Kind::kDict), std::nullopt};
  parameter.tree.any_order = true;
  Operand::List keys;
  for (const WeightInput& input : inputs) {
    parameter.tree.keys.emplace_back(input.keys.front());
    parameter.tree.children.emplace_back();
    keys.emplace_back(Operand::List(input.keys.begin(), input.keys.end()));
  }
  program.metadata[kKeys] = std::move(keys);
  for (Method& method : program.methods) {
    method.parameters.insert(method.parameters.begin(), parameter);
  }
  for (const auto& function : program.functions) {
    TakeAsArguments(*function, program, inputs);
  }
  for (const std::string& weight : dropped) program.weights.erase(weight);
  std::erase_if(program.keys, [&](const WeightKey& key) {
    return dropped.contains(key.weight);
  });
}

std::vector<std::vector<std::string>> KeysOfWeightInputs(
    const Program& program) {
  auto items_of = [](const Operand& operand) {
    const auto* items = operand.As<Operand::List>();
    return items != nullptr ? *items : Operand::List();
  };
  std::vector<std::vector<std::string>> inputs;
  if (!TakesWeights(program)) return inputs;
  for (const Operand& input : items_of(program.metadata.at(kKeys))) {
    std::vector<std::string> keys;
    for (const Operand& key : items_of(input)) {
      if (const auto* name = key.As<std::string>()) keys.push_back(*name);
    }
    if (!keys.empty()) inputs.push_back(std::move(keys));
  }
  return inputs;
}

bool TakesWeights(const Program& program) {
  return program.metadata.contains(kKeys);
}

}  // namespace wick::ir
