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

 private:
  absl::Status Check();
  bool HandlerRaises();

  std::vector<std::shared_ptr<const Deadline>> deadlines_;
  std::chrono::nanoseconds last_look_;
  std::optional<pybind11::error_already_set> raised_;
  runtime::StopScope scope_;
};

void BindDeadlines(pybind11::module_& module);

}  // namespace wick::python

#endif  // WICK_PYTHON_DEADLINES_H_
