#include "frontend/pt2/method_importer.h"

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "frontend/pt2/failures.h"
#include "frontend/pt2/input_checks.h"
#include "frontend/pt2/memory_sources.h"
#include "frontend/pt2/module_calls.h"
#include "frontend/pt2/nodes.h"
#include "frontend/pt2/scope.h"
#include "frontend/pt2/states.h"
#include "frontend/pt2/tidy.h"
#include "ir/support/status_macros.h"
#include "ir/verifier.h"

namespace wick::pt2 {
namespace {

using ir::Operand;
using ir::Tree;
using Operands = std::vector<Operand>;

void PlaceLeaves(Tree& tree, const Operand*& next,
                 std::vector<ir::Value*>& values) {
  for (Tree& child : tree.children) PlaceLeaves(child, next, values);
  if (tree.kind != Tree::Kind::kLeaf) return;
  const Operand& leaf = *next++;
  if (leaf.value() == nullptr) {
    tree = Tree::Constant(leaf);
  } else {
    values.push_back(leaf.value());
  }
}

// The tree with the constants among `leaves` in their places. The rest are
// appended to `values`.
absl::StatusOr<Tree> WithConstants(Tree tree, const Operands& leaves,
                                   std::vector<ir::Value*>& values) {
  auto is_leaf = [](const Operand& x) { return x.value() || x.is_constant(); };
  if (tree.CountLeaves() != leaves.size() ||
      !std::ranges::all_of(leaves, is_leaf)) {
    return Damaged("the nesting of a call's values does not match them");
  }
  const Operand* next = leaves.data();
  PlaceLeaves(tree, next, values);
  return tree;
}

// The file does not say where a keyword stands among `forward`'s parameters, so
// it must stay a keyword.
std::vector<ir::Parameter> ParametersOf(const Tree& arguments,
                                        const std::vector<std::string>& names) {
  std::vector<ir::Parameter> parameters;
  for (const Tree& tree : arguments.children[0].children) {
    const size_t index = parameters.size();
    parameters.push_back(
        {index < names.size() ? names[index] : absl::StrCat("arg_", index),
         ir::Parameter::Kind::kEither, tree});
  }
  const Tree& keywords = arguments.children[1];
  for (size_t i = 0; i < keywords.children.size(); ++i) {
    parameters.push_back({keywords.StepTo(i), ir::Parameter::Kind::kKeywordOnly,
                          keywords.children[i]});
  }
  return parameters;
}

class MethodImporter {
 public:
  MethodImporter(const PackagedProgram& packaged, const WeightNames& weights,
                 const std::string& name, ir::Program& program)
      : packaged_(packaged),
        exported_(packaged.exported),
        weights_(weights),
        program_(program),
        function_(*program.functions.emplace_back(
            std::make_unique<ir::Function>(name))),
        method_{name, name},
        context_{program, Builder(function_), Sizes(exported_)},
        scope_(context_, exported_.graph, "") {
    builder().surroundings.module_stack = kRootStack;
    for (const ModuleEntry& entry : exported_.modules) {
      if (entry.signature) signatures_[entry.path] = &*entry.signature;
    }
  }

  absl::Status Run(const std::string& root) {
    WICK_RETURN_IF_ERROR(BindInputs());
    WICK_RETURN_IF_ERROR(
        AddInputChecks(builder(), exported_, method_, inputs_));
    ReadWeightsThatArePassed();
    WICK_RETURN_IF_ERROR(ImportNodes(scope_));
    WICK_RETURN_IF_ERROR(Return());
    // What follows relies on a sound graph.
    WICK_RETURN_IF_ERROR(Verify());
    WICK_RETURN_IF_ERROR(ApplyUpdates());
    const ModuleTree tree(packaged_, builder().module_stacks());
    tree.AddTo(program_, root);
    AssignModuleCalls(function_, builder().module_stacks(), tree, root,
                      [&](const std::string& name, ir::ModuleCall& call) {
                        Describe(name, call);
                      });
    WICK_RETURN_IF_ERROR(TurnWrittenWeightsIntoStates(function_, program_));
    Tidy(function_);
    program_.methods.push_back(method_);
    return Verify();
  }

 private:
  Builder& builder() { return context_.builder; }

  absl::Status Verify() const {
    const absl::Status status = ir::Verify(program_);
    return status.ok() ? status
                       : Damaged("its graph is not sound: ", status.message());
  }

  absl::StatusOr<Binding> WeightAt(const std::string& path) const {
    const auto found = weights_.find(path);
    if (found == weights_.end())
      return Damaged("it has no data for '", path, "'");
    return Binding{.weight = found->second};
  }

  absl::Status BindInputs() {
    Operands leaves;
    for (size_t i = 0; i < exported_.input_specs.size(); ++i) {
      const Spec& spec = exported_.input_specs[i];
      const Argument& input = exported_.graph.inputs[i];
      Binding binding;
      if (spec.kind == Spec::Kind::kUser &&
          input.kind == Argument::Kind::kValue) {
        WICK_ASSIGN_OR_RETURN(const ir::Type type, scope_.TypeOf(input));
        binding.operand = function_.body().AddArgument(type);
        inputs_.push_back(
            {binding.operand, &exported_.graph.values.at(input.name)});
      } else if (spec.kind == Spec::Kind::kUser) {
        WICK_ASSIGN_OR_RETURN(binding.operand, scope_.Resolve(input));
        inputs_.push_back({binding.operand});
      } else if (spec.kind != Spec::Kind::kToken) {
        WICK_ASSIGN_OR_RETURN(binding, WeightAt(spec.name));
      }
      if (spec.kind == Spec::Kind::kUser) leaves.push_back(binding.operand);
      scope_.Bind(input, binding);
    }
    WICK_ASSIGN_OR_RETURN(
        arguments_,
        WithConstants(exported_.signature.arguments, leaves, leaves_));
    method_.parameters =
        ParametersOf(arguments_, exported_.signature.parameter_names);
    return absl::OkStatus();
  }

  // A weight that a preserved call takes or gives needs one value for all uses.
  void ReadWeightsThatArePassed() {
    for (const auto& [name, signature] : signatures_) {
      for (const auto* leaves : {&signature->inputs, &signature->outputs}) {
        for (const Argument& leaf : *leaves) {
          const auto found = scope_.names().find(leaf.name);
          if (found != scope_.names().end()) {
            scope_.Bind(leaf, {scope_.Use(found->second)});
          }
        }
      }
    }
  }

  absl::Status Return() {
    Operands leaves;
    for (size_t i = 0; i < exported_.output_specs.size(); ++i) {
      WICK_ASSIGN_OR_RETURN(outputs_.emplace_back(),
                            scope_.Resolve(exported_.graph.outputs[i]));
      if (exported_.output_specs[i].kind == Spec::Kind::kUser) {
        leaves.push_back(outputs_.back());
      }
    }
    std::vector<ir::Value*> results;
    WICK_ASSIGN_OR_RETURN(
        method_.result,
        WithConstants(exported_.signature.result, leaves, results));
    for (ir::Value* result : results) {
      function_.result_types.push_back(result->type());
      leaves_.push_back(result);
    }
    function_.body().yield().set_operands({results.begin(), results.end()});
    return absl::OkStatus();
  }

  // A functional graph returns the new values of what the model writes. States
  // come first, since their new values may be views of the old inputs.
  absl::Status ApplyUpdates() {
    const MemorySources sources(function_);
    const auto visible = sources.Behind({leaves_.begin(), leaves_.end()});
    auto is_held_elsewhere = [&](const ir::Value* value) {
      return std::ranges::any_of(
          sources.Behind({value}), [&](const ir::Value* source) {
            return visible.contains(source) ||
                   (source->node() &&
                    source->node()->kind() == ir::NodeKind::kParam);
          });
    };
    for (const Spec::Kind kind :
         {Spec::Kind::kWeight, Spec::Kind::kInputUpdate}) {
      for (size_t i = 0; i < outputs_.size(); ++i) {
        const Spec& spec = exported_.output_specs[i];
        if (spec.kind != kind) continue;
        WICK_ASSIGN_OR_RETURN(const Binding target,
                              kind == Spec::Kind::kWeight
                                  ? WeightAt(spec.name)
                                  : scope_.Find({.kind = Argument::Kind::kValue,
                                                 .name = spec.name}));
        WICK_RETURN_IF_ERROR(Update(target, outputs_[i], is_held_elsewhere));
      }
    }
    return absl::OkStatus();
  }

  absl::Status Update(
      const Binding& target, Operand next,
      absl::FunctionRef<bool(const ir::Value*)> is_held_elsewhere) {
    const ir::Value* value = next.value();
    if (value == nullptr) return Damaged("an update is no tensor");
    builder().surroundings.location =
        value->node() ? value->node()->origin.location : nullptr;
    const Operand old = scope_.Use(target);
    const ir::Type type = TypeOrNone(old);
    if (!target.weight) {
      builder().Operator("aten.copy_.default", {old, next}, type);
      return absl::OkStatus();
    }
    if (is_held_elsewhere(value) || !type.SameTensorAs(value->type())) {
      next = builder().Operator("aten.copy.default", {old, next}, type);
    }
    builder().Add(ir::NodeKind::kWriteState, *target.weight, {next});
    return absl::OkStatus();
  }

  // Null if one of them is not to be found.
  std::optional<Operands> FindLeaves(std::span<const Argument> leaves) const {
    Operands operands;
    for (const Argument& leaf : leaves) {
      const Bindings& names = scope_.names().contains(leaf.name)
                                  ? scope_.names()
                                  : context_.inlined_names;
      const auto found = names.find(leaf.name);
      if (leaf.kind == Argument::Kind::kConstant) {
        operands.push_back(leaf.constant);
      } else if (found != names.end() && !found->second.weight) {
        operands.push_back(found->second.operand);
      } else {
        return std::nullopt;
      }
    }
    return operands;
  }

  void Describe(const std::string& name, ir::ModuleCall& call) {
    std::vector<ir::Value*> values;
    if (name.empty()) {
      call.arguments = arguments_;
      call.result = method_.result;
      values = leaves_;
    } else if (auto entry = signatures_.extract(name)) {
      const CallSignature& signature = *entry.mapped();
      const auto inputs = FindLeaves(signature.inputs),
                 outputs = FindLeaves(signature.outputs);
      if (!inputs || !outputs) return;
      const auto arguments =
          WithConstants(signature.arguments, *inputs, values);
      const auto result = WithConstants(signature.result, *outputs, values);
      if (!arguments.ok() || !result.ok()) return;
      call.arguments = *arguments;
      call.result = *result;
    }
    for (ir::Value* value : values) call.leaves.emplace_back(value);
  }

  const PackagedProgram& packaged_;
  const ExportedProgram& exported_;
  const WeightNames& weights_;
  ir::Program& program_;
  ir::Function& function_;
  ir::Method method_;
  Context context_;
  Scope scope_;
  std::map<std::string, const CallSignature*> signatures_;
  std::vector<UserInput> inputs_;
  Tree arguments_;
  std::vector<ir::Value*> leaves_;  // Of the arguments, then of the result.
  Operands outputs_;
};

}  // namespace

absl::Status ImportMethod(const PackagedProgram& packaged,
                          const WeightNames& weights, const std::string& name,
                          const std::string& root, ir::Program& program) {
  return MethodImporter(packaged, weights, name, program).Run(root);
}

}  // namespace wick::pt2
