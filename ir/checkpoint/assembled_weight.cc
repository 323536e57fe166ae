#include "ir/checkpoint/assembled_weight.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "ir/checkpoint/numbers.h"
#include "ir/live_weight.h"
#include "ir/support/status_macros.h"

namespace wick::ir {
namespace {

constexpr size_t kSmallestFile = size_t{1} << 20;

// A file with no name, or -1. Its room is reserved, since a write to a mapped
// page of a full disk is a signal.
int OpenTemporaryFile(size_t size) {
  const char* chosen = std::getenv("TMPDIR");
  // Where /tmp is held in memory, /var/tmp is still on a disk.
  for (const char* folder : {chosen, "/var/tmp", "/tmp"}) {
    if (folder == nullptr) continue;
    const int descriptor = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (descriptor < 0) continue;
    if (fallocate(descriptor, 0, 0, static_cast<off_t>(size)) == 0)
      return descriptor;
    close(descriptor);
  }
  return -1;
}

absl::StatusOr<std::shared_ptr<char>> Map(size_t size, int flags,
                                          int descriptor) {
  void* start =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, descriptor, 0);
  if (start == MAP_FAILED)
    return absl::ErrnoToStatus(errno, "cannot map memory for a weight");
  return std::shared_ptr<char>(static_cast<char*>(start),
                               [size](char* own) { munmap(own, size); });
}

class AssembledWeightData final : public WeightData, public LiveWeight {
 public:
  AssembledWeightData(DType dtype, std::vector<int64_t> sizes,
                      std::vector<WeightPart> parts)
      : dtype_(dtype), sizes_(std::move(sizes)), parts_(std::move(parts)) {}

  bool IsOfType(const Type& type) const override {
    if (const auto tensor = live()) return tensor->IsOfType(type);
    return type.dtype() == dtype_ && type.StaticSizes() == sizes_;
  }

  absl::StatusOr<HostTensor> ToHost() const override {
    if (const auto tensor = live()) return tensor->ToHost();
    const std::lock_guard lock(mutex_);
    const size_t size = ByteCountOf(dtype_, sizes_);
    if (bytes_ == nullptr) {
      WICK_ASSIGN_OR_RETURN(bytes_, Assemble(std::max<size_t>(size, 1)));
    }
    return HostTensor{
        dtype_, sizes_, DenseStrides(sizes_), 0, {bytes_.get(), size}, bytes_};
  }

  std::shared_ptr<const WeightData> Snapshot() const override {
    if (const auto tensor = live()) {
      return MakeWeightData(tensor->ToHost().value())->Snapshot();
    }
    return std::make_shared<AssembledWeightData>(dtype_, sizes_, parts_);
  }

 private:
  absl::StatusOr<std::shared_ptr<char>> Assemble(size_t size) const {
    const int descriptor = size < kSmallestFile ? -1 : OpenTemporaryFile(size);
    const absl::Cleanup closer = [&] {
      if (descriptor >= 0) close(descriptor);
    };
    WICK_ASSIGN_OR_RETURN(
        std::shared_ptr<char> bytes,
        Map(size, descriptor < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED,
            descriptor));
    for (const WeightPart& part : parts_) {
      auto copy = [&](const HostTensor& slice, int64_t first) {
        const int64_t start =
            part.offset + (first == 0 ? 0 : first * part.strides[0]);
        CopyNumbers(slice, dtype_, part.strides,
                    bytes.get() + start * ByteWidthOf(dtype_));
        // The file keeps what was written to a shared mapping.
        if (descriptor >= 0) madvise(bytes.get(), size, MADV_DONTNEED);
        return absl::OkStatus();
      };
      WICK_RETURN_IF_ERROR(ForEachSlice(part.tensor, copy));
    }
    if (descriptor < 0) return bytes;
    // Privately, so that training in a forked process changes nothing here.
    return Map(size, MAP_PRIVATE | MAP_NORESERVE, descriptor);
  }

  DType dtype_;
  std::vector<int64_t> sizes_;
  std::vector<WeightPart> parts_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<char> bytes_;
};

}  // namespace

std::shared_ptr<const WeightData> AssembleWeight(
    DType dtype, std::vector<int64_t> sizes, std::vector<WeightPart> parts) {
  if (parts.size() == 1) {
    const HostTensor& only = parts[0].tensor;
    const auto address = reinterpret_cast<uintptr_t>(only.storage.data());
    if (only.dtype == dtype && only.sizes == sizes &&
        only.strides == parts[0].strides && address % ByteWidthOf(dtype) == 0) {
      return MakeWeightData(only);
    }
  }
  return std::make_shared<AssembledWeightData>(dtype, std::move(sizes),
                                               std::move(parts));
}

}  // namespace wick::ir
