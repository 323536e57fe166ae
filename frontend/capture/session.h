#ifndef WICK_FRONTEND_CAPTURE_SESSION_H_
#define WICK_FRONTEND_CAPTURE_SESSION_H_

#include <atomic>
#include <memory>
#include <mutex>

#include "absl/container/flat_hash_set.h"
#include "frontend/capture/trace.h"

namespace wick::capture {

class TracedTensor;

// What a traced value knows of the recording that made it. The value may
// outlive the recording; it then acts as the example's value.
struct Session {
  // The session that is recording on this thread, or null.
  static std::shared_ptr<Session>& Current();

  // For code that has looked into the list that stands for a TracedList.
  [[noreturn]] static void RefuseItemOfList();

  // The trace to record on, or null if a value of this session counts as a
  // constant here.
  Trace* TraceHere();

  std::atomic<Trace*> trace = nullptr;  // Null once the recording is over.
  // While it is paused, its values act as their examples.
  bool is_paused = false;
  // Whether using a value of an earlier session is a reason to refuse.
  bool refuses_leftovers = false;
  // Whether the examples that depend on the inputs may hold other numbers than
  // eager's would.
  bool has_skipped_products = false;
  std::atomic<bool> used_on_another_thread = false;
  // The live traced values that depend on the inputs.
  std::atomic<int> varying_values = 0;
  std::mutex mutex;
  absl::flat_hash_set<TracedTensor*> tensors;  // The live ones, under `mutex`.
};

}  // namespace wick::capture

#endif  // WICK_FRONTEND_CAPTURE_SESSION_H_
