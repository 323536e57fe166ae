#ifndef WICK_RUNTIME_PLAN_ARENA_H_
#define WICK_RUNTIME_PLAN_ARENA_H_

#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#include "runtime/plan/pages.h"
#include "runtime/plan/step.h"

namespace wick::plan {

// Gives each inner buffer a place that no other has while steps touch it.
// Returns the floats that they take together.
int64_t PlaceBuffers(std::span<const Step> steps, std::span<Buffer> buffers);

// Memory that one run at a time works in.
struct Arena {
  Pages pages;
  int roomy_runs = 0;  // In a row, that have needed little of it.
};

// Keeps arenas between runs, since fresh pages cost more than many kernels do.
// It has as many as there have been runs at once. Any thread may call it.
class ArenaPool {
 public:
  Arena Take(size_t bytes);
  void GiveBack(Arena arena);

 private:
  std::mutex mutex_;
  std::vector<Arena> idle_;
};

}  // namespace wick::plan

#endif  // WICK_RUNTIME_PLAN_ARENA_H_
