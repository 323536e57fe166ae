#ifndef WICK_FRONTEND_CAPTURE_PATH_H_
#define WICK_FRONTEND_CAPTURE_PATH_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "ir/graph.h"

namespace wick::capture {

class Journal;

// One run through a stretch of the model, recorded apart from what surrounds it
// until it is joined with the other runs, or given up. Paths nest.
struct Path {
  enum class State {
    kOpen,
    kClosed,
    kAdopted,  // Its nodes and values are now those of the outer path.
  };

  // The path that its values belong to.
  const Path& Owner() const {
    return state == State::kAdopted ? outer->Owner() : *this;
  }
  // Whether a value that was made on `other` can be used on this one.
  bool Sees(const Path& other) const {
    return this == &other.Owner() || (outer != nullptr && outer->Sees(other));
  }

  std::shared_ptr<Path> outer;  // Null for the function's body.
  ir::Region* region = nullptr;
  State state = State::kOpen;
  int tag = 0;  // The host's name for the stretch.
  // Whether it is the example's own run, which eager will repeat.
  bool is_logged = true;
  // Whether it has left the way that the example takes. Its values then show
  // dtypes and ranks, and nothing else about them can be trusted.
  bool is_supposed = false;
  bool is_loop_head = false;

  // Why it cannot be captured, whether or not it went on to its end.
  absl::Status refusal;
  // An error that was the model's own. If the path went on, it has caught it.
  absl::Status caught_error;

  // What is undone when it ends.
  size_t facts_mark = 0;
  size_t symbols_mark = 0;
  std::vector<std::string> cached_ints;
  std::shared_ptr<Journal> journal;

  size_t first_symbol = 0;
  size_t first_call = 0;
  size_t end_call = 0;
};

}  // namespace wick::capture

#endif  // WICK_FRONTEND_CAPTURE_PATH_H_
