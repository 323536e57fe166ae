#include "ir/verifier.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "ir/diagnostic.h"
#include "ir/support/status_macros.h"

namespace wick::ir {
namespace {

using Kind = Type::Kind;

template <typename... Parts>
absl::Status Require(bool holds, const Parts&... message) {
  if (holds) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(message...));
}

bool HasKind(const Operand& operand, Kind kind) {
  if (operand.value() != nullptr) return operand.value()->type().kind() == kind;
  std::optional<Type> type = TypeOf(operand);
  return type && type->kind() == kind;
}

bool Fits(const Type& type, const Operand& operand) {
  if (operand.value() != nullptr) return type.Accepts(operand.value()->type());
  if (const auto* items = operand.As<Operand::List>()) {
    if (type.kind() == Kind::kOptional)
      return Fits(type.elements()[0], operand);
    return type.kind() == Kind::kList &&
           std::ranges::all_of(*items, [&](const Operand& item) {
             return Fits(type.elements()[0], item);
           });
  }
  return TypeOf(operand) && type.Accepts(*TypeOf(operand));
}

std::vector<Type> TypesOf(const std::vector<Value*>& values) {
  std::vector<Type> types;
  types.reserve(values.size());
  for (const Value* value : values) types.push_back(value->type());
  return types;
}

absl::Status RequireFit(const std::vector<Type>& types,
                        const std::vector<Operand>& operands,
                        std::string_view what) {
  WICK_RETURN_IF_ERROR(Require(types.size() == operands.size(), what, " has ",
                               operands.size(), " values, not ", types.size()));
  for (size_t i = 0; i < types.size(); ++i) {
    if (Fits(types[i], operands[i])) continue;
    return Require(false, "value ", i, " of ", what, " is not of type ",
                   types[i].ToString());
  }
  return absl::OkStatus();
}

absl::Status RequireResults(const Node& node, const std::vector<Type>& types) {
  return Require(
      std::ranges::equal(node.results(), types, &Type::Accepts, &Value::type),
      "its results should be ", Type::Tuple(types).ToString());
}

Type ArithmeticResult(const Node& node) {
  using enum Primitive;
  const Primitive primitive = *node.primitive();
  if (primitive >= kEq) return Type::Bool();
  if (primitive >= kTrunc) return Type::Int();
  bool is_float = primitive == kTrueDiv || primitive >= kFloat;
  for (const Operand& operand : node.operands()) {
    is_float |= HasKind(operand, Kind::kFloat);
  }
  return is_float ? Type::Float() : Type::Int();
}

absl::Status VerifyContainerPrimitive(const Node& node) {
  using enum Primitive;
  const Primitive primitive = *node.primitive();
  if (primitive != kUnpack) {
    WICK_RETURN_IF_ERROR(
        Require(node.results().size() == 1, "it should have one result"));
  }
  if (primitive == kList || primitive == kTuple) {
    const Type& type = node.result()->type();
    if (primitive == kList) {
      return RequireFit({type}, {Operand(node.operands())}, "the list");
    }
    WICK_RETURN_IF_ERROR(
        Require(type.kind() == Kind::kTuple, "it is no tuple"));
    return RequireFit(type.elements(), node.operands(), "the tuple");
  }
  if (primitive == kIsNone) return RequireResults(node, {Type::Bool()});
  if (primitive == kSame)
    return RequireFit({node.result()->type()}, node.operands(), "the operands");
  if (primitive == kUnwrap || primitive == kPlaceholder)
    return absl::OkStatus();
  if (primitive == kToList) {
    return Require(HasKind(node.operand(0), Kind::kTensor) &&
                       node.result()->type().kind() == Kind::kList,
                   "it makes a list of a tensor");
  }
  if (primitive == kConcat) {
    const Type& type = node.result()->type();
    WICK_RETURN_IF_ERROR(Require(type.kind() == Kind::kList, "it is no list"));
    return RequireFit({type, type}, node.operands(), "the operands");
  }
  const Operand& sequence = node.operand(0);
  WICK_RETURN_IF_ERROR(Require(HasKind(sequence, Kind::kList) ||
                                   HasKind(sequence, Kind::kTuple) ||
                                   sequence.As<Operand::List>(),
                               "it takes a list or a tuple"));
  if (primitive == kLen) return RequireResults(node, {Type::Int()});
  if (primitive == kFromList) {
    const DType* dtype = node.operand(1).As<DType>();
    WICK_RETURN_IF_ERROR(Require(dtype != nullptr, "it takes a dtype"));
    return RequireResults(node, {Type::Tensor(*dtype, {SizeExpr::Unknown()})});
  }
  if (primitive == kSlice) {
    const Type bound = Type::Optional(Type::Int());
    return RequireFit({node.result()->type(), bound, bound, bound},
                      node.operands(), "the operands");
  }
  return Require(primitive != kGet || HasKind(node.operand(1), Kind::kInt),
                 "its index is no int");
}

absl::Status VerifyPrimitive(const Node& node) {
  using enum Primitive;
  WICK_RETURN_IF_ERROR(
      Require(node.primitive().has_value(), "there is no such primitive"));
  const Primitive primitive = *node.primitive();
  const size_t arity = ArityOf(primitive).value_or(node.operands().size());
  WICK_RETURN_IF_ERROR(Require(node.operands().size() == arity, "it takes ",
                               arity, " operands"));
  if (primitive >= kList) return VerifyContainerPrimitive(node);
  if (IsArithmetic(primitive)) {
    for (const Operand& operand : node.operands()) {
      WICK_RETURN_IF_ERROR(Require(
          TypeOf(operand) && TypeOf(operand)->is_number(), "it takes numbers"));
    }
    return RequireResults(node, {ArithmeticResult(node)});
  }
  WICK_RETURN_IF_ERROR(
      Require(Fits(Type::AnyTensor(), node.operand(0)), "it takes a tensor"));
  if (primitive == kIsContiguous) {
    WICK_RETURN_IF_ERROR(Require(node.operand(1).As<Format>() != nullptr,
                                 "it takes a memory format"));
    return RequireResults(node, {Type::Bool()});
  }
  WICK_RETURN_IF_ERROR(
      Require(arity == 1 || HasKind(node.operand(1), Kind::kInt),
              "its dimension is no int"));
  return RequireResults(node, {Type::Int()});
}

absl::Status VerifyMetadata(const Metadata& metadata) {
  for (const auto& [key, value] : metadata) {
    WICK_RETURN_IF_ERROR(
        Require(value.is_constant(), "metadata '", key, "' is no constant"));
  }
  return absl::OkStatus();
}

absl::Status VerifyTree(const Tree& tree) {
  const bool needs_keys =
      tree.kind == Tree::Kind::kDict || tree.kind == Tree::Kind::kObject;
  WICK_RETURN_IF_ERROR(Require(
      (tree.keys.size() == tree.children.size() ||
       (tree.keys.empty() && !needs_keys)) &&
          (tree.is_container() || tree.children.empty()) &&
          (tree.kind != Tree::Kind::kEnum || tree.constant.As<std::string>()) &&
          tree.constant.is_constant() && Operand(tree.keys).is_constant(),
      "a tree's keys, children or constant do not suit its kind"));
  for (const Tree& child : tree.children) {
    WICK_RETURN_IF_ERROR(VerifyTree(child));
  }
  return absl::OkStatus();
}

using Functions = absl::flat_hash_map<std::string_view, const Function*>;

class FunctionVerifier {
 public:
  FunctionVerifier(const Program& program, const Functions& functions,
                   const Function& function)
      : program_(program), functions_(functions), function_(function) {}

  absl::Status Run() {
    absl::flat_hash_set<std::pair<std::string_view, int>> names;
    for (const ModuleCall& call : function_.calls) {
      WICK_RETURN_IF_ERROR(VerifyTree(call.arguments));
      WICK_RETURN_IF_ERROR(VerifyTree(call.result));
      WICK_RETURN_IF_ERROR(VerifyMetadata(call.metadata));
      WICK_RETURN_IF_ERROR(Require(
          names.emplace(call.path, call.index).second &&
              calls_.contains(call.parent) &&
              call.leaves.size() ==
                  call.arguments.CountLeaves() + call.result.CountLeaves(),
          "the record of a call of '", call.path, "' is inconsistent"));
      calls_.insert(&call);
    }
    return VerifyRegion(function_.body(), function_.result_types, 0);
  }

 private:
  // Leaves the region's values visible.
  absl::Status VerifyRegion(const Region& region,
                            const std::vector<Type>& yields, int depth) {
    WICK_RETURN_IF_ERROR(Require(
        depth <= kMaxNesting, "regions nest more than ", kMaxNesting, " deep"));
    visible_.insert(region.arguments().begin(), region.arguments().end());
    for (const Node* node : region.nodes()) {
      absl::Status status = VerifyNode(*node, yields, depth);
      if (!status.ok()) {
        if (std::exchange(located_, true)) return status;
        return Require(
            false,
            Diagnostic(
                absl::StrCat("in @", function_.name(),
                             node->name().empty() ? "" : ", at ", node->name(),
                             ": ", status.message()),
                calls_.contains(node->origin.call) ? node->origin : Origin(),
                "", ""));
      }
      visible_.insert(node->results().begin(), node->results().end());
    }
    return absl::OkStatus();
  }

  void Hide(const Region& region) {
    for (const Value* argument : region.arguments()) visible_.erase(argument);
    for (const Node* node : region.nodes()) {
      for (const Value* result : node->results()) visible_.erase(result);
    }
  }

  absl::Status VerifyIf(const Node& node, int depth) {
    WICK_RETURN_IF_ERROR(
        RequireFit({Type::Bool()}, node.operands(), "the condition"));
    for (const auto& side : node.regions()) {
      WICK_RETURN_IF_ERROR(
          Require(side->arguments().empty(), "a side takes no arguments"));
      WICK_RETURN_IF_ERROR(
          VerifyRegion(*side, TypesOf(node.results()), depth + 1));
      Hide(*side);
    }
    return absl::OkStatus();
  }

  absl::Status VerifyLoop(const Node& node, int depth) {
    const std::vector<Type> carried = TypesOf(node.region(0).arguments());
    WICK_RETURN_IF_ERROR(
        RequireFit(carried, node.operands(), "the loop's start"));
    WICK_RETURN_IF_ERROR(RequireResults(node, carried));
    WICK_RETURN_IF_ERROR(Require(node.region(1).arguments().empty(),
                                 "a loop's body takes no arguments"));
    WICK_RETURN_IF_ERROR(
        VerifyRegion(node.region(0), {Type::Bool()}, depth + 1));
    WICK_RETURN_IF_ERROR(VerifyRegion(node.region(1), carried, depth + 1));
    Hide(node.region(0));
    Hide(node.region(1));
    return absl::OkStatus();
  }

  absl::Status VerifyStateAccess(const Node& node) {
    auto state = program_.states.find(node.name());
    WICK_RETURN_IF_ERROR(
        Require(state != program_.states.end(), "there is no such state"));
    std::vector<Type> read = {state->second.type}, written;
    if (node.kind() == NodeKind::kWriteState) std::swap(read, written);
    WICK_RETURN_IF_ERROR(RequireFit(written, node.operands(), "the access"));
    return RequireResults(node, read);
  }

  absl::Status VerifyNode(const Node& node, const std::vector<Type>& yields,
                          int depth) {
    bool defined = true;
    node.ForEachInput(
        [&](Value* input) { defined &= visible_.contains(input); });
    WICK_RETURN_IF_ERROR(Require(defined, "an operand is not defined here"));
    WICK_RETURN_IF_ERROR(Require(calls_.contains(node.origin.call),
                                 "its module call is not this function's"));
    WICK_RETURN_IF_ERROR(VerifyMetadata(node.metadata));
    switch (node.kind()) {
      case NodeKind::kOperator:
        return Require(std::ranges::count(node.name(), '.') == 2,
                       "an operator is named namespace.name.overload");
      case NodeKind::kPrimitive:
        return VerifyPrimitive(node);
      case NodeKind::kParam: {
        auto weight = program_.weights.find(node.name());
        WICK_RETURN_IF_ERROR(Require(weight != program_.weights.end(),
                                     "there is no such weight"));
        WICK_RETURN_IF_ERROR(RequireFit({}, node.operands(), "the operands"));
        return RequireResults(node, {weight->second.type});
      }
      case NodeKind::kReadState:
      case NodeKind::kWriteState:
        return VerifyStateAccess(node);
      case NodeKind::kCall: {
        WICK_RETURN_IF_ERROR(Require(functions_.contains(node.name()),
                                     "there is no such function"));
        const Function* callee = functions_.at(node.name());
        WICK_RETURN_IF_ERROR(RequireFit(TypesOf(callee->body().arguments()),
                                        node.operands(), "the arguments"));
        return RequireResults(node, callee->result_types);
      }
      case NodeKind::kGuard: {
        const auto& operands = node.operands();
        std::optional<Type> type;
        if (operands.size() == 2 && operands[1].is_constant()) {
          type = TypeOf(operands[1]);
        }
        WICK_RETURN_IF_ERROR(Require(
            type && type->is_number() && HasKind(operands[0], type->kind()),
            "a guard compares a number with a constant of its type"));
        return RequireResults(node, {});
      }
      case NodeKind::kRaise:
        return RequireResults(node, {});
      case NodeKind::kIf:
        return VerifyIf(node, depth);
      case NodeKind::kLoop:
        return VerifyLoop(node, depth);
      case NodeKind::kYield:
        WICK_RETURN_IF_ERROR(Require(&node == &node.parent().yield(),
                                     "a yield must end its region"));
        if (node.parent().always_raises() && node.operands().empty()) break;
        return RequireFit(yields, node.operands(), "the yield");
    }
    return absl::OkStatus();
  }

  const Program& program_;
  const Functions& functions_;
  const Function& function_;
  absl::flat_hash_set<const Value*> visible_;
  absl::flat_hash_set<const ModuleCall*> calls_ = {nullptr};
  bool located_ = false;
};

absl::Status VerifyMethod(const Program& program, const Method& method) {
  const Function* function = program.FindFunction(method.function);
  WICK_RETURN_IF_ERROR(Require(function, "method '", method.name,
                               "' names no function of the program"));
  size_t inputs = 0;
  for (const Parameter& parameter : method.parameters) {
    WICK_RETURN_IF_ERROR(VerifyTree(parameter.tree));
    inputs += parameter.tree.CountLeaves();
  }
  WICK_RETURN_IF_ERROR(VerifyTree(method.result));
  return Require(
      program.FindMethod(method.name) == &method &&
          inputs == function->body().arguments().size() &&
          method.result.CountLeaves() == function->result_types.size(),
      "method '", method.name, "' is defined twice, or does not match @",
      method.function);
}

absl::Status VerifyWeightsAndStates(const Program& program) {
  for (const auto& [name, weight] : program.weights) {
    WICK_RETURN_IF_ERROR(
        Require(weight.type.is_tensor() && weight.type.StaticSizes(),
                "weight '", name, "' is not a tensor of constant sizes"));
  }
  for (const WeightKey& key : program.keys) {
    WICK_RETURN_IF_ERROR(Require(program.weights.contains(key.weight), "key '",
                                 key.key, "' names no weight"));
  }
  for (const auto& [name, state] : program.states) {
    bool fits = state.initial_value.is_constant() &&
                Fits(state.type, state.initial_value);
    if (state.initial_weight) {
      auto weight = program.weights.find(*state.initial_weight);
      fits = weight != program.weights.end() &&
             state.type.Accepts(weight->second.type);
    }
    WICK_RETURN_IF_ERROR(Require(fits, "state '", name,
                                 "' does not start as a value of its type"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status VerifyWeightData(const Program& program) {
  for (const auto& [name, weight] : program.weights) {
    if (weight.data != nullptr && !weight.data->IsOfType(weight.type)) {
      return Require(false, "weight '", name, "' is no longer ",
                     weight.type.ToString(), "; capture the model again");
    }
  }
  return absl::OkStatus();
}

absl::Status Verify(const Program& program) {
  WICK_RETURN_IF_ERROR(VerifyWeightsAndStates(program));
  WICK_RETURN_IF_ERROR(VerifyWeightData(program));
  WICK_RETURN_IF_ERROR(VerifyMetadata(program.metadata));
  Functions functions;
  for (const auto& function : program.functions) {
    WICK_RETURN_IF_ERROR(
        Require(functions.try_emplace(function->name(), function.get()).second,
                "@", function->name(), " is defined twice"));
  }
  for (const auto& function : program.functions) {
    WICK_RETURN_IF_ERROR(FunctionVerifier(program, functions, *function).Run());
  }
  for (const Method& method : program.methods) {
    WICK_RETURN_IF_ERROR(VerifyMethod(program, method));
  }
  return absl::OkStatus();
}

}  // namespace wick::ir
