#include "frontend/capture/backward_linking.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "ir/gradient_operators.h"
#include "ir/printer.h"

namespace wick::capture {
namespace {

using ir::Node;
using ir::Operand;

constexpr size_t kConstants = 5, kText = 6;  // Among a node's operands.

std::vector<Node*> NodesOf(const ir::Program& program) {
  std::vector<Node*> nodes;
  for (const auto& function : program.functions) {
    std::ranges::copy(ir::CollectPreOrder(function->body()),
                      std::back_inserter(nodes));
  }
  return nodes;
}

// Has it return one value for each item of the tuple, None too.
void ReturnEachItem(ir::Function& function, const ir::Tree& tuple) {
  Node& yield = function.body().yield();
  std::vector<Operand> results;
  std::vector<ir::Type> types;
  size_t leaf = 0;
  for (const ir::Tree& item : tuple.children) {
    const bool is_leaf = item.kind == ir::Tree::Kind::kLeaf;
    results.push_back(is_leaf ? yield.operand(leaf) : Operand());
    types.push_back(is_leaf ? function.result_types[leaf++] : ir::Type::None());
  }
  yield.set_operands(std::move(results));
  function.result_types = std::move(types);
}

struct Standalone {
  std::string text;
  std::vector<std::string> weights;  // Those that it takes as last arguments.
};

// A text holds no numbers, so the weights stay with the model's program.
Standalone MakeStandalone(const ir::Program& backward) {
  ir::Program copy = backward.Clone();
  ir::Function& function = *copy.functions.at(0);
  ReturnEachItem(function, copy.methods.at(0).result);
  Standalone standalone;
  for (Node* node : NodesOf(copy)) {
    node->origin.call = nullptr;
    if (node->kind() != ir::NodeKind::kParam) continue;
    standalone.weights.push_back(node->name());
    node->result()->ReplaceAllUsesWith(
        function.body().AddArgument(node->result()->type()));
    node->Erase();
  }
  function.calls.clear();
  standalone.text = ir::Print(copy, {.declarations = false});
  return standalone;
}

}  // namespace

std::set<std::string> KeysOfBackwards(const ir::Program& program) {
  std::set<std::string> keys;
  for (const Node* node : NodesOf(program)) {
    if (node->IsOperator(ir::kCustomBackward))
      keys.insert(*node->operand(kText).As<std::string>());
  }
  return keys;
}

void LinkBackward(ir::Program& program, const std::string& key,
                  const Backward& backward) {
  std::vector<Node*> nodes = NodesOf(program);
  std::erase_if(nodes, [&](const Node* node) {
    return !node->IsOperator(ir::kCustomBackward) ||
           node->operand(kText) != Operand(key);
  });
  if (backward.program == nullptr) {
    for (Node* node : nodes) {
      node->set_name(std::string(ir::kMissingBackward));
      node->set_operands({node->operand(0), node->operand(1), node->operand(2),
                          backward.why_missing});
    }
    return;
  }
  Standalone standalone = MakeStandalone(*backward.program);
  for (std::string& name : standalone.weights) {
    const auto shared = backward.shared_weights.find(name);
    name = shared != backward.shared_weights.end()
               ? shared->second
               : program.AddWeight(name, backward.program->weights.at(name));
  }
  for (Node* node : nodes) {
    Operand::List constants;
    for (const std::string& name : standalone.weights) {
      Node* param = node->InsertBefore(ir::NodeKind::kParam, name, {});
      param->origin = node->origin;
      constants.emplace_back(param->AddResult(program.weights.at(name).type));
    }
    node->set_operand(kConstants, std::move(constants));
    node->set_operand(kText, standalone.text);
  }
}

void MarkLostInFiles(ir::Program& program, const std::string& weight,
                     const std::string& why) {
  for (Node* node : NodesOf(program)) {
    if (node->kind() == ir::NodeKind::kParam && node->name() == weight)
      node->metadata[ir::kLostInFiles] = why;
  }
}

bool RefusesGradients(const ir::Program& program) {
  return std::ranges::any_of(NodesOf(program), [](const Node* node) {
    return node->IsOperator(ir::kMissingBackward) ||
           node->IsOperator(ir::kRefuseGradient) ||
           node->mode.grad == ir::Mode::Grad::kCustomBackward;
  });
}

}  // namespace wick::capture
