#include "ir/layers.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_replace.h"
#include "ir/module_calls.h"
#include "ir/python_calls.h"

namespace wick::ir {
namespace {

template <typename T>
void AddOnce(std::vector<T>& items, const T& item) {
  if (std::ranges::find(items, item) == items.end()) items.push_back(item);
}

bool IsBookkeeping(const Node* node) {
  return node->kind() == NodeKind::kGuard ||
         (node->primitive() && node->primitive() < Primitive::kList);
}

// The node and those inside it, without yields and weights.
std::vector<const Node*> WithContents(const Node& node) {
  std::vector<const Node*> nodes = {&node};
  for (const auto& region : node.regions()) {
    for (const Node* inner : CollectPreOrder(*region)) {
      if (inner->kind() != NodeKind::kYield &&
          inner->kind() != NodeKind::kParam) {
        nodes.push_back(inner);
      }
    }
  }
  return nodes;
}

void ForEachInputWithin(const Node& node,
                        absl::FunctionRef<void(Value*)> visit) {
  node.ForEachInput(visit);
  for (const auto& region : node.regions()) {
    for (const Node* inner : CollectPreOrder(*region))
      inner->ForEachInput(visit);
  }
}

class Grouper {
 public:
  Grouper(const Program& program, const Function& function,
          const std::set<std::string>& leaves)
      : program_(program), function_(function), leaves_(leaves) {
    for (const ModuleInfo& module : program.modules)
      modules_[module.path] = &module;
  }

  std::vector<Layer> Run() {
    const std::vector<Node*> nodes = CollectPreOrder(function_.body());
    for (const Node* node : nodes) {
      if (node->IsOperator(kPythonCall) && node->origin.call != nullptr &&
          CalleeOf(*node).ends_with(".forward")) {
        leaves_.insert(node->origin.call->path);
      }
    }
    for (const Node* node : nodes) homes_[node] = HomeOf(*node);
    DetachSharedSizes(nodes);
    for (const Value* argument : function_.body().arguments()) {
      Layer& input = layers_.emplace_back();
      input.name =
          namer_.Unique(argument->name().empty() ? "input" : argument->name());
      input.op = "input";
      input.category = Category::kInput;
      input.outputs = {argument};
    }
    Visit(function_.body(), std::nullopt, 0);
    Connect(nodes);
    return std::move(layers_);
  }

 private:
  using Group = std::vector<const Node*>;

  bool IsLeaf(const ModuleCall& call) const {
    const auto module = modules_.find(call.path);
    return call.parent != nullptr &&
           (leaves_.contains(call.path) ||
            (module != modules_.end() && IsStandardLayer(*module->second)));
  }

  // The outermost call of a leaf that holds all of the node.
  const ModuleCall* HomeOf(const Node& node) const {
    if (node.kind() == NodeKind::kParam || node.kind() == NodeKind::kYield)
      return nullptr;
    const ModuleCall* common = node.origin.call;
    for (const Node* inner : WithContents(node))
      common = CommonCaller(common, inner->origin.call);
    const ModuleCall* home = nullptr;
    for (const ModuleCall* call = common; call; call = call->parent) {
      if (IsLeaf(*call)) home = call;
    }
    return home == nullptr && node.kind() == NodeKind::kCall ? common : home;
  }

  // Capture reads a size once, in the first module that needs it.
  void DetachSharedSizes(const std::vector<Node*>& nodes) {
    absl::flat_hash_set<const Node*> shared;
    for (const Node* node : std::views::reverse(nodes)) {
      if (!IsBookkeeping(node) || node->results().empty()) continue;
      for (const Node* user : node->result()->users()) {
        if (homes_.at(user) != homes_.at(node) || shared.contains(user))
          shared.insert(node);
      }
    }
    for (const Node* node : nodes) {
      bool is_free = shared.contains(node);
      node->ForEachInput([&](const Value* input) {
        is_free &=
            !input->node() || homes_.at(input->node()) != homes_.at(node);
      });
      if (is_free) homes_[node] = nullptr;
    }
  }

  // Each group stands where its last node does, so it ends when a node outside
  // reads one of its results.
  std::vector<Group> Split(const Region& region) const {
    absl::flat_hash_map<const Node*, size_t> group_of;
    absl::flat_hash_map<const ModuleCall*, size_t> open;
    std::vector<Group> groups;
    for (const Node* node : region.nodes()) {
      const ModuleCall* home = homes_.at(node);
      ForEachInputWithin(*node, [&](const Value* input) {
        if (!group_of.contains(input->node())) return;
        const auto maker = open.find(homes_.at(input->node()));
        if (maker != open.end() && maker->first != home &&
            maker->second == group_of.at(input->node())) {
          open.erase(maker);
        }
      });
      size_t index = groups.size();
      if (home != nullptr) {
        index = open.try_emplace(home, index).first->second;
      } else if (const Node* maker = MakerOfItems(*node);
                 group_of.contains(maker) && homes_.at(maker) == nullptr) {
        index = group_of.at(maker);
      }
      if (index == groups.size()) groups.emplace_back();
      groups[index].push_back(node);
      group_of[node] = index;
    }
    std::vector<Group> ordered;
    for (const Node* node : region.nodes()) {
      Group& group = groups[group_of.at(node)];
      if (group.back() == node) ordered.push_back(std::move(group));
    }
    return ordered;
  }

  static const Node* MakerOfItems(const Node& node) {
    if (node.primitive() != Primitive::kUnpack) return nullptr;
    const Value* list = node.operand(0).value();
    const bool is_direct = list && list->only_user() && list->node() &&
                           list->node()->kind() == NodeKind::kOperator;
    return is_direct ? list->node() : nullptr;
  }

  bool IsShownAlone(const Node& node) const {
    if (node.kind() == NodeKind::kYield) return !node.parent().owner();
    return node.kind() != NodeKind::kParam ||
           std::ranges::any_of(node.result()->users(), [&](const Node* user) {
             return homes_.at(user) == nullptr;
           });
  }

  void Visit(const Region& region, std::optional<size_t> parent, size_t side) {
    for (const Group& group : Split(region)) {
      const Node& first = *group.front();
      const ModuleCall* home = homes_.at(&first);
      if (!IsShownAlone(first)) continue;
      const size_t index = layers_.size();
      // Guards on the inputs stand ahead of the module that they are for.
      const bool is_module =
          home != nullptr && !std::ranges::all_of(group, IsBookkeeping);
      layers_.push_back(is_module ? ForModule(*home, group) : ForNode(group));
      layers_[index].parent = parent;
      layers_[index].region = side;
      for (const Node* node : layers_[index].nodes) layer_of_[node] = index;
      for (size_t i = 0; !is_module && i < first.regions().size(); ++i)
        Visit(first.region(i), index, i);
    }
  }

  Layer ForNode(const Group& group) {
    const Node& node = homes_.at(group[0]) ? *group.back() : *group.front();
    return {.name = namer_.Name(node),
            .op = ShortOperatorName(node),
            .category = CategoryOf(node),
            .nodes = group};
  }

  Layer ForModule(const ModuleCall& call, const Group& group) {
    Layer layer{.name = namer_.Unique(call.path), .call = &call};
    for (const Node* node : group) {
      const Group contents = WithContents(*node);
      layer.nodes.insert(layer.nodes.end(), contents.begin(), contents.end());
    }
    const auto module = modules_.find(call.path);
    const bool is_known = module != modules_.end();
    const std::string name =
        SnakeCaseOfClass(is_known ? module->second->class_name : "");
    const bool is_standard = is_known && IsStandardLayer(*module->second);
    layer.op = is_standard ? FunctionOf(name, layer.nodes) : name;
    layer.category = is_standard || !leaves_.contains(call.path)
                         ? Category::kLayer
                         : Category::kLeaf;
    return layer;
  }

  // The operator of a standard layer, or else the name of its class.
  std::string FunctionOf(const std::string& name, const Group& group) const {
    Group nodes = group;
    if (nodes.back()->kind() == NodeKind::kCall) {
      const auto& body = program_.FindFunction(nodes.back()->name())->body();
      nodes.assign(body.nodes().begin(), body.nodes().end());
    }
    auto squeeze = [](const std::string& text) {
      return absl::StrReplaceAll(
          text, {{"_", ""}, {"1d", ""}, {"2d", ""}, {"3d", ""}});
    };
    std::vector<std::string> principal;
    for (const Node* node : nodes) {
      if (node->kind() != NodeKind::kOperator) continue;
      std::string op = ShortOperatorName(*node);
      if (squeeze(op) == squeeze(name)) return op;
      if (CategoryOf(*node) != Category::kImplicit) AddOnce(principal, op);
    }
    return principal.size() == 1 ? principal[0] : name;
  }

  // For a node of a layer, or one that has none of its own inside a layer.
  std::optional<size_t> LayerOf(const Node* node) const {
    for (; node != nullptr; node = node->parent().owner()) {
      if (layer_of_.contains(node)) return layer_of_.at(node);
    }
    return std::nullopt;
  }

  std::optional<size_t> SourceOf(const Value& value) const {
    if (value.node() != nullptr) return LayerOf(value.node());
    if (value.region().owner()) return LayerOf(value.region().owner());
    const auto& arguments = function_.body().arguments();
    return std::ranges::find(arguments, &value) - arguments.begin();
  }

  void Connect(const std::vector<Node*>& nodes) {
    for (const Node* node : nodes) {
      const std::optional<size_t> user = LayerOf(node);
      if (!user) continue;
      Layer& layer = layers_[*user];
      node->ForEachInput([&](const Value* input) {
        if (layer.call != nullptr && input->node() != nullptr &&
            input->node()->kind() == NodeKind::kParam) {
          return AddOnce(layer.weights, input->node()->name());
        }
        const std::optional<size_t> source = SourceOf(*input);
        if (!source || source == user) return;
        AddOnce(layer.inputs, input);
        AddOnce(layer.sources, *source);
        AddOnce(layers_[*source].outputs, input);
        AddOnce(layers_[*source].users, *user);
      });
    }
    for (Layer& layer : layers_) {
      if (!layer.outputs.empty() || layer.nodes.empty()) continue;
      const std::vector<Value*>& unused = layer.nodes.back()->results();
      layer.outputs.assign(unused.begin(), unused.end());
    }
  }

  const Program& program_;
  const Function& function_;
  std::set<std::string> leaves_;
  absl::flat_hash_map<std::string, const ModuleInfo*> modules_;
  absl::flat_hash_map<const Node*, const ModuleCall*> homes_;
  absl::flat_hash_map<const Node*, size_t> layer_of_;
  NodeNamer namer_;
  std::vector<Layer> layers_;
};

}  // namespace

bool IsStandardLayer(const ModuleInfo& module) {
  const std::string& name = module.class_name;
  return (name.starts_with("torch.nn.") || name.starts_with("torch.ao.nn.")) &&
         !name.starts_with("torch.nn.modules.container") &&
         !name.starts_with("torch.nn.modules.module:") &&
         !name.starts_with("torch.nn.parallel");
}

std::vector<Layer> GroupIntoLayers(const Program& program,
                                   const Function& function,
                                   const std::set<std::string>& leaves) {
  return Grouper(program, function, leaves).Run();
}

}  // namespace wick::ir
