#ifndef WICK_RUNTIME_PLAN_THREADS_H_
#define WICK_RUNTIME_PLAN_THREADS_H_

#include <cstdint>

#include "absl/functional/function_ref.h"

namespace wick::plan {

// How many of LibTorch's threads the calling one may use.
int AvailableThreads();

// Calls `run(task, thread)` for each task. `cycles` is a rough cost of them
// all: little work stays on the calling thread. Each thread starts on a stretch
// of its own, so it mostly reads what it wrote in the step before.
void ForEachTask(int threads, int64_t tasks, double cycles,
                 absl::FunctionRef<void(int64_t, int)> run);

inline int64_t DivideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }
inline int64_t RoundUp(int64_t a, int64_t b) { return DivideUp(a, b) * b; }

}  // namespace wick::plan

#endif  // WICK_RUNTIME_PLAN_THREADS_H_
