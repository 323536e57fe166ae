#include "frontend/capture/recorder.h"

#include <utility>

#include "ATen/core/dispatch/Dispatcher.h"
#include "absl/strings/str_cat.h"
#include "frontend/capture/operator_recording.h"
#include "frontend/capture/tidy.h"
#include "frontend/capture/traced_number.h"
#include "frontend/capture/traced_tensor.h"
#include "ir/diagnostic.h"
#include "ir/support/status_macros.h"
#include "ir/tensors.h"
#include "ir/verifier.h"
#include "torch/library.h"

namespace wick::capture {
namespace {

thread_local Recorder* current_recorder = nullptr;

void RecordOrRun(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  OperatorLog* log = OperatorLog::Current();
  // The profiler's marks are operators too, but no part of the model.
  if (current_recorder != nullptr && log == nullptr &&
      !op.schema().name().starts_with("profiler::")) {
    return current_recorder->Record(op, *stack);
  }
  if (log == nullptr) return RunOnExamples(op, *stack);
  log->Add(ir::SchemaOf(op));
  const c10::NoGradGuard no_grad;
  RunOnExamples(op, *stack);
  if (!stack->empty() && stack->back().isTensor() &&
      stack->back().toTensor().is_nested()) {
    log->NoteNestedTensor();
  }
}

TORCH_LIBRARY_IMPL(_, DeferredInit, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<&RecordOrRun>());
}

ir::Function& AddForward(ir::Program& program) {
  return *program.functions.emplace_back(
      std::make_unique<ir::Function>("forward"));
}

void RemoveUnusedConstants(ir::Program& program) {
  absl::flat_hash_set<std::string_view> used;
  for (const ir::WeightKey& key : program.keys) used.insert(key.weight);
  for (const ir::Node* node :
       ir::CollectPreOrder(program.functions[0]->body())) {
    if (node->kind() == ir::NodeKind::kParam) used.insert(node->name());
  }
  std::erase_if(program.weights,
                [&](const auto& entry) { return !used.contains(entry.first); });
}

}  // namespace

Recorder::Recorder(Host& host, bool refuses_leftovers)
    : host_(host),
      trace_(AddForward(program_), [&host] { return host.Locate(); }),
      session_(std::make_shared<Session>()) {
  TORCH_CHECK(current_recorder == nullptr, "this thread is recording already");
  session_->trace = &trace_;
  session_->refuses_leftovers = refuses_leftovers;
  Session::Current() = session_;
  current_recorder = this;
  recording_.emplace(kRecordingKey);
}

Recorder::~Recorder() { Stop(); }

Recorder* Recorder::Current() { return current_recorder; }

void Recorder::Stop() {
  if (session_->trace.exchange(nullptr) == nullptr) return;
  recording_.reset();
  current_recorder = nullptr;
  Session::Current() = nullptr;
  const std::lock_guard lock(session_->mutex);
  for (TracedTensor* tensor : session_->tensors) tensor->Retire();
}

void Recorder::AddModule(ir::ModuleInfo module) {
  program_.modules.push_back(std::move(module));
}

void Recorder::AddWeight(const std::string& key, ir::WeightKey::Kind kind,
                         const at::Tensor& tensor) {
  if (!outsiders_.contains(tensor.unsafeGetTensorImpl())) {
    absl::StatusOr<ir::Weight> weight = ir::ShareWeight(tensor);
    // Using such a tensor is refused; merely having it is not.
    if (!weight.ok() || tensor.key_set().has(c10::DispatchKey::Python) ||
        TracedTensor::Of(tensor)) {
      return;
    }
    outsiders_[tensor.unsafeGetTensorImpl()] = {
        tensor, program_.AddWeight(key, *weight)};
    Protect(tensor, ir::SelfPath(key));
  }
  program_.keys.push_back(
      {key, kind, outsiders_.at(tensor.unsafeGetTensorImpl()).weight});
}

ir::Type Recorder::TypeOf(const at::Tensor& example,
                          const std::vector<ir::SizeExpr>& guesses) {
  absl::StatusOr<ir::Type> plain = ir::StaticTypeOf(example);
  if (plain.ok() && (!example.has_storage() ||
                     example.key_set().has(c10::DispatchKey::Python))) {
    plain = absl::UnimplementedError(
        "a program cannot hold a tensor subclass, or a tensor under vmap or "
        "grad");
  }
  if (!plain.ok()) {
    trace_.Refuse("the model uses a kind of tensor that cannot be captured",
                  plain.status().message(), "use plain dense tensors here");
  }
  std::vector<ir::SizeExpr> sizes;
  sizes.reserve(example.dim());
  for (int64_t d = 0; d < example.dim(); ++d) {
    sizes.push_back(
        trace_.SizeFor(guesses.empty() ? ir::SizeExpr::Unknown() : guesses[d],
                       example.size(d)));
  }
  ir::Type type = plain->WithSizes(std::move(sizes));
  trace_.Learn(type);
  return type;
}

at::Tensor Recorder::MakeTraced(const at::Tensor& example, ir::Value* value,
                                bool varies) {
  at::Tensor traced = TracedTensor::Make(example, value, varies);
  host_.Present(traced);
  return traced;
}

void Recorder::Protect(const at::Tensor& tensor, std::string name) {
  outside_storages_.try_emplace(tensor.storage().unsafeGetStorageImpl(),
                                Protected{tensor.storage(), std::move(name)});
}

ir::Value* Recorder::ValueOf(const at::Tensor& tensor) {
  if (const TracedTensor* traced = TracedTensor::Of(tensor)) {
    return traced->value() ? traced->value() : ValueOf(traced->example());
  }
  if (!outsiders_.contains(tensor.unsafeGetTensorImpl())) {
    const ir::Type type =
        tensor.is_nested()
            ? TypeOf(tensor, {})
            : TypeOf(tensor, {tensor.sizes().begin(), tensor.sizes().end()});
    const ir::ModuleCall* call = trace_.Here().call;
    const std::string name = ir::JoinPath(call ? call->path : "", "constant");
    outsiders_[tensor.unsafeGetTensorImpl()] = {
        tensor,
        program_.AddWeight(name, {type, ir::ShareWeight(tensor)->data})};
    Protect(tensor, "a tensor that was made before the call");
  }
  Outsider& outsider = outsiders_.at(tensor.unsafeGetTensorImpl());
  if (outsider.value == nullptr) {
    outsider.value = trace_.Append(ir::NodeKind::kParam, outsider.weight, {})
                         ->AddResult(program_.weights.at(outsider.weight).type);
    const std::string stem =
        outsider.weight.substr(0, outsider.weight.find('#'));
    outsider.value->set_name(stem.substr(stem.rfind('.') + 1));
  }
  return outsider.value;
}

std::optional<Number> Recorder::SymbolicNumberOf(const c10::IValue& value) {
  c10::SymNode node;
  if (value.isSymInt()) node = value.toSymInt().toSymNode();
  if (value.isSymFloat()) node = value.toSymFloat().toSymNodeImpl();
  if (value.isSymBool()) node = value.toSymBool().toSymNodeImpl();
  if (value.isTensor() &&
      value.toTensor().unsafeGetTensorImpl()->is_wrapped_number()) {
    node = host_.NumberBehind(value.toTensor());
  }
  if (!node) return std::nullopt;
  return TracedNumber::Of(host_.Unwrap(std::move(node))).number();
}

ir::Operand Recorder::LeafOperand(const c10::IValue& leaf) {
  if (std::optional<Number> number = SymbolicNumberOf(leaf))
    return number->operand;
  if (leaf.isTensor()) return ValueOf(leaf.toTensor());
  return ir::ToConstant(leaf).value();
}

c10::IValue Recorder::AddInput(const std::string& path,
                               const c10::IValue& example) {
  ir::Region& body = program_.functions[0]->body();
  if (!example.isTensor()) {
    const ir::Operand number = ir::ToConstant(example).value();
    ir::Value* value = body.AddArgument(trace_.TypeFor(number));
    value->set_name(path);
    return TracedNumber::ToIValue({value, number});
  }
  ir::Value* value = body.AddArgument(TypeOf(example.toTensor(), {}));
  value->set_name(path);
  // Read now, so that later questions about these sizes refer to the inputs.
  for (int d = 0; d < value->type().rank(); ++d) {
    trace_.SizeOf(value, d, example.toTensor().size(d));
  }
  return MakeTraced(example.toTensor(), value, /*varies=*/true);
}

void Recorder::EnterModule(const std::string& path, ir::Tree arguments,
                           const std::vector<c10::IValue>& leaves) {
  std::vector<ir::WeakValue> values;
  values.reserve(leaves.size());
  for (const c10::IValue& leaf : leaves)
    values.emplace_back(LeafOperand(leaf).value());
  ir::ModuleCall& call = trace_.EnterModule(path);
  call.arguments = std::move(arguments);
  call.leaves = std::move(values);
}

void Recorder::ExitModule(ir::Tree result,
                          const std::vector<c10::IValue>& leaves) {
  ir::ModuleCall& call = trace_.ExitModule();
  call.result = std::move(result);
  for (const c10::IValue& leaf : leaves)
    call.leaves.emplace_back(LeafOperand(leaf).value());
}

void Recorder::Record(const c10::OperatorHandle& op,
                      std::vector<c10::IValue>& stack) {
  const c10::impl::ExcludeDispatchKeyGuard beneath(kRecordingKey);
  OperatorRecording(*this, op).Run(stack);
}

absl::StatusOr<ir::Program> Recorder::Finish(
    ir::Method method, const std::vector<c10::IValue>& results) {
  ir::Function& function = *program_.functions[0];
  std::vector<ir::Operand> operands;
  for (const c10::IValue& result : results) {
    function.result_types.push_back(
        *ir::TypeOf(operands.emplace_back(LeafOperand(result))));
  }
  function.body().yield().set_operands(std::move(operands));
  function.body().yield().origin = trace_.Here();
  Stop();
  WICK_RETURN_IF_ERROR(trace_.refusal());
  WICK_RETURN_IF_ERROR(trace_.caught_error());
  if (session_->used_on_another_thread) {
    return absl::UnimplementedError(
        "the model hands tensors to another thread, where they cannot be "
        "recorded; do that work "
        "on the calling thread");
  }
  Tidy(function);
  RemoveUnusedConstants(program_);
  method.function = function.name();
  program_.methods.push_back(std::move(method));
  WICK_RETURN_IF_ERROR(ir::Verify(program_));
  return std::move(program_);
}

}  // namespace wick::capture
