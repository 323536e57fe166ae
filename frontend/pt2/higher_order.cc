#include "frontend/pt2/higher_order.h"

#include <algorithm>
#include <utility>

#include "absl/strings/strip.h"
#include "frontend/pt2/arithmetic.h"
#include "frontend/pt2/counted_loop.h"
#include "frontend/pt2/failures.h"
#include "frontend/pt2/functionalized.h"
#include "frontend/pt2/nodes.h"
#include "frontend/pt2/operator_calls.h"
#include "frontend/pt2/print.h"
#include "ir/support/status_macros.h"

namespace wick::pt2 {
namespace {

using ir::Operand;
using ir::Type;
using Arguments = std::span<const Argument>;
using Operands = std::vector<Operand>;
using Values = std::vector<Binding>;

// The items of each list take the list's place.
std::vector<Argument> Flatten(Arguments arguments) {
  std::vector<Argument> flat;
  for (const Argument& argument : arguments) {
    if (argument.kind == Argument::Kind::kList) {
      flat.insert(flat.end(), argument.items.begin(), argument.items.end());
    } else {
      flat.push_back(argument);
    }
  }
  return flat;
}

template <typename Items>
Values ToValues(const Items& items) {
  Values values;
  values.reserve(items.size());
  for (const auto& item : items) values.push_back({item});
  return values;
}

// One call, whose arguments are known to have the form that its operator takes.
class Call {
 public:
  Call(Scope& scope, const Node& node, std::vector<Argument> positional)
      : scope_(scope),
        builder_(scope.builder()),
        node_(node),
        positional_(std::move(positional)),
        outputs_(Flatten(node.outputs)) {}

  absl::Status Cond() {
    WICK_ASSIGN_OR_RETURN(const Operand test, scope_.Resolve(positional_[0]));
    WICK_ASSIGN_OR_RETURN(const Values operands, ValuesFrom(3));
    ir::Node& branch =
        builder_.Add(ir::NodeKind::kIf, "", {TruthOf(builder_, test)});
    for (size_t side = 0; side < 2; ++side) {
      ir::Region& outside = builder_.Enter(branch.region(side));
      WICK_ASSIGN_OR_RETURN(Operands results, RunGraph(1 + side, operands));
      if (outputs_.size() != results.size()) return Malformed();
      branch.region(side).yield().set_operands(std::move(results));
      builder_.Enter(outside);
    }
    for (size_t i = 0; i < outputs_.size(); ++i) {
      WICK_ASSIGN_OR_RETURN(
          const Type type,
          TypeOfOutput(i, branch.region(0).yield().operand(i)));
      branch.AddResult(type);
    }
    return scope_.BindAll(outputs_, ToValues(branch.results()));
  }

  absl::Status WhileLoop() {
    WICK_ASSIGN_OR_RETURN(Operands starts,
                          scope_.ResolveAll(positional_[2].items));
    WICK_ASSIGN_OR_RETURN(const Values extra, ValuesFrom(3));
    if (starts.size() != outputs_.size()) return Malformed();
    // Even after no turn at all, the results are new tensors.
    for (Operand& start : starts) {
      const Type type = TypeOrNone(start);
      if (type.is_tensor())
        start = builder_.Operator("aten.clone.default", {start}, type);
    }
    ir::Node& loop = builder_.Add(ir::NodeKind::kLoop, "", starts);
    Values inputs;
    for (size_t i = 0; i < starts.size(); ++i) {
      WICK_ASSIGN_OR_RETURN(const Type type, TypeOfOutput(i, starts[i]));
      inputs.push_back({loop.region(0).AddArgument(type)});
      loop.AddResult(type);
    }
    inputs.insert(inputs.end(), extra.begin(), extra.end());
    ir::Region& outside = builder_.Enter(loop.region(0));
    WICK_ASSIGN_OR_RETURN(const Operands test, RunGraph(0, inputs));
    if (test.size() != 1) return Malformed();
    loop.region(0).yield().set_operands({TruthOf(builder_, test[0])});
    builder_.Enter(loop.region(1));
    WICK_ASSIGN_OR_RETURN(Operands nexts, RunGraph(1, inputs));
    loop.region(1).yield().set_operands(std::move(nexts));
    builder_.Enter(outside);
    return scope_.BindAll(outputs_, ToValues(loop.results()));
  }

  absl::Status Scan() { return OverSlices(positional_[1].items, 2); }
  absl::Status Map() { return OverSlices({}, 1); }

  // One item after another, which associativity makes as good as any order.
  absl::Status AssociativeScan() {
    WICK_ASSIGN_OR_RETURN(const Operands rows,
                          scope_.ResolveAll(positional_[1].items));
    WICK_ASSIGN_OR_RETURN(const Values extra, ValuesFrom(2));
    if (rows.empty() || rows.size() != outputs_.size()) return Malformed();
    Values firsts, inputs;
    WICK_RETURN_IF_ERROR(AppendSlices(rows, 0, firsts));
    CountedLoop loop(builder_, 1, LengthOf(rows[0]));
    for (const Binding& first : firsts) {
      inputs.push_back({loop.Carry(first.operand, TypeOrNone(first.operand))});
    }
    WICK_RETURN_IF_ERROR(AppendSlices(rows, loop.index(), inputs));
    inputs.insert(inputs.end(), extra.begin(), extra.end());
    WICK_ASSIGN_OR_RETURN(const Operands results, RunGraph(0, inputs));
    if (results.size() != rows.size()) return Malformed();
    std::vector<ir::Value*> lists;
    for (size_t i = 0; i < results.size(); ++i) {
      loop.Update(inputs[i].operand.value(), results[i]);
      WICK_ASSIGN_OR_RETURN(lists.emplace_back(),
                            loop.Collect(results[i], {firsts[i].operand}));
    }
    return FinishLoop(loop, lists, 0);
  }

  absl::Status SetGrad() {
    ir::Mode::Grad& grad = builder_.surroundings.grad;
    if (positional_[0].constant == false) {
      grad = ir::Mode::Grad::kOff;
    } else if (grad == ir::Mode::Grad::kOff) {
      grad = ir::Mode::Grad::kInherit;
    }
    return InlineUnderMode(1);
  }

  absl::Status Autocast() {
    const auto* device = positional_[0].constant.As<std::string>();
    if (device == nullptr) return Malformed();
    auto& autocast = builder_.surroundings.autocast;
    if (positional_[2].constant == false) {
      autocast.erase(*device);
    } else if (const auto* dtype = positional_[1].constant.As<ir::DType>()) {
      autocast[*device] = *dtype;
    } else {
      autocast.try_emplace(
          *device, *device == "cpu" ? ir::DType::kBF16 : ir::DType::kF16);
    }
    return InlineUnderMode(4);
  }

  absl::Status InvokeSubgraph() { return Inline(2); }
  absl::Status Wrap() { return Inline(1); }

  // Nodes run in order anyway, so the token is just handed on.
  absl::Status WithEffects() {
    if (node_.outputs.empty() || node_.inputs[0].is_keyword ||
        node_.inputs[1].is_keyword) {
      return Malformed();
    }
    scope_.Bind(node_.outputs[0], {});
    const std::string& target = positional_[1].name;
    if (target == node_.target) return Malformed();
    return ImportCall(scope_,
                      {target,
                       {node_.inputs.begin() + 2, node_.inputs.end()},
                       {node_.outputs.begin() + 1, node_.outputs.end()}});
  }

  // The operator works in the dtype of its result.
  absl::Status OutDtype() {
    std::string_view name = positional_[0].name;
    const auto* dtype = positional_[1].constant.As<ir::DType>();
    if (!absl::ConsumePrefix(&name, "torch.ops.") || !dtype) return Malformed();
    std::vector<NamedOperand> arguments;
    for (const Argument& argument : Arguments(positional_).subspan(2)) {
      WICK_ASSIGN_OR_RETURN(Operand operand, scope_.Resolve(argument));
      const Type type = TypeOrNone(operand);
      if (type.is_tensor() && type.dtype() != *dtype) {
        if (ir::ByteWidthOf(type.dtype()) >= ir::ByteWidthOf(*dtype) ||
            (ir::IsFloatingPoint(type.dtype()) &&
             !ir::IsFloatingPoint(*dtype))) {
          return Refused(
              "out_dtype narrows an operand; cast the result instead");
        }
        operand = builder_.Operator(
            "aten.to.dtype", {operand, *dtype},
            Type::Tensor(*dtype, type.sizes(), type.device()));
      }
      arguments.push_back({"", std::move(operand)});
    }
    return CallOperator(scope_, std::string(name), arguments, node_.outputs);
  }

  absl::Status Functionalized() { return ImportFunctionalized(scope_, node_); }
  absl::Status Print() { return ImportPrint(scope_, node_); }

 private:
  absl::Status Malformed() const {
    return Damaged("a call of ", node_.target, " does not match its graphs");
  }

  absl::StatusOr<Values> ValuesFrom(size_t first) {
    return scope_.FindAll(Flatten(Arguments(positional_).subspan(first)));
  }

  // A token is declared as a tensor, and is None here.
  absl::StatusOr<Type> TypeOfOutput(size_t index,
                                    const Operand& example) const {
    if (example.is_none()) return Type::None();
    WICK_ASSIGN_OR_RETURN(Type type, scope_.TypeOf(outputs_[index]));
    return type.is_tensor() ? type : WithoutSizes(type);
  }

  absl::StatusOr<Values> Run(Scope& inner, const Values& inputs) {
    WICK_RETURN_IF_ERROR(inner.BindAll(inner.graph().inputs, inputs));
    WICK_RETURN_IF_ERROR(ImportNodes(inner));
    return inner.FindAll(Flatten(inner.graph().outputs));
  }

  absl::StatusOr<Operands> RunGraph(size_t position, const Values& inputs) {
    Context& context = scope_.context();
    Scope inner(context, *positional_[position].graph,
                absl::StrCat("_", ++context.subgraph_count));
    builder_.surroundings.ignores_module_stacks = true;
    WICK_ASSIGN_OR_RETURN(const Values results, Run(inner, inputs));
    Operands operands;
    for (const Binding& result : results) operands.push_back(inner.Use(result));
    return operands;
  }

  absl::Status Inline(size_t first_operand) {
    WICK_ASSIGN_OR_RETURN(const Values inputs, ValuesFrom(first_operand));
    WICK_ASSIGN_OR_RETURN(const Operands results, RunGraph(0, inputs));
    return scope_.BindAll(outputs_, ToValues(results));
  }

  // Such a graph is a piece that export has cut out of the one around it.
  absl::Status InlineUnderMode(size_t position) {
    WICK_ASSIGN_OR_RETURN(const Values inputs, ValuesFrom(position + 1));
    Scope inner(scope_.context(), *positional_[position].graph,
                scope_.suffix());
    WICK_ASSIGN_OR_RETURN(const Values results, Run(inner, inputs));
    if (scope_.suffix().empty()) {
      scope_.context().inlined_names.insert(inner.names().begin(),
                                            inner.names().end());
    }
    // No result is sometimes written as one None.
    auto is_named = [](const Argument& output) { return !output.name.empty(); };
    if (std::ranges::none_of(outputs_, is_named)) return absl::OkStatus();
    return scope_.BindAll(outputs_, results);
  }

  Operand LengthOf(const Operand& tensor) {
    const Type type = TypeOrNone(tensor);
    return builder_.Primitive(
        ir::Primitive::kSize, {tensor, 0},
        type.rank() > 0 ? Type::Int(type.sizes()[0]) : Type::Int());
  }

  absl::Status AppendSlices(const Operands& tensors, const Operand& index,
                            Values& slices) {
    for (const Operand& tensor : tensors) {
      WICK_ASSIGN_OR_RETURN(slices.emplace_back().operand,
                            Select(builder_, tensor, 0, index));
    }
    return absl::OkStatus();
  }

  // The graph takes and gives what is carried first.
  absl::Status OverSlices(Arguments carried, size_t position_of_rows) {
    WICK_ASSIGN_OR_RETURN(const Operands starts, scope_.ResolveAll(carried));
    WICK_ASSIGN_OR_RETURN(
        const Operands rows,
        scope_.ResolveAll(positional_[position_of_rows].items));
    WICK_ASSIGN_OR_RETURN(const Values extra, ValuesFrom(position_of_rows + 1));
    if (rows.empty() || starts.size() > outputs_.size()) return Malformed();
    CountedLoop loop(builder_, 0, LengthOf(rows[0]));
    std::vector<ir::Value*> variables;
    for (size_t i = 0; i < starts.size(); ++i) {
      WICK_ASSIGN_OR_RETURN(const Type type, TypeOfOutput(i, starts[i]));
      variables.push_back(loop.Carry(starts[i], type));
    }
    Values inputs = ToValues(variables);
    WICK_RETURN_IF_ERROR(AppendSlices(rows, loop.index(), inputs));
    inputs.insert(inputs.end(), extra.begin(), extra.end());
    WICK_ASSIGN_OR_RETURN(const Operands results, RunGraph(0, inputs));
    if (results.size() != outputs_.size()) return Malformed();
    for (size_t i = 0; i < results.size(); ++i) {
      if (i < starts.size()) {
        loop.Update(variables[i], results[i]);
      } else if (results[i].is_none()) {
        variables.push_back(nullptr);
      } else {
        WICK_ASSIGN_OR_RETURN(variables.emplace_back(),
                              loop.Collect(results[i]));
      }
    }
    return FinishLoop(loop, variables, starts.size());
  }

  // There is a variable for each output, or null for None. Lists are stacked.
  absl::Status FinishLoop(CountedLoop& loop,
                          const std::vector<ir::Value*>& variables,
                          size_t first_list) {
    loop.Close();
    for (size_t i = 0; i < variables.size(); ++i) {
      Operand result;
      if (variables[i] != nullptr) result = loop.FinalValueOf(variables[i]);
      if (variables[i] != nullptr && i >= first_list) {
        WICK_ASSIGN_OR_RETURN(const Type type, scope_.TypeOf(outputs_[i]));
        result = builder_.Operator("aten.stack.default", {result}, type);
      }
      scope_.Bind(outputs_[i], {result});
    }
    return absl::OkStatus();
  }

  Scope& scope_;
  Builder& builder_;
  const Node& node_;
  std::vector<Argument> positional_;
  std::vector<Argument> outputs_;
};

struct Form {
  std::string_view name;
  // The first arguments: a Graph, a List, an Operator, a Constant, or anything.
  std::string_view arguments;
  absl::Status (Call::*import)();
};

constexpr Form kForms[] = {
    {"associative_scan", "GL", &Call::AssociativeScan},
    {"auto_functionalized", "O", &Call::Functionalized},
    {"auto_functionalized_v2", "O", &Call::Functionalized},
    {"cond", "?GG", &Call::Cond},
    {"hints_wrapper", "G", &Call::Wrap},
    {"invoke_subgraph", "G?", &Call::InvokeSubgraph},
    {"map_impl", "GL", &Call::Map},
    {"out_dtype", "OC", &Call::OutDtype},
    {"print", "C", &Call::Print},
    {"scan", "GLL", &Call::Scan},
    {"strict_mode", "G", &Call::Wrap},
    {"tag_activation_checkpoint", "G", &Call::Wrap},
    {"while_loop", "GGL", &Call::WhileLoop},
    {"with_effects", "?O", &Call::WithEffects},
    {"wrap", "G", &Call::Wrap},
    {"wrap_with_autocast", "CCCCG", &Call::Autocast},
    {"wrap_with_set_grad_enabled", "CG", &Call::SetGrad},
};

bool Suits(char letter, const Argument& argument) {
  using enum Argument::Kind;
  return letter == '?' || argument.kind == (letter == 'G'   ? kGraph
                                            : letter == 'L' ? kList
                                            : letter == 'O' ? kOperator
                                                            : kConstant);
}

}  // namespace

absl::Status ImportHigherOrder(Scope& scope, const Node& node,
                               std::string_view name) {
  const Form* form = std::ranges::find(kForms, name, &Form::name);
  if (form == std::end(kForms)) {
    return Refused("its graph calls the higher-order operator ", name,
                   ", which wick lacks; write this step with torch operators, "
                   "or use wick.capture");
  }
  std::vector<Argument> positional;
  for (const Input& input : node.inputs) {
    // An empty dict of keywords for the graph says nothing.
    const bool is_empty_dict =
        name == "hints_wrapper" && positional.size() == 2;
    if (!input.is_keyword && !is_empty_dict)
      positional.push_back(input.argument);
  }
  if (positional.size() < form->arguments.size() ||
      !std::equal(form->arguments.begin(), form->arguments.end(),
                  positional.begin(), Suits)) {
    return Refused("its graph calls ", name,
                   " in a form that wick does not know");
  }
  Call call(scope, node, std::move(positional));
  return (call.*form->import)();
}

}  // namespace wick::pt2
