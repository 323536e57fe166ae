#include "runtime/code.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "ir/support/status_macros.h"
#include "ir/tensors.h"
#include "runtime/builtins.h"
#include "runtime/operators.h"
#include "runtime/plans.h"

namespace wick::runtime {
namespace {

using ir::NodeKind;
using Kind = Instruction::Kind;
using PlacedWeights = absl::flat_hash_map<std::string, at::Tensor>;

// By name.
struct Numbers {
  absl::flat_hash_map<std::string_view, int> functions, states;
};

class FunctionCompiler {
 public:
  // Without `weights`, the code asks for them as it runs.
  FunctionCompiler(const ir::Program& program, const Numbers& numbers,
                   const DeviceMap& devices, PlacedWeights* weights,
                   std::shared_ptr<PlanMemory> memory)
      : program_(program),
        numbers_(numbers),
        devices_(devices),
        weights_(weights),
        memory_(std::move(memory)) {}

  absl::StatusOr<Code> Compile(const ir::Function& function) {
    for (const ir::Value* argument : function.body().arguments()) {
      slots_[argument] = code_.slot_count++;
    }
    FindLastUses(function);
    WICK_RETURN_IF_ERROR(CompileRegion(function.body(), Kind::kReturn, {}));
    if (program_.frozen && weights_ != nullptr) {
      AddPlans(code_, memory_,
               [&](const ir::Value* value) { return Resolve(value); });
    }
    return std::move(code_);
  }

 private:
  // A value that is used inside a region lives until that region's node ends.
  void FindLastUses(const ir::Function& function) {
    absl::flat_hash_map<const ir::Value*, const ir::Node*> last_uses;
    const std::vector<ir::Node*> nodes = ir::CollectPreOrder(function.body());
    for (const ir::Node* node : nodes) {
      node->ForEachInput([&](ir::Value* value) {
        const ir::Node* user = node;
        // A loop's body also sees the values of its head, which the next turn
        // sets again.
        auto is_home = [&](const ir::Region& region) {
          return &region == &value->region() ||
                 (region.owner() != nullptr &&
                  region.owner() == value->region().owner());
        };
        while (!is_home(user->parent())) {
          user = user->parent().owner();
        }
        last_uses[value] = user;
      });
    }
    for (const ir::Node* node : nodes) {
      // What is carried must outlast the head, since it may be the result.
      for (size_t i = 0;
           node->kind() == NodeKind::kLoop && i < node->results().size(); ++i) {
        const ir::Value* carried = node->region(0).arguments()[i];
        auto found = last_uses.find(carried);
        if (found != last_uses.end() &&
            &found->second->parent() == &node->region(1)) {
          dying_[found->second].push_back(carried);
        }
      }
      for (const ir::Value* result : node->results()) {
        auto found = last_uses.find(result);
        if (found != last_uses.end() && node->kind() != NodeKind::kParam) {
          dying_[found->second].push_back(result);
        }
      }
    }
  }

  std::vector<int> SlotsFor(const std::vector<ir::Value*>& values,
                            bool even_unused = false) {
    std::vector<int> slots;
    slots.reserve(values.size());
    for (const ir::Value* value : values) {
      slots.push_back(value->is_used() || even_unused
                          ? slots_[value] = code_.slot_count++
                          : Instruction::kUnused);
    }
    return slots;
  }

  Source Resolve(const ir::Value* value) const {
    const ir::Node* node = value->node();
    if (weights_ && node != nullptr && node->kind() == NodeKind::kParam) {
      return Source::Constant(weights_->at(node->name()));
    }
    return Source::Slot(slots_.at(value));
  }

  Instruction& Add(Kind kind, const ir::Node& node) {
    Instruction& instruction = code_.instructions.emplace_back();
    instruction.kind = kind;
    instruction.node = &node;
    return instruction;
  }

  absl::Status AddWithOperands(Kind kind, const ir::Node& node,
                               std::vector<int> results) {
    Instruction& instruction = Add(kind, node);
    instruction.results = std::move(results);
    for (const ir::Operand& operand : node.operands()) {
      WICK_ASSIGN_OR_RETURN(
          instruction.operands.emplace_back(),
          Source::For(operand, nullptr, devices_,
                      [&](const ir::Value* value) { return Resolve(value); }));
    }
    return absl::OkStatus();
  }

  Instruction& last() { return code_.instructions.back(); }
  int next_index() const { return static_cast<int>(code_.instructions.size()); }

  void ReleaseAfter(const ir::Node& node) {
    for (const ir::Value* value : dying_[&node]) {
      last().releases.push_back(slots_.at(value));
    }
  }

  // The yield becomes an instruction of kind `exit` that stores to `targets`.
  absl::Status CompileRegion(const ir::Region& region, Kind exit,
                             const std::vector<int>& targets) {
    for (const ir::Node* node : region.nodes()) {
      if (weights_ != nullptr && node->kind() == NodeKind::kParam) {
        if (weights_->contains(node->name())) continue;
        WICK_ASSIGN_OR_RETURN((*weights_)[node->name()],
                              PlaceWeight(program_, node->name(), devices_));
        continue;
      }
      WICK_RETURN_IF_ERROR(node->kind() == NodeKind::kYield
                               ? AddWithOperands(exit, *node, targets)
                               : CompileNode(*node));
      ReleaseAfter(*node);
    }
    return absl::OkStatus();
  }

  absl::Status CompileIf(const ir::Node& node) {
    const std::vector<int> results = SlotsFor(node.results());
    const int test = next_index();
    WICK_RETURN_IF_ERROR(AddWithOperands(Kind::kJumpUnless, node, {}));
    WICK_RETURN_IF_ERROR(CompileRegion(node.region(0), Kind::kMove, results));
    const int skip = next_index();
    Add(Kind::kJump, node);
    code_.instructions[test].target = next_index();
    WICK_RETURN_IF_ERROR(CompileRegion(node.region(1), Kind::kMove, results));
    code_.instructions[skip].target = next_index();
    Add(Kind::kMove, node);  // Both sides meet here, to release what they used.
    return absl::OkStatus();
  }

  absl::Status CompileLoop(const ir::Node& node) {
    const std::vector<int> carried =
        SlotsFor(node.region(0).arguments(), /*even_unused=*/true);
    WICK_RETURN_IF_ERROR(AddWithOperands(Kind::kMove, node, carried));
    const int head = next_index();
    WICK_RETURN_IF_ERROR(CompileRegion(node.region(0), Kind::kJumpUnless, {}));
    const int test = next_index() - 1;
    WICK_RETURN_IF_ERROR(CompileRegion(node.region(1), Kind::kMove, carried));
    Add(Kind::kJump, node).target = head;
    code_.instructions[test].target = next_index();
    Instruction& exit = Add(Kind::kMove, node);
    exit.target = next_index();  // Tells it from the move that starts the loop.
    for (int slot : carried) exit.operands.push_back(Source::Slot(slot));
    exit.releases = carried;
    exit.results = SlotsFor(node.results());
    return absl::OkStatus();
  }

  absl::Status CompileOperator(const ir::Node& node) {
    WICK_ASSIGN_OR_RETURN(
        PreparedOperator prepared,
        PrepareOperator(node, devices_, [&](const ir::Value* value) {
          return Resolve(value);
        }));
    Instruction& instruction = Add(Kind::kApply, node);
    instruction.operands = std::move(prepared.operands);
    instruction.operation = std::move(prepared.operation);
    instruction.results = SlotsFor(node.results());
    return absl::OkStatus();
  }

  absl::Status CompileNode(const ir::Node& node) {
    if (node.kind() == NodeKind::kIf) return CompileIf(node);
    if (node.kind() == NodeKind::kLoop) return CompileLoop(node);
    if (node.kind() == NodeKind::kOperator) return CompileOperator(node);
    WICK_RETURN_IF_ERROR(
        AddWithOperands(Kind::kApply, node, SlotsFor(node.results())));
    if (node.kind() == NodeKind::kParam) {
      last().kind = Kind::kAskForWeight;
    } else if (node.kind() == NodeKind::kCall) {
      last().kind = Kind::kCall;
      last().target = numbers_.functions.at(node.name());
    } else if (node.kind() == NodeKind::kReadState ||
               node.kind() == NodeKind::kWriteState) {
      last().kind = node.kind() == NodeKind::kReadState ? Kind::kReadState
                                                        : Kind::kWriteState;
      last().target = numbers_.states.at(node.name());
    } else {
      last().operation = PrepareBuiltin(node);
    }
    return absl::OkStatus();
  }

  const ir::Program& program_;
  const Numbers& numbers_;
  const DeviceMap& devices_;
  PlacedWeights* weights_;
  std::shared_ptr<PlanMemory> memory_;
  Code code_;
  absl::flat_hash_map<const ir::Value*, int> slots_;
  absl::flat_hash_map<const ir::Node*, std::vector<const ir::Value*>> dying_;
};

}  // namespace

absl::StatusOr<at::Tensor> PlaceWeight(const ir::Program& program,
                                       const std::string& name,
                                       const DeviceMap& devices) {
  const ir::Weight& weight = program.weights.at(name);
  if (weight.data == nullptr) {
    return absl::FailedPreconditionError(
        absl::StrCat("weight '", name,
                     "' has no numbers; bind it before running the program"));
  }
  return ir::ToTensor(weight).to(devices.Map(weight.type.device()));
}

absl::StatusOr<std::vector<Code>> Compile(const ir::Program& program,
                                          const DeviceMap& devices,
                                          bool asks_for_weights) {
  PlacedWeights weights;
  const std::shared_ptr<PlanMemory> memory = NewPlanMemory();
  Numbers numbers;
  for (const auto& function : program.functions)
    numbers.functions.try_emplace(function->name(), numbers.functions.size());
  for (const auto& [name, state] : program.states)
    numbers.states.try_emplace(name, numbers.states.size());
  std::vector<Code> functions;
  for (const auto& function : program.functions) {
    WICK_ASSIGN_OR_RETURN(
        functions.emplace_back(),
        FunctionCompiler(program, numbers, devices,
                         asks_for_weights ? nullptr : &weights, memory)
            .Compile(*function));
  }
  return functions;
}

}  // namespace wick::runtime
