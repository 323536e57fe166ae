#include "frontend/capture/made_up_numbers.h"

#include <sys/mman.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "ATen/autocast_mode.h"
#include "ATen/core/dispatch/Dispatcher.h"
#include "ATen/ops/arange.h"
#include "ATen/ops/empty.h"
#include "ATen/ops/empty_strided.h"
#include "ATen/ops/full.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "ir/operators.h"
#include "ir/tensors.h"

namespace wick::capture {
namespace {

using c10::IValue;
using Stack = std::vector<IValue>;

// In elements.
constexpr int64_t kLargestFilled = int64_t{1} << 14;
// Higher, so that a loop which waits for an activation to shrink sees it do so.
constexpr int64_t kLargestFilledResult = int64_t{1} << 18;
constexpr int64_t kLargestComputed = int64_t{1} << 22;
constexpr size_t kMostRemembered = 4096;

using Owner = std::shared_ptr<void>;

// Its address is the mark of a hollow storage.
void DeleteHollow(void* owner) { delete static_cast<Owner*>(owner); }

// Addresses that may be read and written, and cost nothing until they are.
Owner Reserve(size_t size, c10::Device device) {
  if (device.is_cpu()) {
    void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    TORCH_CHECK(start != MAP_FAILED, "cannot reserve ", size, " bytes");
    return {start, [size](void* own) { munmap(own, size); }};
  }
  // An accelerator has no such memory, so its hollow tensors share a block.
  thread_local std::weak_ptr<at::Tensor> latest;
  std::shared_ptr<at::Tensor> block = latest.lock();
  if (!block || block->device() != device || block->nbytes() < size) {
    latest = block = std::make_shared<at::Tensor>(
        at::empty({static_cast<int64_t>(size)},
                  at::TensorOptions(at::kByte).device(device)));
  }
  return {block, block->data_ptr()};
}

at::Tensor Filled(int64_t count, const at::TensorOptions& options) {
  const c10::ScalarType dtype = options.dtype().toScalarType();
  // Zero is an index into anything, and a true mask leaves something.
  if (c10::isIntegralType(dtype, /*includeBool=*/true))
    return at::full({count}, dtype == at::kBool ? 1 : 0, options);
  constexpr double kGoldenRatio = 0.6180339887;
  const int64_t period = std::min<int64_t>(count, 4099);
  const at::Tensor pattern = at::arange(period, at::TensorOptions(at::kFloat))
                                 .mul_(kGoldenRatio)
                                 .frac_()
                                 .mul_(0.5)
                                 .add_(0.25)
                                 .to(options);
  if (count == period) return pattern.clone();
  return pattern.repeat({(count + period - 1) / period}).narrow(0, 0, count);
}

// The elements from its first to its last.
int64_t ExtentOf(const at::Tensor& tensor) {
  if (tensor.numel() == 0) return 0;
  int64_t extent = 1;
  for (int64_t d = 0; d < tensor.dim(); ++d)
    extent += (tensor.size(d) - 1) * tensor.stride(d);
  return extent;
}

at::Tensor LaidOutAs(const at::Tensor& flat, const at::Tensor& model) {
  return flat.as_strided(model.sizes(), model.strides()).detach();
}

using TensorMap = absl::FunctionRef<at::Tensor(const at::Tensor&)>;

IValue MapTensors(const IValue& value, TensorMap map) {
  if (value.isTensor())
    return value.toTensor().defined() ? map(value.toTensor()) : value;
  if (!value.isList()) return value;
  c10::impl::GenericList copy(value.toList().elementType());
  for (const IValue& item : value.toListRef())
    copy.push_back(MapTensors(item, map));
  return copy;
}

Stack MapEach(std::span<const IValue> values, TensorMap map) {
  Stack mapped;
  mapped.reserve(values.size());
  for (const IValue& value : values) mapped.push_back(MapTensors(value, map));
  return mapped;
}

bool AnyTensor(std::span<const IValue> values,
               absl::FunctionRef<bool(const at::Tensor&)> holds) {
  return std::ranges::any_of(values, [&](const IValue& value) {
    if (value.isList()) return AnyTensor(value.toListRef(), holds);
    return value.isTensor() && value.toTensor().defined() &&
           holds(value.toTensor());
  });
}

void Describe(std::span<const IValue> values, std::string& text) {
  for (const IValue& value : values) {
    if (value.isList()) {
      text += '[';
      Describe(value.toListRef(), text);
      text += ']';
    } else if (value.isTensor() && value.toTensor().defined()) {
      const at::Tensor& tensor = value.toTensor();
      absl::StrAppend(&text, c10::toString(tensor.scalar_type()),
                      tensor.unsafeGetTensorImpl()->is_wrapped_number(), "(",
                      absl::StrJoin(tensor.sizes(), ","), ";",
                      absl::StrJoin(tensor.strides(), ","), ")");
    } else {
      absl::StrAppend(&text, ir::ToConstant(value).value_or("?").ToString(),
                      " ");
    }
  }
}

// What an operator does on the meta device.
struct Outline {
  Stack results;
  bool gives_a_view = false;
};

std::optional<Outline> RunOnMeta(const c10::OperatorHandle& op,
                                 std::span<const IValue> arguments) {
  std::vector<at::Tensor> given;
  try {
    Stack stack = MapEach(arguments, [&](const at::Tensor& tensor) {
      if (tensor.unsafeGetTensorImpl()->is_wrapped_number()) return tensor;
      return given.emplace_back(
          at::empty_strided(tensor.sizes(), tensor.strides(),
                            tensor.options().device(at::kMeta)));
    });
    for (IValue& argument : stack) {
      if (argument.isDevice()) argument = c10::Device(at::kMeta);
    }
    op.callBoxed(stack);
    const bool gives_a_view = AnyTensor(stack, [&](const at::Tensor& result) {
      return std::ranges::any_of(given, [&](const at::Tensor& own) {
        return own.is_alias_of(result);
      });
    });
    return Outline{std::move(stack), gives_a_view};
  } catch (const std::exception&) {  // The real operator will say, if it is so.
    return std::nullopt;
  }
}

// Many meta kernels are written in Python, and layers ask the same again.
std::optional<Outline> OutlineOf(const c10::OperatorHandle& op,
                                 std::span<const IValue> arguments) {
  thread_local absl::flat_hash_map<std::string, std::optional<Outline>> known;
  std::string key =
      absl::StrCat(ir::SchemaOf(op).name,
                   c10::toString(c10::get_default_dtype_as_scalartype()));
  Describe(arguments, key);
  if (const auto found = known.find(key); found != known.end())
    return found->second;
  if (known.size() == kMostRemembered) known.clear();
  std::optional<Outline> outline = RunOnMeta(op, arguments);
  known.emplace(std::move(key), outline);
  return outline;
}

c10::Device DeviceOfResults(std::span<const IValue> arguments) {
  const auto named = std::ranges::find_if(arguments, &IValue::isDevice);
  if (named != arguments.end()) return named->toDevice();
  c10::Device device = at::kCPU;
  AnyTensor(arguments, [&](const at::Tensor& tensor) {
    device = tensor.device();
    return !device.is_cpu();
  });
  return device;
}

// Null if the operator has to be computed.
std::optional<Stack> MakeUpResults(const c10::OperatorHandle& op,
                                   std::span<const IValue> arguments) {
  const ir::OperatorSchema& schema = ir::SchemaOf(op);
  const std::optional<Outline> outline = OutlineOf(op, arguments);
  if (!outline) return std::nullopt;
  const c10::Device device = DeviceOfResults(arguments);
  auto is_large = [](const at::Tensor& x) {
    return x.numel() > kLargestFilledResult;
  };
  const bool takes_only_the_form = (schema.base_name.starts_with("aten.new_") ||
                                    schema.base_name.ends_with("_like")) &&
                                   !AnyTensor(outline->results, is_large);
  const bool is_written = op.schema().is_mutable();
  if (is_written && !schema.changes_shape_in_place) {
    const bool gives_the_first =
        schema.result_count == 1 && schema.arguments[0].is_written;
    return gives_the_first ? std::optional(Stack{arguments[0]}) : std::nullopt;
  }
  if (outline->gives_a_view || takes_only_the_form) {
    Stack stack(arguments.begin(), arguments.end());
    op.callBoxed(stack);
    return stack;
  }
  // Autocast ignores the meta device.
  if (at::autocast::is_autocast_available(device.type()) &&
      at::autocast::is_autocast_enabled(device.type())) {
    return std::nullopt;
  }
  // Truths and indices should agree with each other, as a model may check.
  auto is_discrete = [](const at::Tensor& x) { return !x.is_floating_point(); };
  auto is_huge = [](const at::Tensor& x) {
    return x.numel() > kLargestComputed;
  };
  if (AnyTensor(outline->results, is_discrete) &&
      !AnyTensor(arguments, is_huge)) {
    return std::nullopt;
  }
  return MapEach(outline->results, [&](const at::Tensor& meta) {
    const auto make = is_large(meta) ? MakeUp : Filled;
    return LaidOutAs(make(ExtentOf(meta), meta.options().device(device)), meta);
  });
}

void CountQuestion(const c10::OperatorHandle& op) {
  const std::string& name = op.schema().name();
  if (name != "aten::item" && name != "aten::is_nonzero") return;
  TORCH_CHECK(QuestionsLeft() > 0,
              "a loop does not end on the weights that capture has made up for "
              "a model on the meta device; bound its turns, try a smaller "
              "example, or capture the model with its real weights");
  --QuestionsLeft();
}

}  // namespace

int64_t& QuestionsLeft() {
  thread_local int64_t left = -1;
  return left;
}

at::Tensor MakeUp(int64_t count, const at::TensorOptions& options) {
  if (count <= kLargestFilled) return Filled(count, options);
  at::Tensor tensor = at::empty({0}, options);
  const size_t size = count * tensor.element_size();
  auto* owner = new Owner(Reserve(size, tensor.device()));
  const c10::Storage& storage = tensor.storage();
  storage.set_data_ptr_noswap(
      {owner->get(), owner, &DeleteHollow, tensor.device()});
  storage.set_nbytes(size);
  tensor.unsafeGetTensorImpl()->set_sizes_contiguous({count});
  return tensor;
}

bool IsHollow(const at::Tensor& tensor) {
  const c10::Storage& storage = tensor.unsafeGetTensorImpl()->unsafe_storage();
  return storage && storage.unsafeGetStorageImpl()
                            ->_mutable_data_ptr_no_checks()
                            .get_deleter() == &DeleteHollow;
}

void CallOnExamples(const c10::OperatorHandle& op, Stack& stack) {
  if (QuestionsLeft() < 0) return op.callBoxed(stack);
  CountQuestion(op);
  const std::span<IValue> arguments =
      std::span(stack).last(op.schema().arguments().size());
  if (!AnyTensor(arguments, IsHollow) ||
      ir::SchemaOf(op).name.starts_with("python."))
    return op.callBoxed(stack);
  if (std::optional<Stack> results = MakeUpResults(op, arguments)) {
    stack.resize(stack.size() - arguments.size());
    stack.insert(stack.end(), results->begin(), results->end());
    return;
  }
  // Zeros would be no probabilities, and no norm to divide by.
  auto with_numbers = [](const at::Tensor& tensor) {
    if (!IsHollow(tensor) || ExtentOf(tensor) > kLargestComputed) return tensor;
    return LaidOutAs(Filled(ExtentOf(tensor), tensor.options()), tensor);
  };
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!ir::SchemaOf(op).arguments[i].is_written)
      arguments[i] = MapTensors(arguments[i], with_numbers);
  }
  op.callBoxed(stack);
}

}  // namespace wick::capture
