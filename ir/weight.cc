#include "ir/weight.h"

#include <algorithm>
#include <new>
#include <utility>

#include "ir/live_weight.h"

namespace wick::ir {
namespace {

class HostWeightData final : public WeightData, public LiveWeight {
 public:
  explicit HostWeightData(HostTensor tensor) : tensor_(std::move(tensor)) {}

  bool IsOfType(const Type& type) const override {
    if (const auto tensor = live()) return tensor->IsOfType(type);
    return type.dtype() == tensor_.dtype && type.StaticSizes() == tensor_.sizes;
  }
  absl::StatusOr<HostTensor> ToHost() const override {
    if (const auto tensor = live()) return tensor->ToHost();
    return tensor_;
  }
  // Always a copy, since the weight may yet be trained.
  std::shared_ptr<const WeightData> Snapshot() const override {
    static constexpr std::align_val_t kAlignment{64};
    HostTensor copy = ToHost().value();
    const std::string_view extent = copy.Extent().value();
    const std::shared_ptr<char> bytes(
        static_cast<char*>(::operator new(extent.size(), kAlignment)),
        [](char* own) { ::operator delete(own, kAlignment); });
    std::ranges::copy(extent, bytes.get());
    copy.offset = 0;
    copy.storage = {bytes.get(), extent.size()};
    copy.owner = bytes;
    return MakeWeightData(std::move(copy));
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
