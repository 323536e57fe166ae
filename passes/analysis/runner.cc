#include "passes/analysis/runner.h"

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <utility>

#include "ATen/Context.h"
#include "absl/cleanup/cleanup.h"
#include "c10/core/GradMode.h"
#include "ir/alias_analysis.h"
#include "ir/checkpoint/binding.h"
#include "ir/support/status_macros.h"
#include "runtime/arguments.h"

namespace wick::analysis {
namespace {

using StorageCopies = std::map<const c10::StorageImpl*, at::Tensor>;

// Inputs that share memory go on sharing it.
c10::IValue CopyOf(const c10::IValue& input, StorageCopies& copies) {
  if (input.isList()) {
    const c10::impl::GenericList list = input.toList().copy();
    for (size_t i = 0; i < list.size(); ++i) {
      list.set(i, CopyOf(list.get(i), copies));
    }
    return list;
  }
  if (!input.isTensor() || !input.toTensor().has_storage()) return input;
  const at::Tensor& tensor = input.toTensor();
  at::Tensor& bytes = copies[tensor.storage().unsafeGetStorageImpl()];
  if (!bytes.defined()) {
    bytes = tensor.new_empty({0}, c10::kByte).set_(tensor.storage()).clone();
  }
  return tensor.new_empty({0}).set_(bytes.storage(), tensor.storage_offset(),
                                    tensor.sizes(), tensor.strides());
}

// The default generators of the CPU, and of the devices where a program runs.
std::vector<at::Generator> GeneratorsOf(const ir::Program& program,
                                        const ModuleOptions& options) {
  std::set<std::string> devices = {"cpu"};
  if (options.device) {
    devices.insert(options.device->str());
  } else {
    for (const auto& function : program.functions) {
      for (const ir::Node* node : ir::CollectPreOrder(function->body())) {
        for (const ir::Value* result : node->results()) {
          if (result->type().is_tensor())
            devices.insert(result->type().device());
        }
      }
    }
  }
  devices.erase("meta");
  std::vector<at::Generator> generators;
  generators.reserve(devices.size());
  for (const std::string& device : devices) {
    generators.push_back(
        at::globalContext().defaultGenerator(c10::Device(device)));
  }
  return generators;
}

void SwapState(at::Generator& generator, at::Tensor& state) {
  const std::lock_guard lock(generator.mutex());
  generator.set_state(std::exchange(state, generator.get_state()));
}

}  // namespace

Examples::Batch Examples::BatchOf(std::vector<c10::IValue> arguments,
                                  Keywords keywords) {
  return [arguments = std::move(arguments), keywords = std::move(keywords)](
             const ir::Program&,
             const ir::Method& method) -> absl::StatusOr<Values> {
    WICK_ASSIGN_OR_RETURN(const runtime::Arguments flat,
                          runtime::FlattenArguments(arguments, keywords));
    return runtime::BindArguments(method, flat);
  };
}

Examples Examples::Of(std::vector<Batch> batches) {
  return {[batches = std::move(batches), given = size_t{0}]() mutable {
    return given < batches.size() ? batches[given++] : Batch();
  }};
}

absl::StatusOr<Examples::Batch> FirstBatch(const Examples& examples) {
  if (Examples::Batch batch = examples.next ? examples.next() : nullptr) {
    return batch;
  }
  return absl::InvalidArgumentError("there is no batch to run the program on");
}

Runner::Runner(Module module, const ir::Method& method)
    : module_(std::move(module)), method_(&method) {
  const ir::Function& function =
      *module_.program().FindFunction(method.function);
  const ir::AliasAnalysis aliases(function);
  writes_inputs_ = std::ranges::any_of(
      function.body().arguments(),
      [&](const ir::Value* argument) { return aliases.IsWritten(argument); });
}

absl::StatusOr<Runner> Runner::For(const ir::Program& program,
                                   const ir::Method& method,
                                   const Examples& examples) {
  WICK_RETURN_IF_ERROR(ir::RequireBound(program));
  ModuleOptions options = examples.options;
  options.gradients = false;
  // It owns nothing, so that the nodes that run are the caller's.
  std::shared_ptr<const ir::Program> borrowed(std::shared_ptr<void>(),
                                              &program);
  WICK_ASSIGN_OR_RETURN(Module module,
                        Module::Create(std::move(borrowed), options));
  Runner runner(std::move(module), method);
  runner.generators_ = GeneratorsOf(program, options);
  for (at::Generator& generator : runner.generators_) {
    const std::lock_guard lock(generator.mutex());
    at::Generator own = generator.clone();
    if (examples.seed) own.set_current_seed(*examples.seed);
    runner.random_states_.push_back(own.get_state());
  }
  return runner;
}

absl::StatusOr<Values> Runner::InputsOf(const Examples::Batch& batch) const {
  WICK_ASSIGN_OR_RETURN(Values inputs, batch(module_.program(), *method_));
  if (!writes_inputs_) return inputs;
  const c10::NoGradGuard no_grad;
  StorageCopies copies;
  for (c10::IValue& input : inputs) input = CopyOf(input, copies);
  return inputs;
}

absl::StatusOr<Values> Runner::Run(const Values& inputs,
                                   runtime::Observer* observer) {
  const auto swap_states = [&] {
    for (size_t i = 0; i < generators_.size(); ++i) {
      SwapState(generators_[i], random_states_[i]);
    }
  };
  swap_states();
  const absl::Cleanup restore = swap_states;
  const c10::NoGradGuard no_grad;
  const runtime::ObserveNextCall observe(observer);
  return module_.CallFlat(inputs, {method_->name});
}

std::vector<at::Tensor> TensorsIn(const c10::IValue& value) {
  std::vector<at::Tensor> tensors;
  for (const c10::IValue& item :
       value.isList() ? value.toListRef() : c10::ArrayRef(value)) {
    if (item.isTensor() && item.toTensor().defined()) {
      tensors.push_back(item.toTensor());
    }
  }
  return tensors;
}

}  // namespace wick::analysis
