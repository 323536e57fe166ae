#include "runtime/plan/pages.h"

#include <sys/mman.h>

#include <new>
#include <utility>

namespace wick::plan {

Pages::Pages(size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20;
  if (bytes == 0) return;
  // Linux aligns a mapping to huge pages only if they divide its size.
  const bool is_huge = bytes >= kHugePage / 2;
  size_ = is_huge ? (bytes + kHugePage - 1) / kHugePage * kHugePage : bytes;
  void* data = mmap(nullptr, size_, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) throw std::bad_alloc();
  data_ = static_cast<char*>(data);
#ifdef MADV_HUGEPAGE
  if (is_huge) madvise(data_, size_, MADV_HUGEPAGE);
#endif
}

Pages::Pages(Pages&& other) noexcept { *this = std::move(other); }

Pages& Pages::operator=(Pages&& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  return *this;
}

Pages::~Pages() {
  if (data_ != nullptr) munmap(data_, size_);
}

}  // namespace wick::plan
