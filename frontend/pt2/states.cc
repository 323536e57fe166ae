#include "frontend/pt2/states.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "frontend/pt2/failures.h"
#include "frontend/pt2/memory_sources.h"
#include "ir/support/status_macros.h"

namespace wick::pt2 {
namespace {

using ir::Node;
using ir::NodeKind;
using ir::Operand;

struct Placement {
  bool Overlaps(const Placement& other) const {
    return extent.data() < other.extent.data() + other.extent.size() &&
           other.extent.data() < extent.data() + extent.size();
  }

  // Whether `other` can be a view of a copy of this tensor.
  bool Contains(const Placement& other) const {
    return is_dense && tensor.dtype == other.tensor.dtype &&
           extent.data() <= other.extent.data() &&
           other.extent.data() + other.extent.size() <=
               extent.data() + extent.size();
  }

  ir::HostTensor tensor;
  std::string_view extent;
  bool is_dense = false;
};

absl::StatusOr<Placement> PlacementOf(const ir::Weight& weight) {
  Placement placement;
  WICK_ASSIGN_OR_RETURN(placement.tensor, weight.data->ToHost());
  WICK_ASSIGN_OR_RETURN(placement.extent, placement.tensor.Extent());
  double bytes = ir::ByteWidthOf(placement.tensor.dtype);
  for (int64_t size : placement.tensor.sizes)
    bytes *= static_cast<double>(size);
  placement.is_dense = bytes == static_cast<double>(placement.extent.size());
  return placement;
}

std::set<std::string> FindWrittenWeights(const ir::Function& function) {
  std::set<std::string> names;
  std::vector<const ir::Value*> targets;
  for (const Node* node : ir::CollectPreOrder(function.body())) {
    if (node->kind() == NodeKind::kWriteState) names.insert(node->name());
    std::ranges::copy(WrittenBy(*node), std::back_inserter(targets));
  }
  for (const ir::Value* value : MemorySources(function).Behind(targets)) {
    if (value->node() != nullptr && value->node()->kind() == NodeKind::kParam) {
      names.insert(value->node()->name());
    }
  }
  return names;
}

Operand::List ToList(const std::vector<int64_t>& numbers) {
  return {numbers.begin(), numbers.end()};
}

class Converter {
 public:
  Converter(ir::Function& function, ir::Program& program)
      : function_(function), program_(program) {}

  absl::Status Run() {
    const std::set<std::string> written = FindWrittenWeights(function_);
    if (written.empty()) return absl::OkStatus();
    for (const auto& [name, weight] : program_.weights) {
      WICK_ASSIGN_OR_RETURN(placements_[name], PlacementOf(weight));
    }
    const std::vector<Node*> nodes = ir::CollectPreOrder(function_.body());
    first_ = nodes.front();
    for (const Node* node : nodes) {
      if (node->kind() == NodeKind::kParam) used_.insert(node->name());
    }
    for (const std::string& name : written) WICK_RETURN_IF_ERROR(Declare(name));
    for (Node* node : nodes) Convert(*node);
    return absl::OkStatus();
  }

 private:
  absl::Status Declare(const std::string& name) {
    if (values_.contains(name)) return absl::OkStatus();
    std::string base = name;
    for (const auto& [other, placement] : placements_) {
      if (placement.extent.size() > placements_[base].extent.size() &&
          placement.Contains(placements_[base]) &&
          placement.Overlaps(placements_[base])) {
        base = other;
      }
    }
    std::vector<std::string> views;
    for (const auto& [other, placement] : placements_) {
      if (other == base || (other != name && !used_.contains(other)) ||
          !placement.Overlaps(placements_[base])) {
        continue;
      }
      if (!placements_[base].Contains(placement)) {
        return Refused("the model writes to '", name,
                       "', which shares memory with '", other,
                       "'; store one tensor, and take the views in forward");
      }
      views.push_back(other);
    }
    const ir::Type& type = program_.weights.at(base).type;
    program_.states[base] = {type, base};
    ir::Value* state = Define(base, NodeKind::kReadState, base, {});
    for (const std::string& view : views) {
      const ir::HostTensor& tensor = placements_[view].tensor;
      Define(view, NodeKind::kOperator, "aten.as_strided.default",
             {state, ToList(tensor.sizes), ToList(tensor.strides),
              tensor.offset - placements_[base].tensor.offset});
      shared_.insert({base, view});
    }
    return absl::OkStatus();
  }

  ir::Value* Define(const std::string& weight, NodeKind kind, std::string name,
                    std::vector<Operand> operands) {
    Node* node =
        first_->InsertBefore(kind, std::move(name), std::move(operands));
    node->origin.call = &function_.calls.front();
    ir::Value* value = node->AddResult(program_.weights.at(weight).type);
    value->set_name(weight.substr(weight.rfind('.') + 1));
    return values_[weight] = value;
  }

  void Convert(Node& node) {
    if (node.kind() == NodeKind::kParam && values_.contains(node.name())) {
      node.result()->ReplaceAllUsesWith(values_[node.name()]);
      node.Erase();
    } else if (node.kind() == NodeKind::kWriteState &&
               shared_.contains(node.name())) {
      // The other tensors in its memory must see the new numbers.
      ir::Value* target = values_[node.name()];
      Node* copy = node.InsertBefore(NodeKind::kOperator, "aten.copy_.default",
                                     {target, node.operand(0)});
      copy->AddResult(target->type());
      copy->origin = node.origin;
      node.Erase();
    }
  }

  ir::Function& function_;
  ir::Program& program_;
  Node* first_ = nullptr;
  std::map<std::string, Placement> placements_;
  std::set<std::string> used_;
  std::set<std::string> shared_;
  std::map<std::string, ir::Value*> values_;
};

}  // namespace

absl::Status TurnWrittenWeightsIntoStates(ir::Function& function,
                                          ir::Program& program) {
  return Converter(function, program).Run();
}

}  // namespace wick::pt2
