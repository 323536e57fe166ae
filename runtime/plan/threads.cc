#include "runtime/plan/threads.h"

#include <algorithm>
#include <atomic>

#include "ATen/Parallel.h"
#include "absl/container/fixed_array.h"

namespace wick::plan {
namespace {

// Waking a thread and moving data to it costs about this much.
constexpr double kCyclesPerThread = 8000;

struct alignas(64) Share {
  std::atomic<int64_t> next;
  int64_t end;
};

}  // namespace

int AvailableThreads() {
  return at::in_parallel_region() ? 1 : at::get_num_threads();
}

void ForEachTask(int threads, int64_t tasks, double cycles,
                 absl::FunctionRef<void(int64_t, int)> run) {
  const auto helpers = static_cast<int64_t>(std::min<double>(
      std::min<int64_t>(threads, tasks), cycles / kCyclesPerThread));
  if (helpers <= 1) {
    for (int64_t task = 0; task < tasks; ++task) run(task, 0);
    return;
  }
  absl::FixedArray<Share, 16> shares(helpers);
  for (int64_t i = 0; i < helpers; ++i) {
    shares[i].next.store(tasks * i / helpers, std::memory_order_relaxed);
    shares[i].end = tasks * (i + 1) / helpers;
  }
  at::parallel_for(0, helpers, 1, [&](int64_t thread, int64_t /*end*/) {
    // A thread that is done takes tasks from the others.
    for (int64_t i = 0; i < helpers; ++i) {
      Share& share = shares[(thread + i) % helpers];
      while (true) {
        const int64_t task = share.next.fetch_add(1, std::memory_order_relaxed);
        if (task >= share.end) break;
        run(task, static_cast<int>(thread));
      }
    }
  });
}

}  // namespace wick::plan
