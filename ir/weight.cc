#include "ir/weight.h"

#include <algorithm>
#include <utility>

namespace wick::ir {
namespace {

class HostWeightData final : public WeightData {
 public:
  explicit HostWeightData(HostTensor tensor) : tensor_(std::move(tensor)) {}

  bool IsOfType(const Type& type) const override {
    return type.dtype() == tensor_.dtype && type.StaticSizes() == tensor_.sizes;
  }
  absl::StatusOr<HostTensor> ToHost() const override { return tensor_; }
  std::shared_ptr<const WeightData> Snapshot() const override {
    return nullptr;
  }

 private:
  HostTensor tensor_;
};

}  // namespace

absl::StatusOr<std::string_view> HostTensor::Extent() const {
  absl::Status outside =
      absl::DataLossError("a tensor reaches outside its storage");
  auto is_negative = [](int64_t number) { return number < 0; };
  if (sizes.size() != strides.size() || offset < 0 ||
      std::ranges::any_of(sizes, is_negative) ||
      std::ranges::any_of(strides, is_negative)) {
    return outside;
  }
  if (std::ranges::count(sizes, 0) > 0) return storage.substr(0, 0);
  const int64_t width = ByteWidthOf(dtype);
  const __int128 capacity = storage.size() / width;
  __int128 end = __int128{offset} + 1;
  for (size_t i = 0; i < sizes.size() && end <= capacity; ++i) {
    end += __int128{sizes[i] - 1} * strides[i];
  }
  if (end > capacity) return outside;
  return storage.substr(offset * width,
                        static_cast<size_t>(end - offset) * width);
}

std::shared_ptr<const WeightData> MakeWeightData(HostTensor tensor) {
  return std::make_shared<HostWeightData>(std::move(tensor));
}

}  // namespace wick::ir
