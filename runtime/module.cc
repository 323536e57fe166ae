#include "runtime/module.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <set>

#include "ATen/CPUGeneratorImpl.h"
#include "absl/strings/str_cat.h"
#include "c10/core/GradMode.h"
#include "ir/file.h"
#include "ir/support/spelling.h"
#include "ir/support/status_macros.h"
#include "ir/tensors.h"
#include "ir/verifier.h"
#include "runtime/arguments.h"
#include "runtime/call_modes.h"
#include "runtime/code.h"
#include "runtime/interpreter.h"
#include "runtime/own_generator.h"
#include "runtime/setup.h"
#include "runtime/stopping.h"

namespace wick {
namespace {

using runtime::FindMethod;
using runtime::Stack;
using runtime::WithoutThrowing;

absl::StatusOr<Stack> Bind(const ir::Method& method,
                           const std::vector<c10::IValue>& positional,
                           const Keywords& keywords) {
  WICK_ASSIGN_OR_RETURN(runtime::Arguments arguments,
                        runtime::FlattenArguments(positional, keywords));
  return runtime::BindArguments(method, arguments);
}

bool Holds(const ir::Type& type, const c10::IValue& value,
           const runtime::DeviceMap& devices) {
  using Kind = ir::Type::Kind;
  auto holds_item = [&](const c10::IValue& item) {
    return Holds(type.elements()[0], item, devices);
  };
  if (type.kind() == Kind::kOptional)
    return value.isNone() || holds_item(value);
  if (type.kind() == Kind::kList)
    return value.isList() && std::ranges::all_of(value.toListRef(), holds_item);
  if (!value.isTensor()) {
    const absl::StatusOr<ir::Operand> constant = ir::ToConstant(value);
    return constant.ok() &&
           type.Accepts(ir::TypeOf(*constant).value_or(ir::Type()));
  }
  const absl::StatusOr<ir::Type> own = ir::StaticTypeOf(value.toTensor());
  if (!own.ok() || !type.is_tensor()) return own.ok() && type.Accepts(*own);
  return value.toTensor().device() == devices.Map(type.device()) &&
         type.Accepts(
             ir::Type::Tensor(own->dtype(), own->sizes(), type.device()));
}

c10::IValue CopyOf(const c10::IValue& input) {
  if (input.isTensor()) return input.toTensor().detach().clone();
  if (!input.isList()) return input;
  const c10::impl::GenericList list = input.toList().copy();
  for (size_t i = 0; i < list.size(); ++i) list.set(i, CopyOf(list.get(i)));
  return list;
}

}  // namespace

struct Module::Shared : runtime::Setup {
  std::vector<runtime::Code> functions;
  std::vector<runtime::CallModes> modes;  // For each function.
};

struct Module::State {
  std::timed_mutex turn;
  Stack values;
};

Module::Module(std::shared_ptr<const Shared> shared)
    : shared_(std::move(shared)), state_(std::make_unique<State>()) {}
Module::Module(Module&&) noexcept = default;
Module& Module::operator=(Module&&) noexcept = default;
Module::~Module() = default;

absl::StatusOr<Module> Module::Load(const std::string& path,
                                    const ModuleOptions& options) {
  WICK_ASSIGN_OR_RETURN(ir::Program program,
                        ir::Load(path, {.allow_unsafe_operators =
                                            options.allow_unsafe_operators}));
  return Create(std::make_shared<ir::Program>(std::move(program)), options);
}

absl::StatusOr<Module> Module::Create(
    std::shared_ptr<const ir::Program> program, const ModuleOptions& options) {
  return WithoutThrowing([&]() -> absl::StatusOr<Module> {
    const c10::NoGradGuard no_grad;
    WICK_ASSIGN_OR_RETURN(runtime::Setup setup,
                          runtime::Setup::For(std::move(program), options));
    auto shared = std::make_shared<Shared>(std::move(setup));
    WICK_ASSIGN_OR_RETURN(shared->functions,
                          runtime::Compile(*shared->program, shared->devices));
    for (const auto& function : shared->program->functions) {
      shared->modes.emplace_back(*shared->program, *function,
                                 shared->device.type(), options.gradients);
    }
    return Instantiate(std::move(shared));
  });
}

absl::StatusOr<Module> Module::Instantiate(
    std::shared_ptr<const Shared> shared) {
  Module module(std::move(shared));
  WICK_ASSIGN_OR_RETURN(module.state_->values, module.shared_->StartingState());
  return module;
}

absl::StatusOr<Module> Module::NewInstance() const {
  return WithoutThrowing([&] { return Instantiate(shared_); });
}

Keywords Module::GetState() const {
  const std::lock_guard turn(state_->turn);
  Keywords state;
  for (const auto& [name, declared] : program().states)
    state.emplace_back(name, state_->values[state.size()]);
  return state;
}

absl::Status Module::SetState(const Keywords& state) {
  const std::map<std::string, c10::IValue> given(state.begin(), state.end());
  Stack values;
  for (const auto& [name, declared] : program().states) {
    const auto found = given.find(name);
    if (found == given.end()) {
      return absl::InvalidArgumentError(
          absl::StrCat("the state '", name, "' is missing"));
    }
    if (!Holds(declared.type, found->second, shared_->devices)) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the state '", name, "' must be ", declared.type.ToString()));
    }
    values.push_back(found->second);
  }
  if (state.size() != values.size()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the program has ", values.size(), " states, not ", state.size()));
  }
  const std::lock_guard turn(state_->turn);
  state_->values = std::move(values);
  return absl::OkStatus();
}

absl::Status Module::ResetState() {
  WICK_ASSIGN_OR_RETURN(Module fresh, NewInstance());
  const std::lock_guard turn(state_->turn);
  state_->values = std::move(fresh.state_->values);
  return absl::OkStatus();
}

absl::StatusOr<Stack> Module::CallFlat(Stack inputs,
                                       const CallOptions& options) const {
  WICK_ASSIGN_OR_RETURN(const ir::Method* method,
                        FindMethod(program(), options.method));
  const auto& functions = program().functions;
  const auto function =
      std::ranges::find(functions, method->function, &ir::Function::name);
  const int index = static_cast<int>(function - functions.begin());
  return WithoutThrowing([&]() -> absl::StatusOr<Stack> {
    WICK_RETURN_IF_ERROR(
        runtime::CheckInputs(*method, **function, shared_->devices, inputs));
    if (!program().frozen)
      WICK_RETURN_IF_ERROR(ir::VerifyWeightData(program()));
    const runtime::StopScope stop(runtime::StopCheckFor(options));
    std::unique_lock turn(state_->turn, std::defer_lock);
    if (!program().states.empty())
      WICK_RETURN_IF_ERROR(runtime::TakeTurn(turn));
    const auto run = [&](Stack own) {
      shared_->BeginCall(options);
      return runtime::Interpret(shared_->functions, index, std::move(own),
                                state_->values);
    };
    return shared_->modes[index].Run(*method, std::move(inputs), state_->values,
                                     run);
  });
}

absl::StatusOr<c10::IValue> Module::Call(
    const std::vector<c10::IValue>& arguments, const Keywords& keywords,
    const CallOptions& options) const {
  WICK_ASSIGN_OR_RETURN(const ir::Method* method,
                        FindMethod(program(), options.method));
  return WithoutThrowing([&]() -> absl::StatusOr<c10::IValue> {
    WICK_ASSIGN_OR_RETURN(const runtime::Arguments given,
                          runtime::FlattenArguments(arguments, keywords));
    runtime::ContainerNumbers numbers;
    WICK_ASSIGN_OR_RETURN(Stack inputs,
                          runtime::BindArguments(*method, given, &numbers));
    WICK_ASSIGN_OR_RETURN(Stack outputs, CallFlat(std::move(inputs), options));
    return runtime::NestResult(method->result, outputs, given.containers,
                               numbers);
  });
}

absl::Status Module::WarmUp(const std::vector<c10::IValue>& arguments,
                            const Keywords& keywords,
                            const CallOptions& options) const {
  WICK_ASSIGN_OR_RETURN(const ir::Method* method,
                        FindMethod(program(), options.method));
  WICK_ASSIGN_OR_RETURN(const Module twin, NewInstance());
  return WithoutThrowing([&]() -> absl::Status {
    WICK_ASSIGN_OR_RETURN(Stack inputs, Bind(*method, arguments, keywords));
    for (c10::IValue& input : inputs) input = CopyOf(input);
    // Only a GPU's generator has to be put back.
    const runtime::OwnGenerator own(at::detail::createCPUGenerator());
    at::Generator generator = shared_->generator();
    std::unique_lock lock(generator.mutex());
    const at::Tensor random_state = generator.get_state();
    lock.unlock();
    const c10::NoGradGuard no_grad;
    absl::Status status = twin.CallFlat(std::move(inputs), options).status();
    lock.lock();
    generator.set_state(random_state);
    return status;
  });
}

absl::StatusOr<std::vector<at::Tensor>> Module::Parameters() const {
  WICK_ASSIGN_OR_RETURN(const auto named, NamedParameters());
  std::vector<at::Tensor> tensors;
  tensors.reserve(named.size());
  for (const auto& [name, tensor] : named) tensors.push_back(tensor);
  return tensors;
}

absl::StatusOr<std::vector<std::pair<std::string, at::Tensor>>>
Module::NamedParameters() const {
  if (program().frozen) {
    return absl::FailedPreconditionError(
        "an optimized program has no parameters, since its weights are folded; "
        "train the program from before `optimize`");
  }
  if (!shared_->gradients) {
    return absl::FailedPreconditionError(
        "this module's parameters get no gradients; make it with the option "
        "`.gradients = true`");
  }
  std::vector<std::pair<std::string, at::Tensor>> named;
  std::set<std::string> seen;
  for (const ir::WeightKey& key : program().keys) {
    using enum ir::WeightKey::Kind;
    const ir::Weight& weight = program().weights.at(key.weight);
    if ((key.kind == kParameter || key.kind == kFixedParameter) &&
        weight.data != nullptr && seen.insert(key.weight).second) {
      named.emplace_back(key.key, ir::ToTensor(weight));
    }
  }
  return named;
}

std::vector<std::string> Module::Methods() const {
  std::vector<std::string> names;
  for (const ir::Method& method : program().methods)
    names.push_back(method.name);
  return names;
}

absl::StatusOr<std::vector<Port>> Module::Inputs(
    std::string_view method) const {
  WICK_ASSIGN_OR_RETURN(const ir::Method* found, FindMethod(program(), method));
  const auto& arguments =
      program().FindFunction(found->function)->body().arguments();
  std::vector<Port> ports;
  for (std::string& path : found->InputPaths()) {
    ports.push_back({std::move(path), arguments[ports.size()]->type()});
  }
  return ports;
}

absl::StatusOr<std::vector<Port>> Module::Outputs(
    std::string_view method) const {
  WICK_ASSIGN_OR_RETURN(const ir::Method* found, FindMethod(program(), method));
  const auto& types = program().FindFunction(found->function)->result_types;
  std::vector<Port> ports;
  for (std::string& path : found->OutputPaths()) {
    ports.push_back({std::move(path), types[ports.size()]});
  }
  return ports;
}

absl::StatusOr<c10::IValue> Module::Metadata(const std::string& key) const {
  std::vector<std::string> keys;
  for (const auto& [name, value] : program().metadata) {
    if (name != key) {
      keys.push_back(name);
      continue;
    }
    return WithoutThrowing(
        [&]() -> absl::StatusOr<c10::IValue> { return ir::ToIValue(value); });
  }
  return absl::NotFoundError(absl::StrCat("the program has no metadata '", key,
                                          "'", DidYouMean(key, keys)));
}

const ir::Program& Module::program() const { return *shared_->program; }

}  // namespace wick
