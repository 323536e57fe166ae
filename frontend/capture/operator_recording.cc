#include "frontend/capture/operator_recording.h"

#include <algorithm>
#include <utility>

#include "ATen/ScalarOps.h"
#include "ATen/autocast_mode.h"
#include "ATen/core/dispatch/Dispatcher.h"
#include "absl/strings/str_cat.h"
#include "c10/core/AutogradState.h"
#include "c10/core/InferenceMode.h"
#include "frontend/capture/journal.h"
#include "frontend/capture/made_up_numbers.h"
#include "frontend/capture/skipped_products.h"
#include "frontend/capture/stand_ins.h"
#include "frontend/capture/state_recording.h"
#include "frontend/capture/traced_number.h"
#include "frontend/capture/traced_tensor.h"
#include "ir/diagnostic.h"
#include "ir/effects.h"
#include "ir/gradient_operators.h"
#include "ir/lists.h"
#include "ir/tensors.h"

namespace wick::capture {
namespace {

using c10::IValue;
using c10::TypeKind;
using ir::Operand;

// The first step of `tensor.data = other`, which is no operator itself.
constexpr std::string_view kSetDataCheck =
    "aten._has_compatible_shallow_copy_type";

// A copy of `list` for an operator, with `map` applied to each item.
IValue MapList(const IValue& list, absl::FunctionRef<IValue(IValue)> map) {
  c10::TypePtr element = list.toList().elementType();
  c10::impl::GenericList copy(
      element->kind() == TypeKind::SymIntType ? c10::IntType::get() : element);
  for (const IValue& item : list.toListRef()) copy.push_back(map(item));
  return copy;
}

ir::Mode CurrentMode(std::optional<c10::DeviceType> device) {
  ir::Mode mode;
  if (!c10::GradMode::is_enabled()) {
    // `autograd.Function` alone turns off forward-mode gradients as well.
    const bool is_custom =
        !c10::AutogradState::get_tls_state().get_fw_grad_mode() &&
        !c10::InferenceMode::is_enabled();
    mode.grad =
        is_custom ? ir::Mode::Grad::kCustomBackward : ir::Mode::Grad::kOff;
  }
  if (device && at::autocast::is_autocast_available(*device) &&
      at::autocast::is_autocast_enabled(*device)) {
    mode.autocast = ir::ToDType(at::autocast::get_autocast_dtype(*device));
  }
  return mode;
}

// Whether a branch, a loop or a list has handed on this very tensor.
bool MayHaveOtherNames(const ir::Value& value) {
  auto hands_on = [](const ir::Node* node) {
    return !node->regions().empty() || node->kind() == ir::NodeKind::kYield ||
           (node->primitive() >= ir::Primitive::kList &&
            node->primitive() != ir::Primitive::kUnpack &&
            node->primitive() <= ir::Primitive::kConcat);
  };
  const ir::Node* producer = value.node();
  if (std::ranges::any_of(value.users(), hands_on)) return true;
  if (producer == nullptr) return value.region().owner() != nullptr;
  if (producer->primitive() == ir::Primitive::kSame)
    return MayHaveOtherNames(*producer->operand(0).value());
  return hands_on(producer) ||
         std::ranges::any_of(ir::EffectsOf(*producer).written,
                             [](const ir::Value* earlier) {
                               return MayHaveOtherNames(*earlier);
                             });
}

// Whether the caller's C++ signature has room for a symbolic result.
bool TakesSymbolic(const c10::Type& type) {
  return type.kind() == TypeKind::NumberType ||
         type.kind() == TypeKind::SymIntType ||
         type.kind() == TypeKind::SymBoolType;
}

// The operator that `op` is recorded as, if it stands for a use of `.data`.
const ir::OperatorSchema* BehindData(const ir::OperatorSchema& op) {
  if (op.base_name == "wick.data")
    return ir::FindOperator("aten.detach.default");
  if (op.base_name == "wick.set_data")
    return ir::FindOperator("aten.set_.source_Tensor");
  return nullptr;
}

// What the model did to the parameter's `requires_grad` earlier in the call
// leaves no node, so it is recorded where `value` is used.
ir::Value* WithPresentFlag(ir::Value* value, const at::Tensor& weight,
                           const ir::Program& program, Trace& trace) {
  using Kind = ir::WeightKey::Kind;
  const Kind outdated =
      weight.requires_grad() ? Kind::kFixedParameter : Kind::kParameter;
  const bool has_changed =
      c10::GradMode::is_enabled() &&
      std::ranges::any_of(program.keys, [&](const ir::WeightKey& key) {
        return key.kind == outdated && key.weight == value->node()->name();
      });
  if (!has_changed) return value;
  if (!weight.requires_grad()) {
    return trace
        .Append(ir::NodeKind::kOperator, "aten.detach.default", {value})
        ->AddResult(value->type());
  }
  trace.Append(ir::NodeKind::kOperator, std::string(ir::kRefuseGradient),
               {Operand(), absl::StrCat("the model turns on requires_grad of ",
                                        ir::SelfPath(value->node()->name()),
                                        " as it runs")});
  return value;
}

// The sizes of a result of a node that only gives its operands a backward.
std::optional<std::vector<ir::SizeExpr>> SizesHandedOn(const ir::Node& node,
                                                       int piece) {
  if (!node.IsOperator(ir::kCustomBackward) &&
      !node.IsOperator(ir::kMissingBackward)) {
    return std::nullopt;
  }
  return node.operand(0).As<Operand::List>()->at(piece).value()->type().sizes();
}

// Its answer follows from dtypes, which are the same in every call.
bool AsksAboutDTypes(const ir::OperatorSchema& schema) {
  return schema.base_name == "aten.promote_types" ||
         schema.base_name == "aten.result_type" ||
         schema.base_name == "aten.can_cast";
}

}  // namespace

void RunOnExamples(const c10::OperatorHandle& op, std::vector<IValue>& stack) {
  RequireTrueNumbers();
  const c10::impl::ExcludeDispatchKeyGuard beneath(kRecordingKey);
  for (size_t i = stack.size() - op.schema().arguments().size();
       i < stack.size(); ++i) {
    stack[i] = ExampleOf(stack[i]);
  }
  CallOnExamples(op, stack);
}

OperatorRecording::OperatorRecording(Recorder& recorder,
                                     const c10::OperatorHandle& op)
    : recorder_(recorder),
      trace_(recorder.trace()),
      schema_(&ir::SchemaOf(op)) {}

Operand OperatorRecording::TakeArgument(IValue& argument,
                                        const c10::TypePtr& type) {
  if (std::optional<Number> number = recorder_.SymbolicNumberOf(argument)) {
    const IValue example = ir::ToIValue(number->example);
    argument = argument.isTensor()
                   ? at::native::wrapped_scalar_tensor(example.toScalar())
                   : example;
    Operand operand = trace_.Simplest(*number);
    varies_ |= !operand.is_constant();
    return operand;
  }
  if (const TracedList* list = TracedList::Behind(argument)) {
    if (list->session->TraceHere() != nullptr) return TakeList(argument);
    argument = ExampleOf(argument);
  }
  if (argument.isList()) {
    Operand::List items;
    argument = MapList(argument, [&](IValue item) {
      items.push_back(TakeArgument(item, type));
      return item;
    });
    return items;
  }
  if (argument.isTensor()) {
    const at::Tensor given = argument.toTensor();
    if (!given.defined()) return {};
    if (given.unsafeGetTensorImpl()->is_wrapped_number()) {
      return ir::ToConstant(given.item()).value();
    }
    const TracedTensor* traced = TracedTensor::Of(given);
    varies_ |= traced != nullptr && traced->varies();
    ir::Value* value = recorder_.ValueOf(given);
    if (traced == nullptr)
      value = WithPresentFlag(value, given, recorder_.program_, trace_);
    tensors_.push_back({given, traced ? traced->example() : given, value});
    argument = tensors_.back().example;
    return tensors_.back().value;
  }
  absl::StatusOr<Operand> constant = ir::ToConstant(argument, type.get());
  if (constant.ok()) return *std::move(constant);
  trace_.Refuse(
      absl::StrCat("an argument of ", schema_->name, " cannot be captured"),
      constant.status().message(),
      argument.isGenerator()
          ? "leave out `generator=`, and seed the default generator"
          : "pass dense tensors, numbers and strings alone");
}

Operand OperatorRecording::TakeList(IValue& argument) {
  const Leaf list = recorder_.TakeLeaf(argument, *trace_.path());
  varies_ = true;
  if (list.is_protected) {
    tensors_.push_back(
        {{}, ir::ListToTensor({}, at::kFloat), list.operand.value()});
    recorder_.Protect(tensors_.back().example, "a list that may hold a weight");
  }
  argument = ExampleOf(argument);
  for (const IValue& item : argument.toListRef()) {
    if (item.isTensor())
      tensors_.push_back({{}, item.toTensor(), list.operand.value()});
  }
  return list.operand;
}

void OperatorRecording::RevealArguments(std::vector<IValue>& arguments) {
  if (recorder_.hidden_arguments.base_name != schema_->base_name) return;
  std::erase_if(recorder_.hidden_arguments.values, [&](const auto& entry) {
    const auto& [key, traced] = entry;
    const auto* name = std::get_if<std::string>(&key);
    const size_t index = name ? schema_->IndexOf(*name).value_or(SIZE_MAX)
                              : std::get<size_t>(key);
    if (index >= arguments.size()) return false;
    IValue& argument = arguments[index];
    // One number may have been repeated for each dimension.
    const size_t count = argument.isList() ? argument.toListRef().size() : 1;
    const std::vector<IValue> items =
        traced.isList() ? traced.toListRef().vec() : std::vector(count, traced);
    const std::vector<IValue> given =
        argument.isList() ? argument.toListRef().vec() : std::vector{argument};
    auto stands_for = [&](const IValue& plain, const IValue& item) {
      return (plain.isInt() || plain.isDouble()) &&
             plain.toScalar().toDouble() ==
                 recorder_.TakeLeaf(item, *trace_.path())
                     .example.toScalar()
                     .toDouble();
    };
    if (!std::ranges::equal(given, items, stands_for)) return false;
    if (!argument.isList()) {
      if (argument.isDouble() && !items[0].isSymFloat()) return false;
      argument = items[0];
      return true;
    }
    if (argument.isDoubleList()) return false;
    argument = c10::impl::GenericList(c10::SymIntType::get());
    for (const IValue& item : items) argument.toList().push_back(item);
    return true;
  });
}

void OperatorRecording::AppendNode(std::vector<IValue>& arguments) {
  // A literal such as torch.tensor([1, 2]) is made anew on each call, and may
  // be written.
  if (schema_->name == "aten.lift_fresh.default" &&
      !TracedTensor::Of(arguments[0].toTensor())) {
    schema_ = ir::FindOperator("aten.lift_fresh_copy.default");
    borrows_memory_ = !arguments[0].toTensor().storage().resizable();
    arguments[0] = recorder_.InternLiteral(arguments[0].toTensor());
  }
  const ir::OperatorSchema* behind_data = BehindData(*schema_);
  if (behind_data != nullptr) schema_ = behind_data;
  if (schema_->base_name == kSetDataCheck) {
    // As a state, it will be a traced tensor, which records the assignment.
    recorder_.host_.RequestState({arguments[0].toTensor()});
    trace_.Refuse(
        "the model assigns to a tensor's `.data`, or converts a module as it "
        "runs",
        "",
        "use `.data.copy_()` or a new variable, or convert the module before "
        "capture");
  }
  std::vector<Operand> operands;
  for (const c10::Argument& declared : schema_->handle->schema().arguments()) {
    operands.push_back(
        TakeArgument(arguments[operands.size()], declared.real_type()));
  }
  while (!operands.empty() &&
         schema_->arguments[operands.size() - 1].default_value ==
             operands.back()) {
    operands.pop_back();
  }
  node_ = trace_.Append(ir::NodeKind::kOperator, schema_->name,
                        std::move(operands));
  if (behind_data != nullptr) node_->metadata[ir::kThroughData] = true;
  node_->mode = CurrentMode(
      tensors_.empty() ? std::nullopt
                       : std::optional(tensors_[0].example.device().type()));
}

void OperatorRecording::PrepareWrites(std::vector<IValue>& arguments) {
  if (node_->IsOperator(ir::kSetRequiresGrad)) return;  // It changes no memory.
  ir::Effects effects = ir::EffectsOf(*node_);
  varies_ |= effects.draws_random;
  if (effects.is_opaque) {  // Its schema is all that there is to go by.
    effects.written.clear();
    for (size_t i = 0; i < node_->operands().size(); ++i) {
      if (!schema_->arguments[i].is_written) continue;
      node_->operand(i).ForEachValue(
          [&](ir::Value* value) { effects.written.push_back(value); });
    }
  }
  for (TensorArgument& tensor : tensors_) {
    if (std::ranges::count(effects.written, tensor.value) == 0) continue;
    const TracedTensor* traced = TracedTensor::Of(tensor.given);
    if ((schema_->changes_shape_in_place || schema_->IndexOf("out")) &&
        traced != nullptr &&
        (!traced->is_local() || MayHaveOtherNames(*tensor.value))) {
      trace_.Refuse(
          "a tensor's shape may change in place, across a branch or a loop", "",
          "use the out-of-place form of the operator");
    }
    const std::string* name = recorder_.ProtectedName(tensor.example);
    if (name == nullptr) {
      if (const auto& journal = trace_.path()->journal)
        journal->BeforeWrite(tensor.example);
      continue;
    }
    if (!recorder_.host_.RequestState(StateRecording(recorder_).WeightsBehind(
            *tensor.value, tensor.example))) {
      trace_.Refuse(
          "the model writes to memory that outlives the call, and is no state",
          absl::StrCat(schema_->name, " writes to ", *name),
          "keep that tensor in an attribute or a buffer, write to a clone(), "
          "or "
          "pass it in as an argument");
    }
    // This recording goes on only to find the other writes.
    const at::Tensor original =
        std::exchange(tensor.example, tensor.example.detach().clone());
    auto spare = [&](const IValue& item) {
      return item.is(original) ? IValue(tensor.example) : item;
    };
    for (IValue& argument : arguments)
      argument = argument.isList() ? MapList(argument, spare) : spare(argument);
  }
}

void OperatorRecording::FixRank() {
  for (int d : DimensionsDecidingRank(*node_)) {
    const Number size =
        trace_.SizeOf(tensors_[0].value, d, tensors_[0].example.size(d));
    trace_.Fix(trace_.Apply(ir::Primitive::kEq, size, Number::Constant(1)));
  }
  node_->MoveBefore(node_->parent().yield());
}

IValue OperatorRecording::TraceItem(ir::Node& producer, const IValue& example,
                                    ResultPlace place, bool is_written) {
  if (example.isNone() ||
      (example.isTensor() && !example.toTensor().defined())) {
    producer.AddResult(ir::Type::None());
    return example;
  }
  if (example.isInt() || example.isDouble() || example.isBool()) {
    RequireTrueNumbers();
    const Operand number = ir::ToConstant(example).value();
    return TracedNumber::ToIValue(
        {producer.AddResult(trace_.TypeFor(number)), number});
  }
  if (!example.isTensor()) {
    trace_.Refuse(
        absl::StrCat("the result of ", schema_->name, " cannot be captured"),
        absl::StrCat("a program cannot compute a value of kind ",
                     example.tagKind()),
        "keep such values in tensors");
  }
  const at::Tensor& tensor = example.toTensor();
  place.rank = static_cast<int>(tensor.dim());
  const std::vector<ir::SizeExpr> sizes =
      SizesHandedOn(*node_, place.piece)
          .value_or(InferSizes(*node_, place, trace_.facts()));
  // A size that no rule gives may follow from the operands' numbers.
  if (!trace_.path()->is_supposed &&
      !std::ranges::all_of(sizes, &ir::SizeExpr::is_known)) {
    RequireTrueNumbers();
  }
  ir::Value* value = producer.AddResult(
      has_true_sizes_
          ? recorder_.TypeOf(tensor, sizes)
          : recorder_.Complete(
                {{}, recorder_.TypeOf(tensor, {}).WithSizes(sizes), example}));
  trace_.Learn(value->type());
  bool is_new = true;
  for (const TensorArgument& argument : tensors_) {
    is_new &= !argument.example.is_alias_of(tensor);
    if (!is_written || !argument.example.is_same(tensor) ||
        !argument.given.defined())
      continue;
    if (TracedTensor* traced = TracedTensor::Of(argument.given))
      traced->Rebind(value, tensor, varies_);
    return argument.given;
  }
  if (is_new && trace_.path()->journal) trace_.path()->journal->NoteNew(tensor);
  return recorder_.MakeTraced(tensor, value, varies_);
}

IValue OperatorRecording::TraceList(const IValue& example) {
  const TensorArgument& whole = tensors_.at(0);
  const ir::Type type =
      ir::Type::List(whole.value->type().WithSizes(InferPieceSizes(*node_)));
  const IValue list =
      recorder_.Give({node_->AddResult(type), type, example,
                      recorder_.ProtectedName(whole.example) != nullptr});
  return c10::List<at::Tensor>({list.toListRef()[0].toTensor()});
}

void OperatorRecording::Compute(std::vector<IValue>& values) {
  const c10::NoGradGuard no_grad;
  const bool is_supposed = trace_.path()->is_supposed;
  auto needs_no_stand_in = [&](const TensorArgument& tensor) {
    const ir::Type& type = tensor.value->type();
    return std::ranges::equal(
        type.sizes(), tensor.example.sizes(), {},
        [&](const ir::SizeExpr& size) {
          return trace_.symbols().Evaluate(size).value_or(-1);
        });
  };
  // What follows from the weights alone may go into a library's cache.
  if (varies_ && MaySkipProduct(*node_) &&
      (!is_supposed || std::ranges::all_of(tensors_, needs_no_stand_in)) &&
      TrySkippingProduct(*node_, values)) {
    recorder_.session().has_skipped_products = true;
    return;
  }
  if (!is_supposed) return CallOnExamples(*schema_->handle, values);
  has_true_sizes_ = RunOnStandIns(
      *node_, trace_.symbols(), values,
      [&](const ir::Value& value, const at::Tensor& example,
          const at::Tensor& stand_in) {
        const std::string* name = recorder_.ProtectedName(example);
        if (name != nullptr) recorder_.Protect(stand_in, *name);
        for (TensorArgument& tensor : tensors_) {
          if (tensor.value == &value && tensor.given.defined())
            tensor.example = stand_in;
        }
      });
}

IValue OperatorRecording::TraceResult(const c10::Argument& declared,
                                      const IValue& example) {
  const bool is_written =
      declared.alias_info() && declared.alias_info()->isWrite();
  if (!example.isList()) return TraceItem(*node_, example, {}, is_written);
  const bool count_varies = CountVaries(*node_, trace_.facts());
  if (count_varies) RequireTrueNumbers();
  if (count_varies && recorder_.keeps_lists_whole) return TraceList(example);
  const TypeKind element = example.toList().elementType()->kind();
  ir::Value* list = node_->AddResult(
      ir::Type::List(element == TypeKind::IntType     ? ir::Type::Int()
                     : element == TypeKind::FloatType ? ir::Type::Float()
                     : element == TypeKind::BoolType  ? ir::Type::Bool()
                     : element == TypeKind::OptionalType
                         ? ir::Type::Optional(ir::Type::AnyTensor())
                         : ir::Type::AnyTensor()));
  ir::Node* unpack = trace_.Append(ir::NodeKind::kPrimitive, "unpack", {list});
  if (count_varies)
    trace_.NoteCountCheck(unpack,
                          static_cast<int64_t>(example.toListRef().size()));
  ResultPlace place{.pieces = static_cast<int>(example.toListRef().size())};
  return MapList(example, [&](const IValue& item) {
    IValue traced = TraceItem(*unpack, item, place, is_written);
    ++place.piece;
    return traced.isTensor() ? traced : ExampleOf(traced);
  });
}

void OperatorRecording::Run(std::vector<IValue>& stack) {
  const auto first = stack.end() - schema_->arguments.size();
  std::vector<IValue> values(std::make_move_iterator(first),
                             std::make_move_iterator(stack.end()));
  stack.erase(first, stack.end());
  if (schema_->base_name == kSetDataCheck && values[0].is(values[1])) {
    stack.emplace_back(true);
    return;
  }
  RevealArguments(values);
  AppendNode(values);
  PrepareWrites(values);
  FixRank();
  if (trace_.path()->is_logged) {
    recorder_.log().Add(*schema_, /*may_be_cached=*/!varies_,
                        node_->origin.location);
  }
  if (!schema_->name.starts_with("aten.")) RequireTrueNumbers();
  try {
    Compute(values);
  } catch (const std::exception& error) {
    RequireTrueNumbers();
    trace_.NoteError(ir::MessageOf(error));
    throw;
  }
  // A weight that is cast to what it is stays itself, so storing it changes
  // nothing.
  const bool is_idle_cast = schema_->base_name == "aten.to" &&
                            values[0].toTensor().is_same(tensors_[0].given);
  if (is_idle_cast || AsksAboutDTypes(*schema_)) {
    node_->Erase();
    stack.push_back(std::move(values[0]));
    return;
  }
  if (borrows_memory_) recorder_.Protect(values[0].toTensor(), "a NumPy array");
  const std::vector<c10::Argument>& declared =
      schema_->handle->schema().returns();
  for (size_t i = 0; i < declared.size(); ++i) {
    IValue result = TraceResult(declared[i], values[i]);
    if (const auto number = recorder_.SymbolicNumberOf(result);
        number && !TakesSymbolic(*declared[i].real_type())) {
      result = ir::ToIValue(trace_.Fix(*number));
    }
    stack.push_back(std::move(result));
  }
}

}  // namespace wick::capture
