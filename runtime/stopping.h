#ifndef WICK_RUNTIME_STOPPING_H_
#define WICK_RUNTIME_STOPPING_H_

#include <chrono>
#include <exception>
#include <functional>
#include <mutex>
#include <utility>

#include "absl/status/status.h"

// Ends calls early, for a deadline or on request.
namespace wick::runtime {

// While it lives, the calls on its thread ask it between any two operators
// whether to go on. Scopes nest, and each is asked.
class StopScope {
 public:
  // `check` gives Cancelled() or PastDeadline() to stop. It may be null.
  explicit StopScope(std::function<absl::Status()> check);
  StopScope(const StopScope&) = delete;
  StopScope& operator=(const StopScope&) = delete;
  ~StopScope();

  // Null if nothing can stop this thread's calls.
  static const StopScope* Innermost();

  absl::Status Check() const;
  // Throws Stop, which the interpreter catches.
  void ThrowToStop() const;

 private:
  std::function<absl::Status()> check_;
  const StopScope* outer_;
};

struct Stop : std::exception {
  explicit Stop(absl::Status why) : why(std::move(why)) {}
  absl::Status why;
};

absl::Status Cancelled();
absl::Status PastDeadline();

// Locks `turn`, unless the call must stop while it waits.
template <typename TimedMutex>
absl::Status TakeTurn(std::unique_lock<TimedMutex>& turn) {
  const StopScope* scope = StopScope::Innermost();
  if (scope == nullptr) {
    turn.lock();
    return absl::OkStatus();
  }
  while (!turn.try_lock_for(std::chrono::milliseconds(5))) {
    if (absl::Status why = scope->Check(); !why.ok()) return why;
  }
  return absl::OkStatus();
}

}  // namespace wick::runtime

#endif  // WICK_RUNTIME_STOPPING_H_
