#ifndef WICK_RUNTIME_PLAN_PAGES_H_
#define WICK_RUNTIME_PLAN_PAGES_H_

#include <cstddef>

namespace wick::plan {

// Zeroed memory straight from the system, which has it back at once afterwards.
// A large block asks for huge pages, since kernels sweep through it.
class Pages {
 public:
  Pages() = default;
  // Throws std::bad_alloc, as LibTorch's allocations throw.
  explicit Pages(size_t bytes);
  Pages(Pages&& other) noexcept;
  Pages& operator=(Pages&& other) noexcept;
  ~Pages();

  char* data() const { return data_; }
  size_t size() const { return size_; }

 private:
  char* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace wick::plan

#endif  // WICK_RUNTIME_PLAN_PAGES_H_
