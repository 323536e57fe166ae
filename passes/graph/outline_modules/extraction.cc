#include "passes/graph/outline_modules/extraction.h"

#include <algorithm>
#include <ranges>
#include <span>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "ir/in_place.h"
#include "ir/module_calls.h"
#include "ir/node_copier.h"
#include "ir/operators.h"
#include "passes/graph/outline_modules/number_builder.h"

namespace wick::outlining {
namespace {

using ir::ModuleCall;
using ir::Node;
using ir::NodeKind;
using ir::Operand;
using ir::Value;
namespace note = ir::call_note;

// The node and all those inside it.
std::vector<Node*> WholeOf(Node& node) {
  std::vector<Node*> all = {&node};
  for (const auto& region : node.regions())
    std::ranges::copy(ir::CollectPreOrder(*region), std::back_inserter(all));
  return all;
}

class Extraction {
 public:
  Extraction(ModuleCall& call, const CallRun& run, bool sizes_change_in_place,
             ir::Function& callee)
      : call_(call),
        callee_(callee),
        reads_sizes_(!sizes_change_in_place),
        row_(run.Nodes()) {
    for (Node* node : row_) {
      for (const Node* each : WholeOf(*node)) inside_.insert(each);
    }
    for (const ir::WeakValue& leaf : call.leaves) leaves_.push_back(leaf.get());
    const std::span all(leaves_);
    arguments_ = all.first(call.arguments.CountLeaves());
    results_ = all.subspan(arguments_.size());
  }

  void Run(const std::vector<const ModuleCall*>& inner) {
    own_ = &copier_.CopyCall(call_, callee_);
    for (const ModuleCall* each : inner) copier_.CopyCall(*each, callee_);
    CopyNodes(inner);
    copier_.FinishCalls();

    Node& site = *row_.front()->InsertBefore(NodeKind::kCall, callee_.name(),
                                             std::move(operands_));
    site.origin = {row_.front()->origin.location, &call_};
    site.metadata = CommonMetadata();
    NoteSharedLeaves();
    HandOutResults(site);
    callee_.body().yield().set_operands(std::move(yielded_));
    for (Node* node : std::views::reverse(row_)) node->Erase();

    own_->metadata.erase(note::kEntryFacts);
    own_->metadata.erase(note::kExitFacts);
    own_->metadata[note::kOutlined] = true;
    own_->index = 0;
    for (size_t i = 0; i < leaves_.size(); ++i) {
      const bool is_argument = i < arguments_.size();
      call_.leaves[i] =
          ir::WeakValue(is_argument ? site.operand(i).value()
                                    : site.result(i - arguments_.size()));
      if (is_argument)
        own_->leaves[i] = ir::WeakValue(callee_.body().arguments()[i]);
    }
  }

 private:
  bool IsInside(const Value* value) const {
    return inside_.contains(value->node() ? value->node()
                                          : value->region().owner());
  }

  Value* Take(Value* value) {
    Value* argument = callee_.body().AddArgument(value->type());
    argument->set_name(value->name());
    copier_.values.try_emplace(value, argument);
    operands_.emplace_back(value);
    return argument;
  }

  // What the call needs from outside, in the order of first use.
  std::vector<Value*> FindInputs(const std::vector<const ModuleCall*>& inner) {
    std::vector<Value*> inputs;
    absl::flat_hash_set<const Value*> seen = {nullptr};
    seen.insert(arguments_.begin(), arguments_.end());
    auto need = [&](Value* value) {
      if (seen.insert(value).second && !IsInside(value))
        inputs.push_back(value);
    };
    for (Node* node : row_) {
      for (const Node* each : WholeOf(*node)) each->ForEachInput(need);
    }
    for (const ModuleCall* each : inner) {
      for (const ir::WeakValue& leaf : each->leaves) need(leaf.get());
    }
    std::ranges::for_each(results_, need);
    return inputs;
  }

  // A tuned kernel packs its weights as it is loaded, so they cannot be
  // arguments.
  void ReadKernelWeights(Node& end) {
    auto read = [&](Value* value) {
      const Node* param = value->node();
      if (param == nullptr || param->kind() != NodeKind::kParam ||
          IsInside(value) || !read_anew_.insert(value).second) {
        return;
      }
      Node* copy = end.InsertBefore(NodeKind::kParam, param->name(), {});
      copy->origin = {param->origin.location, own_};
      copy->metadata = param->metadata;
      copier_.values[value] = copy->AddResult(value->type());
      copy->result()->set_name(value->name());
    };
    for (Node* node : row_) {
      for (const Node* each : WholeOf(*node)) {
        if (!each->IsOperator(ir::kTunedLinear) &&
            !each->IsOperator(ir::kTunedConvolution))
          continue;
        for (const char* name : {"weight", "bias", "scales"}) {
          ir::ArgumentOf(*each, name).ForEachValue(read);
        }
      }
    }
  }

  void CopyNodes(const std::vector<const ModuleCall*>& inner) {
    Node& end = callee_.body().yield();
    NumberBuilder builder(end, {row_.front()->origin.location, own_},
                          copier_.values);
    auto offer = [&](Value* value) {
      if (reads_sizes_ || !value->type().is_tensor()) builder.AddSource(value);
    };
    std::vector<Value*> numbers;
    auto build_numbers = [&] {
      std::erase_if(numbers, [&](Value* number) {
        Value* built = builder.Build(*number);
        if (built != nullptr) copier_.values[number] = built;
        return built != nullptr;
      });
    };
    auto take_if_missing = [&](Value* value) {
      if (std::erase(numbers, value) > 0) Take(value);
    };
    for (Value* argument : arguments_) offer(Take(argument));
    ReadKernelWeights(end);
    for (Value* input : FindInputs(inner)) {
      if (read_anew_.contains(input)) continue;
      input->type().is_number() ? numbers.push_back(input) : offer(Take(input));
    }
    build_numbers();
    // An inner call's arguments must be there when it begins.
    for (const ModuleCall* each : inner) {
      for (const ir::WeakValue& leaf : each->leaves)
        take_if_missing(leaf.get());
    }
    for (Node* node : row_) {
      for (const Node* each : WholeOf(*node))
        each->ForEachInput(take_if_missing);
      const Node& copy = copier_.CopyBefore(*node, end);
      if (numbers.empty() || node->origin.call != &call_) continue;
      std::ranges::for_each(copy.results(), offer);
      build_numbers();
    }
    for (Value* number : numbers) Take(number);
  }

  ir::Metadata CommonMetadata() const {
    std::optional<ir::Metadata> common;
    for (const Node* node : row_) {
      if (node->kind() != NodeKind::kOperator) continue;
      if (!common) common = node->metadata;
      std::erase_if(*common, [&](const auto& entry) {
        const auto found = node->metadata.find(entry.first);
        return found == node->metadata.end() || found->second != entry.second;
      });
    }
    return common.value_or(ir::Metadata());
  }

  // The name that `value` had before the call wrote to it in place.
  Value* OuterNameOf(Value* value, bool sees_past_twins) const {
    while (value != nullptr && IsInside(value)) {
      const Node* node = value->node();
      const bool is_twin = node && node->primitive() == ir::Primitive::kSame;
      value = is_twin && sees_past_twins ? node->operand(0).value()
                                         : ir::BeforeWrite(*value);
    }
    return value;
  }

  void NoteSharedLeaves() {
    Operand::List same, foreign;
    for (size_t i = arguments_.size(); i < leaves_.size(); ++i) {
      Value* outer = OuterNameOf(leaves_[i], /*sees_past_twins=*/false);
      const auto earlier =
          std::ranges::find(leaves_, outer ? outer : leaves_[i]);
      const auto index = static_cast<int64_t>(i);
      if (earlier - leaves_.begin() < index) {
        same.emplace_back(
            Operand::List{index, int64_t{earlier - leaves_.begin()}});
      } else if (outer != nullptr) {
        foreign.emplace_back(index);
      }
    }
    if (!same.empty()) call_.metadata[note::kSameLeaves] = same;
    if (!foreign.empty()) call_.metadata[note::kForeignLeaves] = foreign;
  }

  Value* Give(Node& site, Value* value) {
    yielded_.push_back(copier_.Map(value));
    callee_.result_types.push_back(value->type());
    Value* result = site.AddResult(value->type());
    result->set_name(value->name());
    return result;
  }

  void HandOutResults(Node& site) {
    NumberBuilder::Known known;
    NumberBuilder builder(*row_.front(), {site.origin.location, call_.parent},
                          known);
    auto offer = [&](Value* value) {
      if (reads_sizes_ || !value->type().is_tensor()) builder.AddSource(value);
    };
    std::vector<std::pair<Value*, Operand>> replacements;
    auto give = [&](Value* value) {
      Value* result = Give(site, value);
      offer(result);
      if (IsInside(value) && known.try_emplace(value, result).second)
        replacements.emplace_back(value, result);
    };
    site.ForEachInput([&](Value* value) {
      known[value] = value;
      offer(value);
    });
    std::ranges::for_each(results_, give);
    std::vector<Value*> numbers;
    for (Value* value : FindOutputs(known)) {
      if (Value* outer = OuterNameOf(value, /*sees_past_twins=*/true)) {
        replacements.emplace_back(value, outer);
      } else {
        value->type().is_number() ? numbers.push_back(value) : give(value);
      }
    }
    for (Value* number : numbers) {
      if (Value* built = builder.Build(*number)) {
        replacements.emplace_back(number, built);
      } else {
        give(number);
      }
    }
    for (const auto& [value, heir] : replacements)
      value->ReplaceAllUsesWith(heir);
  }

  std::vector<Value*> FindOutputs(const NumberBuilder::Known& given) const {
    std::vector<Value*> outputs;
    auto is_outside = [&](const Node* user) { return !inside_.contains(user); };
    for (const Node* node : row_) {
      for (Value* result : node->results()) {
        if (!given.contains(result) &&
            std::ranges::any_of(result->users(), is_outside)) {
          outputs.push_back(result);
        }
      }
    }
    return outputs;
  }

  ModuleCall& call_;
  ir::Function& callee_;
  bool reads_sizes_;
  std::vector<Node*> row_;
  absl::flat_hash_set<const Node*> inside_;
  std::vector<Value*> leaves_;
  std::span<Value* const> arguments_;
  std::span<Value* const> results_;

  absl::flat_hash_set<Value*> read_anew_;
  ir::NodeCopier copier_;
  ModuleCall* own_ = nullptr;
  std::vector<Operand> operands_;
  std::vector<Operand> yielded_;
};

}  // namespace

void Extract(ModuleCall& call, const CallRun& run,
             const std::vector<const ModuleCall*>& inner,
             bool sizes_change_in_place, ir::Function& callee) {
  Extraction(call, run, sizes_change_in_place, callee).Run(inner);
}

}  // namespace wick::outlining
