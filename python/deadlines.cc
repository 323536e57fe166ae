#include "python/deadlines.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <ctime>

#include "python/errors.h"

namespace wick::python {

namespace py = pybind11;

struct Deadline {
  explicit Deadline(double at) : at(at) {}

  const double at;  // As `time.monotonic` counts.
  std::atomic<bool> is_cancelled = false;
};

namespace {

// Looking for signals takes the GIL, which other threads may have to give up.
constexpr std::chrono::milliseconds kBetweenLooks(50);

// A ContextVar that holds a tuple of deadlines.
PyObject* context_deadlines = nullptr;

std::chrono::nanoseconds Now(clockid_t clock) {
  timespec time = {};
  clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) +
         std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace

Interruptible::Interruptible()
    : last_look_(Now(CLOCK_MONOTONIC_COARSE)), scope_([this] {
        absl::Status reason = FindReason();
        if (!reason.ok()) reason_ = reason;
        return reason;
      }) {
  PyObject* found = nullptr;
  if (PyContextVar_Get(context_deadlines, nullptr, &found) != 0)
    throw py::error_already_set();
  for (py::handle deadline : py::reinterpret_steal<py::tuple>(found)) {
    deadlines_.push_back(deadline.cast<std::shared_ptr<Deadline>>());
  }
}

void Interruptible::RaiseFromSignal() const {
  if (raised_) throw py::error_already_set(*raised_);
}

void Interruptible::RaiseIfStopped() const {
  RaiseFromSignal();
  Check(reason_);
}

absl::Status Interruptible::FindReason() {
  for (const auto& deadline : deadlines_) {
    if (deadline->is_cancelled) return runtime::Cancelled();
    if (Now(CLOCK_MONOTONIC) >= std::chrono::duration<double>(deadline->at))
      return runtime::PastDeadline();
  }
  return raised_ || HandlerRaises() ? runtime::Cancelled() : absl::OkStatus();
}

bool Interruptible::HandlerRaises() {
  const std::chrono::nanoseconds now = Now(CLOCK_MONOTONIC_COARSE);
  if (now - last_look_ < kBetweenLooks) return false;
  last_look_ = now;
  if (syscall(SYS_gettid) != getpid())
    return false;  // Only the main thread runs handlers.
  const py::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) raised_.emplace();
  return raised_.has_value();
}

void BindDeadlines(py::module_& module) {
  py::class_<Deadline, std::shared_ptr<Deadline>>(module, "Deadline")
      .def(py::init<double>())
      .def("cancel", [](Deadline& self) { self.is_cancelled = true; });
  context_deadlines = PyContextVar_New("wick.deadlines", py::tuple().ptr());
  module.attr("deadlines") = py::handle(context_deadlines);
}

}  // namespace wick::python
