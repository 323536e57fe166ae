#include "runtime/own_generator.h"

#include <algorithm>
#include <mutex>
#include <optional>
#include <utility>

#include "ATen/Context.h"
#include "ATen/DeviceAccelerator.h"
#include "ATen/core/dispatch/Dispatcher.h"
#include "torch/library.h"

namespace wick::runtime {
namespace {

using c10::DispatchKey;
using c10::DispatchKeySet;

// Every thread has this key, and it comes just before the backends. So capture,
// `vmap` and Python's modes all see the arguments as they were given.
constexpr DispatchKey kKey = DispatchKey::BackendSelect;

thread_local const at::Generator* own_generator = nullptr;

std::optional<size_t> FindGeneratorArgument(const c10::FunctionSchema& schema) {
  const std::vector<c10::Argument>& arguments = schema.arguments();
  const auto found =
      std::ranges::find(arguments, "generator", &c10::Argument::name);
  if (found == arguments.end()) return std::nullopt;
  return found - arguments.begin();
}

void SupplyGenerator(const c10::OperatorHandle& op, DispatchKeySet keys,
                     torch::jit::Stack* stack) {
  const std::optional<size_t> index = own_generator != nullptr
                                          ? FindGeneratorArgument(op.schema())
                                          : std::nullopt;
  if (index && keys.highestBackendKey() == c10::BackendComponent::CPUBit) {
    c10::IValue& argument =
        torch::jit::peek(*stack, *index, op.schema().arguments().size());
    if (argument.isNone() ||
        argument.toGenerator() ==
            at::globalContext().defaultGenerator(at::kCPU)) {
      argument = *own_generator;
    }
  }
  op.redispatchBoxed(keys & DispatchKeySet(DispatchKeySet::FULL_AFTER, kKey),
                     stack);
}

// On the CPU, dropout, the factories and all else that draws end in an operator
// that takes a generator and no device.
void RegisterKernels() {
  // Never deleted: to take a kernel away is not safe while other threads call
  // it.
  static torch::Library* const aten = new torch::Library(
      torch::Library::IMPL, "aten", kKey, __FILE__, __LINE__);
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    if (!name.name.starts_with("aten::")) continue;
    const std::optional<c10::OperatorHandle> op = dispatcher.findSchema(name);
    if (op && FindGeneratorArgument(op->schema()) &&
        !op->schema().argumentIndexWithName("device") &&
        !op->hasKernelForDispatchKey(kKey)) {
      aten->impl(c10::toString(name).c_str(),
                 torch::CppFunction::makeFromBoxedFunction<&SupplyGenerator>());
    }
  }
}

void Seed(at::Generator generator, uint64_t seed) {
  const std::lock_guard lock(generator.mutex());
  generator.set_current_seed(seed);
}

}  // namespace

OwnGenerator::OwnGenerator(at::Generator generator)
    : generator_(std::move(generator)), outer_(own_generator) {
  static std::once_flag once;
  std::call_once(once, RegisterKernels);
  own_generator = &generator_;
}

OwnGenerator::~OwnGenerator() { own_generator = outer_; }

at::Generator DefaultGenerator(c10::Device device) {
  if (device.is_cpu() && own_generator != nullptr) return *own_generator;
  return at::globalContext().defaultGenerator(device);
}

void SeedDefaultGenerators(uint64_t seed) {
  if (own_generator == nullptr) return at::manual_seed(seed);
  Seed(*own_generator, seed);
  const std::optional<c10::DeviceType> type = at::getAccelerator(false);
  const c10::DeviceIndex count = type ? at::accelerator::deviceCount() : 0;
  for (c10::DeviceIndex index = 0; type && index < count; ++index)
    Seed(DefaultGenerator(c10::Device(*type, index)), seed);
}

}  // namespace wick::runtime
