#include "runtime/plan/arena.h"

#include <algorithm>
#include <utility>

#include "runtime/plan/threads.h"

namespace wick::plan {

int64_t PlaceBuffers(std::span<const Step> steps, std::span<Buffer> buffers) {
  std::vector<int64_t> last_steps(buffers.size(), -1);
  for (int64_t i = 0; i < std::ssize(steps); ++i) {
    for (int buffer : steps[i].buffers) {
      if (buffer >= 0) last_steps[buffer] = i;
    }
  }
  struct Taken {
    int64_t start, end, last_step;
  };
  std::vector<Taken> taken;  // In the order of memory.
  int64_t total = 0;
  for (int64_t i = 0; i < std::ssize(steps); ++i) {
    std::erase_if(taken, [&](const Taken& part) { return part.last_step < i; });
    for (int index : steps[i].buffers) {
      if (index < 0 || last_steps[index] < 0 ||
          buffers[index].kind != Buffer::Kind::kInner) {
        continue;
      }
      // The lowest gap is the likeliest to be in the cache.
      const int64_t count = RoundUp(buffers[index].count, 16);
      int64_t start = 0;
      auto next = taken.begin();
      for (; next != taken.end() && next->start < start + count; ++next) {
        start = next->end;
      }
      taken.insert(
          next, {start, start + count, std::exchange(last_steps[index], -1)});
      buffers[index].place = start;
      total = std::max(total, start + count);
    }
  }
  return total;
}

Arena ArenaPool::Take(size_t bytes) {
  // One large call must not hold its memory for ever.
  constexpr int kPatience = 1000;
  Arena arena;
  {
    const std::lock_guard lock(mutex_);
    if (!idle_.empty()) {
      arena = std::move(idle_.back());
      idle_.pop_back();
    }
  }
  arena.roomy_runs = bytes < arena.pages.size() / 4 ? arena.roomy_runs + 1 : 0;
  if (bytes > arena.pages.size() || arena.roomy_runs > kPatience) {
    arena = {};
    // Pages that nothing touches cost nothing, and a growing size finds them.
    arena.pages = Pages(bytes + bytes / 2);
  }
  return arena;
}

void ArenaPool::GiveBack(Arena arena) {
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(arena));
}

}  // namespace wick::plan
