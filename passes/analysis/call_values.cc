#include "passes/analysis/call_values.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "ir/effects.h"
#include "ir/module_calls.h"

namespace wick::analysis {
namespace {

using ir::Node;
using ir::Value;
using Named = CallValues::Named;

bool IsInside(const Node* node, const ir::ModuleCall& call) {
  return node != nullptr && ir::IsWithin(node->origin.call, &call);
}

// The `if` or `loop` of the call's own that holds the node, or else the node.
const Node* Outermost(const Node* node, const ir::ModuleCall& call) {
  while (IsInside(node->parent().owner(), call)) node = node->parent().owner();
  return node;
}

// Reading a size is no work of a module's: capture does it once, anywhere.
bool UsesNumbers(const Node& node) {
  const auto primitive = node.primitive();
  return !primitive || *primitive >= ir::Primitive::kList;
}

class Finder {
 public:
  Finder(const ir::Program& program, const ir::Function& function)
      : is_frozen_(program.frozen) {
    for (const Node* node : ir::CollectPostOrder(function.body())) {
      positions_.emplace(node, positions_.size());
      if (!UsesNumbers(*node)) continue;
      // What a side of an `if` yields is used by the `if`.
      const Node* user =
          node->kind() == ir::NodeKind::kYield ? node->parent().owner() : node;
      for (const ir::ModuleCall* call = user ? user->origin.call : nullptr;
           call != nullptr; call = call->parent) {
        nodes_[call].push_back(node);
      }
    }
  }

  CallValues InputsOf(const ir::ModuleCall& call) {
    CallValues found = {&call, false, !ir::HasSignature(call)};
    std::vector<const Value*> used;
    absl::flat_hash_map<const Value*, const Node*> first_users;
    for (const Node* node : nodes_[&call]) {
      node->ForEachInput([&](const Value* input) {
        if (first_users.emplace(input, node).second) used.push_back(input);
      });
    }
    if (found.are_inferred) {
      std::erase_if(used, [&](const Value* value) {
        return IsInside(MakerOf(value), call);
      });
      found.values = Numbered("input", used);
    } else {
      found.values = LeavesOf(call, /*are_outputs=*/false);
      std::erase_if(found.values, [&](const Named& leaf) {
        return !first_users.contains(leaf.value);
      });
    }
    // A pass may have moved a node of the call ahead of some of its arguments.
    int64_t ready = -1;
    for (const Named& input : found.values) {
      ready = std::max(ready, PositionOf(input.value->node()));
    }
    for (const Node* node : nodes_[&call]) {
      bool uses_input = false;
      node->ForEachInput([&](const Value* input) {
        uses_input |=
            std::ranges::count(found.values, input, &Named::value) > 0;
      });
      if (uses_input && PositionOf(node) > ready) {
        found.node = Outermost(node, call);
        break;
      }
    }
    return found;
  }

  CallValues OutputsOf(const ir::ModuleCall& call) {
    CallValues found = {&call, true, !ir::HasSignature(call)};
    if (call.metadata.contains(ir::call_note::kUnfinished)) return found;
    if (!found.are_inferred) {
      found.values = LeavesOf(call, /*are_outputs=*/true);
    } else if (!is_frozen_ && !call.metadata.contains(ir::call_note::kFused)) {
      // After fusing, what leaves a call may hold the work of later ones.
      found.values = Numbered("output", Escaping(call));
    }
    const auto wait_for = [&](const Node* node) {
      if (PositionOf(node) > PositionOf(found.node)) found.node = node;
    };
    const std::vector<Named> inputs = LeavesOf(call, /*are_outputs=*/false);
    for (const Named& output : found.values) {
      if (std::ranges::count(inputs, output.value, &Named::value) == 0) {
        wait_for(output.value->node());
      }
    }
    for (const Node* node : nodes_[&call]) {
      if (!ir::EffectsOf(*node).written.empty())
        wait_for(Outermost(node, call));
    }
    return found;
  }

 private:
  int64_t PositionOf(const Node* node) const {
    return node == nullptr ? -1 : positions_.at(node);
  }

  static const Node* MakerOf(const Value* value) {
    return value->node() != nullptr ? value->node() : value->region().owner();
  }

  static bool IsActivation(const Value* value) {
    return value != nullptr && value->type().holds_tensors() &&
           (value->node() == nullptr ||
            value->node()->kind() != ir::NodeKind::kParam);
  }

  static std::vector<Named> Numbered(const std::string& root,
                                     std::vector<const Value*> values) {
    std::erase_if(values, std::not_fn(IsActivation));
    const bool is_alone = root == "output" && values.size() == 1;
    std::vector<Named> named;
    named.reserve(values.size());
    for (const Value* value : values) {
      named.push_back(
          {is_alone ? root : absl::StrCat(root, ".", named.size()), value});
    }
    return named;
  }

  static std::vector<Named> LeavesOf(const ir::ModuleCall& call,
                                     bool are_outputs) {
    std::vector<std::string> names;
    for (const ir::Tree& part : call.arguments.children) {
      part.AppendLeafPaths("input", names);
    }
    const size_t input_count = names.size();
    call.result.AppendLeafPaths("output", names);
    std::vector<Named> leaves;
    for (size_t i = 0; names.size() == call.leaves.size() && i < names.size();
         ++i) {
      if ((i >= input_count) == are_outputs &&
          IsActivation(call.leaves[i].get())) {
        leaves.push_back({names[i], call.leaves[i].get()});
      }
    }
    return leaves;
  }

  std::vector<const Value*> Escaping(const ir::ModuleCall& call) {
    const std::vector<const Node*>& nodes = nodes_[&call];
    const absl::flat_hash_set<const Node*> own(nodes.begin(), nodes.end());
    std::vector<const Value*> values;
    for (const Node* node : nodes) {
      for (const Value* result : node->results()) {
        if (std::ranges::any_of(result->users(), [&](const Node* user) {
              return !own.contains(user) && UsesNumbers(*user) &&
                     user->kind() != ir::NodeKind::kWriteState;
            })) {
          values.push_back(result);
        }
      }
    }
    return values;
  }

  bool is_frozen_;
  absl::flat_hash_map<const Node*, int64_t> positions_;
  absl::flat_hash_map<const ir::ModuleCall*, std::vector<const Node*>> nodes_;
};

std::vector<const ir::Function*> Reachable(const ir::Program& program,
                                           const ir::Function& entry) {
  std::vector<const ir::Function*> functions = {&entry};
  absl::flat_hash_set<std::string> seen = {entry.name()};
  for (size_t i = 0; i < functions.size(); ++i) {
    for (const Node* node : ir::CollectPreOrder(functions[i]->body())) {
      if (node->kind() == ir::NodeKind::kCall &&
          seen.insert(node->name()).second) {
        functions.push_back(program.FindFunction(node->name()));
      }
    }
  }
  return functions;
}

}  // namespace

std::vector<CallValues> FindCallValues(const ir::Program& program,
                                       const ir::Function& entry) {
  std::vector<CallValues> inputs, outputs;
  for (const ir::Function* function : Reachable(program, entry)) {
    Finder finder(program, *function);
    for (const ir::ModuleCall& call : function->calls) {
      // The caller of a function has its own record of that call.
      if (call.parent == nullptr && function != &entry) continue;
      inputs.push_back(finder.InputsOf(call));
      outputs.push_back(finder.OutputsOf(call));
    }
  }
  // Siblings keep their order, as where one kernel does the work of several.
  const auto depth = [](const CallValues& values) {
    int count = 0;
    for (const auto* call = values.call; call; call = call->parent) ++count;
    return count;
  };
  std::ranges::stable_sort(outputs, std::greater(), depth);
  inputs.insert(inputs.end(), outputs.begin(), outputs.end());
  std::erase_if(inputs, [](const CallValues& values) {
    return values.node == nullptr || values.values.empty();
  });
  return inputs;
}

}  // namespace wick::analysis
