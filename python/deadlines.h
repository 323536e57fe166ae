#ifndef WICK_PYTHON_DEADLINES_H_
#define WICK_PYTHON_DEADLINES_H_

#include <chrono>
#include <memory>
#include <optional>
#include <vector>

#include "pybind11/pybind11.h"
#include "runtime/stopping.h"

namespace wick::python {

struct Deadline;

// While it lives, this thread's calls stop for the deadlines of the Python
// context, and for a signal whose handler raises. It is made with the GIL.
class Interruptible {
 public:
  Interruptible();

  // Throws what a signal's handler has raised, if one has.
  void RaiseFromSignal() const;
  // The same, and also throws if a call was stopped and that went unheeded.
  void RaiseIfStopped() const;

 private:
  absl::Status FindReason();
  bool HandlerRaises();

  std::vector<std::shared_ptr<const Deadline>> deadlines_;
  std::chrono::nanoseconds last_look_;
  std::optional<pybind11::error_already_set> raised_;
  absl::Status reason_;
  runtime::StopScope scope_;
};

// Needs the GIL, which `work` may release.
template <typename Work>
auto Interruptibly(Work work) {
  Interruptible interruptible;
  try {
    auto result = work();
    interruptible.RaiseIfStopped();
    return result;
  } catch (const pybind11::error_already_set&) {
    interruptible.RaiseFromSignal();
    throw;
  }
}

void BindDeadlines(pybind11::module_& module);

}  // namespace wick::python

#endif  // WICK_PYTHON_DEADLINES_H_
