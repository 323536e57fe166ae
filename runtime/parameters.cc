#include "runtime/parameters.h"

#include <map>
#include <set>
#include <stdexcept>
#include <utility>

#include "absl/strings/str_cat.h"
#include "c10/core/GradMode.h"
#include "c10/core/InferenceMode.h"
#include "ir/diagnostic.h"
#include "ir/gradient_operators.h"
#include "ir/live_weight.h"
#include "ir/tensors.h"
#include "runtime/refusals.h"

namespace wick::runtime {
namespace {

// The first operator that takes it, if need be through primitives.
ir::Origin FirstUseOf(const ir::Node& source) {
  const ir::Node* node = &source;
  while (node->kind() != ir::NodeKind::kOperator && !node->results().empty() &&
         node->result()->is_used()) {
    const std::vector<ir::Node*> users = node->result()->users();
    const auto found =
        std::ranges::find(users, ir::NodeKind::kOperator, &ir::Node::kind);
    node = found != users.end() ? *found : users.front();
  }
  return node->origin;
}

std::vector<const ir::Node*> NodesOf(const ir::Program& program,
                                     ir::NodeKind kind) {
  std::vector<const ir::Node*> nodes;
  for (const auto& function : program.functions) {
    for (const ir::Node* node : ir::CollectPreOrder(function->body())) {
      if (node->kind() == kind) nodes.push_back(node);
    }
  }
  return nodes;
}

// By weight, for those whose gradient only the model's own tensor gets right.
std::map<std::string, std::string> RefusalsOf(const ir::Program& program) {
  std::map<std::string, std::string> messages;
  for (const ir::Node* node : NodesOf(program, ir::NodeKind::kParam)) {
    const auto why = node->metadata.find(ir::kLostInFiles);
    if (why == node->metadata.end() || !why->second.As<std::string>()) continue;
    messages.try_emplace(
        node->name(),
        ir::Diagnostic(
            absl::StrCat("a backward pass has reached the weight '",
                         node->name(), "', which a file holds only in part"),
            FirstUseOf(*node), *why->second.As<std::string>(),
            "train the program that wick.capture gives, rather than its file"));
  }
  return messages;
}

void SetUp(const at::Tensor& tensor, bool is_parameter,
           const std::string* refusal) {
  if (!IsDifferentiable(tensor) || !tensor.is_leaf()) return;
  tensor.set_requires_grad(is_parameter || refusal != nullptr);
  if (refusal == nullptr) return;
  tensor.register_hook([message = *refusal](const at::Tensor&) {
    throw std::runtime_error(message);
  });
}

}  // namespace

std::shared_ptr<const ir::Program> MakeTrainable(
    std::shared_ptr<const ir::Program> program, const DeviceMap& devices) {
  const c10::InferenceMode ordinary(false);
  const c10::NoGradGuard no_grad;
  std::set<std::string> parameters;
  for (const ir::WeightKey& key : program->keys) {
    if (key.kind == ir::WeightKey::Kind::kParameter)
      parameters.insert(key.weight);
  }
  const std::map<std::string, std::string> refusals = RefusalsOf(*program);
  std::shared_ptr<ir::Program> moved;
  for (auto [name, weight] : program->weights) {
    if (weight.data == nullptr) continue;
    at::Tensor tensor = ir::ToTensor(weight);
    const c10::Device device = devices.Map(weight.type.device());
    if (device != c10::Device(weight.type.device())) {
      if (moved == nullptr)
        moved = std::make_shared<ir::Program>(program->Clone());
      tensor = tensor.detach().to(device);
      weight.data = ir::AdoptWeight(tensor)->data;
      moved->weights.at(name) = weight;
    }
    if (!ir::HandOut(weight)) continue;
    // A file's weights start in host memory, wherever their type says.
    if (tensor.device() != device) tensor.set_data(tensor.to(device));
    const auto refusal = refusals.find(name);
    SetUp(tensor, parameters.contains(name),
          refusal == refusals.end() ? nullptr : &refusal->second);
  }
  return moved != nullptr ? moved : std::move(program);
}

at::Tensor StartingCopy(const ir::Program& program, const std::string& name,
                        const at::Tensor& start) {
  at::Tensor copy = start.detach().clone();
  if (!start.requires_grad() || program.frozen) return copy;
  ir::Origin origin;
  for (const ir::Node* node : NodesOf(program, ir::NodeKind::kReadState)) {
    if (node->name() == name && !origin.location) origin = FirstUseOf(*node);
  }
  return WithFailingBackward(
      copy,
      ir::Diagnostic(
          absl::StrCat("a backward pass has reached the start of the state '",
                       name, "'"),
          origin,
          "the model changes it as it runs, so the program has a copy in the "
          "place of a tensor that requires gradients",
          "train with wick.compile, which leaves state in the model"));
}

}  // namespace wick::runtime
