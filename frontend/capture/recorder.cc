#include "frontend/capture/recorder.h"

#include <utility>

#include "ATen/ScalarOps.h"
#include "ATen/autocast_mode.h"
#include "ATen/core/dispatch/Dispatcher.h"
#include "absl/strings/str_cat.h"
#include "frontend/capture/journal.h"
#include "frontend/capture/operator_recording.h"
#include "frontend/capture/tidy.h"
#include "frontend/capture/traced_number.h"
#include "frontend/capture/traced_tensor.h"
#include "ir/diagnostic.h"
#include "ir/lists.h"
#include "ir/module_calls.h"
#include "ir/support/status_macros.h"
#include "ir/tensors.h"
#include "ir/verifier.h"
#include "torch/library.h"

namespace wick::capture {
namespace {

thread_local Recorder* current_recorder = nullptr;

void RecordOrRun(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                 torch::jit::Stack* stack) {
  // Under `vmap` or `grad`, the transform comes back here with operators on
  // plain tensors.
  if (keys.has(c10::DispatchKey::FuncTorchDynamicLayerBackMode)) {
    const c10::DispatchKeySet below(c10::DispatchKeySet::FULL_AFTER,
                                    kRecordingKey);
    return op.redispatchBoxed(keys & below, stack);
  }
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
}

TORCH_LIBRARY_IMPL(_, DeferredInit, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<&RecordOrRun>());
}

ir::Function& AddFunction(ir::Program& program, std::string name) {
  return *program.functions.emplace_back(
      std::make_unique<ir::Function>(std::move(name)));
}

void RemoveUnusedConstants(ir::Program& program) {
  absl::flat_hash_set<std::string_view> used;
  for (const ir::WeightKey& key : program.keys) used.insert(key.weight);
  for (const auto& [name, state] : program.states) {
    if (state.initial_weight) used.insert(*state.initial_weight);
  }
  for (const ir::Node* node :
       ir::CollectPreOrder(program.functions[0]->body())) {
    if (node->kind() == ir::NodeKind::kParam) used.insert(node->name());
  }
  std::erase_if(program.weights,
                [&](const auto& entry) { return !used.contains(entry.first); });
}

}  // namespace

Recorder::Recorder(Host& host, std::string method, bool refuses_leftovers)
    : host_(host),
      trace_(
          AddFunction(program_, std::move(method)),
          [&host] { return host.Locate(); },
          [&host](const Question& question) { return host.Ask(question); }),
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

void Recorder::NameConstant(std::string name, const at::Tensor& tensor) {
  attributes_.try_emplace(tensor.unsafeGetTensorImpl(),
                          Outsider{tensor, std::move(name)});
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

const std::string* Recorder::ProtectedName(const at::Tensor& example) const {
  if (!example.has_storage()) return nullptr;
  const auto found =
      outside_storages_.find(example.storage().unsafeGetStorageImpl());
  return found == outside_storages_.end() ? nullptr : &found->second.name;
}

at::Tensor Recorder::InternLiteral(const at::Tensor& literal) {
  at::Tensor copy = literal.detach().clone();
  if (!copy.is_cpu() || !copy.is_contiguous()) return copy;
  const std::string key = absl::StrCat(
      ir::StaticTypeOf(copy).value_or(ir::Type()).ToString(),
      std::string_view(static_cast<const char*>(copy.const_data_ptr()),
                       copy.nbytes()));
  return literals_.try_emplace(key, std::move(copy)).first->second;
}

Recorder::Outsider& Recorder::OutsiderFor(const at::Tensor& tensor,
                                          const std::string& name) {
  if (!outsiders_.contains(tensor.unsafeGetTensorImpl())) {
    const ir::Type type =
        tensor.is_nested()
            ? TypeOf(tensor, {})
            : TypeOf(tensor, {tensor.sizes().begin(), tensor.sizes().end()});
    outsiders_[tensor.unsafeGetTensorImpl()] = {
        tensor,
        program_.AddWeight(name, {type, ir::ShareWeight(tensor)->data})};
    Protect(tensor, "a tensor that was made before the call");
  }
  return outsiders_.at(tensor.unsafeGetTensorImpl());
}

ir::Value* Recorder::ValueOf(const at::Tensor& tensor, const Path* viewer) {
  if (const TracedTensor* traced = TracedTensor::Of(tensor)) {
    ir::Value* value = traced->value(viewer);
    return value != nullptr ? value : ValueOf(traced->example());
  }
  std::string name;
  if (!outsiders_.contains(tensor.unsafeGetTensorImpl())) {
    const ir::ModuleCall* call = trace_.Here().call;
    const auto attribute = attributes_.find(tensor.unsafeGetTensorImpl());
    name = attribute != attributes_.end()
               ? attribute->second.weight
               : ir::JoinPath(call ? call->path : "", "constant");
  }
  Outsider& outsider = OutsiderFor(tensor, name);
  if (const auto state =
          taken_over_.find(tensor.storage().unsafeGetStorageImpl());
      state != taken_over_.end()) {
    trace_.Refuse(
        "the model reaches memory that it writes under a second name",
        absl::StrCat("this tensor shares memory with the state '",
                     state->second, "'"),
        "keep one attribute for that tensor, and take views of it as the model "
        "runs");
  }
  if (outsider.value == nullptr) {
    outsider.value = trace_.AppendParam(outsider.weight)
                         ->AddResult(program_.weights.at(outsider.weight).type);
    const std::string stem =
        outsider.weight.substr(0, outsider.weight.find('#'));
    outsider.value->set_name(stem.substr(stem.rfind('.') + 1));
  }
  return outsider.value;
}

std::optional<Number> Recorder::SymbolicNumberOf(const c10::IValue& value,
                                                 const Path* viewer) {
  c10::SymNode node;
  if (value.isSymInt()) node = value.toSymInt().toSymNode();
  if (value.isSymFloat()) node = value.toSymFloat().toSymNodeImpl();
  if (value.isSymBool()) node = value.toSymBool().toSymNodeImpl();
  if (value.isTensor() &&
      value.toTensor().unsafeGetTensorImpl()->is_wrapped_number()) {
    node = host_.NumberBehind(value.toTensor());
  }
  if (!node) return std::nullopt;
  return TracedNumber::Of(host_.Unwrap(std::move(node))).number(viewer);
}

Leaf Recorder::TakeLeaf(const c10::IValue& value, const Path& viewer) {
  const c10::impl::ExcludeDispatchKeyGuard beneath(kRecordingKey);
  if (const TracedList* list = TracedList::Behind(value)) {
    if (list->session->TraceHere() == nullptr)
      return TakeLeaf(list->leaf.example, viewer);
    trace_.RequireVisible(*list->path, viewer);
    return list->leaf;
  }
  if (value.isList()) {
    Leaf list{{}, ir::Type::List(ir::Type::None())};
    ir::Operand::List operands;
    std::vector<c10::IValue> examples;
    for (const c10::IValue& item : value.toListRef()) {
      Leaf leaf = TakeLeaf(item, viewer);
      operands.push_back(std::move(leaf.operand));
      examples.push_back(std::move(leaf.example));
      // Only `from_list` is given numbers of several types, and it ignores
      // this.
      const ir::Type& before = list.type.elements()[0];
      if (!before.is_number() || !leaf.type.is_number() ||
          before.kind() == leaf.type.kind()) {
        list.type = CommonType(
            list.type,
            ir::Type::List(item.isNone() ? ir::Type::Optional(leaf.type)
                                         : leaf.type));
      }
      list.is_protected |= leaf.is_protected;
    }
    return {std::move(operands), list.type, ir::ListOf(examples),
            list.is_protected};
  }
  if (const std::optional<Number> number = SymbolicNumberOf(value, &viewer)) {
    return {number->operand, ir::TypeOf(number->operand).value(),
            ir::ToIValue(number->example)};
  }
  if (!value.isTensor()) {
    const ir::Operand constant = ir::ToConstant(value).value();
    return {constant, ir::TypeOf(constant).value(), value};
  }
  ir::Value* tensor = ValueOf(value.toTensor(), &viewer);
  const TracedTensor* traced = TracedTensor::Of(value.toTensor());
  const at::Tensor& example =
      traced != nullptr ? traced->example() : value.toTensor();
  return {tensor, tensor->type(), example, ProtectedName(example) != nullptr};
}

ir::Type Recorder::Complete(const Leaf& leaf) {
  auto complete = [&](const ir::SizeExpr& size, int64_t example) {
    return size.is_known() ? size : trace_.symbols().AddSymbol(example);
  };
  if (leaf.type.kind() == ir::Type::Kind::kInt) {
    return ir::Type::Int(complete(leaf.type.int_value(), leaf.example.toInt()));
  }
  if (!leaf.type.is_tensor()) return leaf.type;
  std::vector<ir::SizeExpr> sizes = leaf.type.sizes();
  for (int d = 0; d < leaf.type.rank(); ++d) {
    sizes[d] = complete(sizes[d], leaf.example.toTensor().size(d));
  }
  return leaf.type.WithSizes(std::move(sizes));
}

c10::IValue Recorder::Give(Leaf leaf) {
  const c10::impl::ExcludeDispatchKeyGuard beneath(kRecordingKey);
  if (leaf.example.isList()) {
    if (const auto* items = leaf.operand.As<ir::Operand::List>()) {
      leaf.operand = trace_.Append(ir::NodeKind::kPrimitive, "list", *items)
                         ->AddResult(leaf.type);
    }
    c10::IValue list = TracedList::ToIValue(std::move(leaf));
    if (const c10::IValue& item = list.toListRef()[0]; item.isTensor()) {
      host_.Present(item.toTensor());
    }
    return list;
  }
  if (leaf.operand.is_constant()) return ir::ToIValue(leaf.operand);
  ir::Value* value = leaf.operand.value();
  if (!value->type().is_tensor() && !value->type().is_number()) {
    // Only the program's results are typed this loosely, and nothing computes
    // on them.
    return MakeTraced(ir::ListToTensor({}, at::kFloat), value, /*varies=*/true);
  }
  if (!leaf.example.isTensor()) {
    return TracedNumber::ToIValue(
        {value, ir::ToConstant(leaf.example).value()});
  }
  trace_.Learn(value->type());
  at::Tensor example = leaf.example.toTensor();
  if (leaf.is_protected && ProtectedName(example) == nullptr) {
    Protect(example = example.clone(), "what is a weight on some path");
  }
  return MakeTraced(example, value, /*varies=*/true);
}

void Recorder::AddInput(const std::string& path, const c10::IValue& example) {
  ir::Value* value = program_.functions[0]->body().AddArgument(
      example.isTensor() ? TypeOf(example.toTensor(), {})
                         : trace_.TypeFor(ir::ToConstant(example).value()));
  value->set_name(path);
  // Read now, so that later questions about these sizes refer to the inputs.
  for (int d = 0; d < value->type().rank(); ++d) {
    trace_.SizeOf(value, d, example.toTensor().size(d));
  }
}

c10::IValue Recorder::SupplyInput(size_t index, const c10::IValue& example) {
  const c10::impl::ExcludeDispatchKeyGuard beneath(kRecordingKey);
  ir::Value* value = program_.functions[0]->body().arguments().at(index);
  const ir::Type& type = value->type();
  if (example.isInt())
    trace_.symbols().Set(*type.int_value().symbol(), example.toInt());
  if (!example.isTensor())
    return TracedNumber::ToIValue({value, ir::ToConstant(example).value()});
  const at::Tensor& tensor = example.toTensor();
  for (int d = 0; d < type.rank(); ++d) {
    trace_.symbols().Set(*type.sizes()[d].symbol(), tensor.size(d));
  }
  // The next path must not find its shape changed.
  return MakeTraced(trace_.path()->outer ? tensor.detach() : tensor, value,
                    /*varies=*/true);
}

void Recorder::EnterModule(const std::string& path, ir::Tree arguments,
                           const std::vector<c10::IValue>& leaves) {
  std::vector<ir::WeakValue> values;
  values.reserve(leaves.size());
  for (const c10::IValue& leaf : leaves)
    values.emplace_back(TakeLeaf(leaf, *trace_.path()).operand.value());
  ir::ModuleCall& call = trace_.EnterModule(path);
  call.arguments = std::move(arguments);
  call.leaves = std::move(values);
  if (!c10::GradMode::is_enabled())
    call.metadata[ir::call_note::kNoGrad] = true;
  const auto tensor = std::ranges::find_if(leaves, &c10::IValue::isTensor);
  const c10::DeviceType device =
      tensor == leaves.end() ? c10::kCPU : tensor->toTensor().device().type();
  if (at::autocast::is_autocast_available(device) &&
      at::autocast::is_autocast_enabled(device)) {
    call.metadata[ir::call_note::kAutocast] =
        ir::ToDType(at::autocast::get_autocast_dtype(device)).value();
  }
}

void Recorder::ExitModule(ir::Tree result,
                          const std::vector<c10::IValue>& leaves,
                          ir::Metadata notes) {
  ir::ModuleCall& call = trace_.ExitModule();
  call.metadata.merge(notes);
  call.result = std::move(result);
  for (const c10::IValue& leaf : leaves)
    call.leaves.emplace_back(TakeLeaf(leaf, *trace_.path()).operand.value());
}

at::Tensor Recorder::TwinOf(const at::Tensor& tensor) {
  const c10::impl::ExcludeDispatchKeyGuard beneath(kRecordingKey);
  const TracedTensor* traced = TracedTensor::Of(tensor);
  ir::Value* value = traced != nullptr ? traced->value() : nullptr;
  if (value == nullptr) return tensor;
  ir::Value* same = trace_.Append(ir::NodeKind::kPrimitive, "same", {value})
                        ->AddResult(value->type());
  return MakeTraced(traced->example(), same, traced->varies());
}

void Recorder::Record(const c10::OperatorHandle& op,
                      std::vector<c10::IValue>& stack) {
  const c10::impl::ExcludeDispatchKeyGuard beneath(kRecordingKey);
  if (session_->is_paused) return RunPaused(op, stack);
  OperatorRecording(*this, op).Run(stack);
}

void Recorder::RunPaused(const c10::OperatorHandle& op,
                         std::vector<c10::IValue>& stack) {
  const ir::OperatorSchema& schema = ir::SchemaOf(op);
  const Path& path = *trace_.path();
  const size_t first = stack.size() - schema.arguments.size();
  for (size_t i = 0; path.journal && i < schema.arguments.size(); ++i) {
    if (!schema.arguments[i].is_written) continue;
    ExampleOf(stack[first + i]).visit([&](const c10::IValue& item) {
      if (item.isTensor()) path.journal->BeforeWrite(item.toTensor());
      return false;
    });
  }
  for (c10::IValue& argument : std::span(stack).subspan(first)) {
    if (!argument.isTensor()) continue;
    if (const std::optional<Number> number = SymbolicNumberOf(argument)) {
      argument = at::native::wrapped_scalar_tensor(
          ir::ToIValue(number->example).toScalar());
    }
  }
  if (path.is_logged) log_.Add(schema);
  const c10::NoGradGuard no_grad;
  RunOnExamples(op, stack);
}

absl::StatusOr<ir::Program> Recorder::Finish(
    ir::Method method, const std::vector<c10::IValue>& results) {
  ir::Function& function = *program_.functions[0];
  std::vector<ir::Operand> operands;
  for (const c10::IValue& result : results) {
    Leaf leaf = TakeLeaf(result, *trace_.path());
    function.result_types.push_back(std::move(leaf.type));
    operands.push_back(std::move(leaf.operand));
  }
  function.body().yield().set_operands(std::move(operands));
  function.body().yield().origin = trace_.Here();
  Stop();
  WICK_RETURN_IF_ERROR(trace_.path()->refusal);
  WICK_RETURN_IF_ERROR(trace_.path()->caught_error);
  if (session_->used_on_another_thread) {
    return absl::UnimplementedError(
        "the model hands tensors to another thread, where they cannot be "
        "recorded; do that work "
        "on the calling thread");
  }
  Tidy(function, call_aliases_);
  RemoveUnusedConstants(program_);
  method.name = method.function = function.name();
  program_.methods.push_back(std::move(method));
  WICK_RETURN_IF_ERROR(ir::Verify(program_));
  return std::move(program_);
}

}  // namespace wick::capture
