#ifndef WICK_PYTHON_ERRORS_H_
#define WICK_PYTHON_ERRORS_H_

#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "pybind11/pybind11.h"

namespace wick::python {

// Raises the status as the class `kind` of wick._errors, unless its code has a
// class of its own.
inline void Check(const absl::Status& status, const char* kind = "Error") {
  if (status.ok()) return;
  PyObject* type = nullptr;
  if (absl::IsNotFound(status)) type = PyExc_FileNotFoundError;
  if (absl::IsPermissionDenied(status)) type = PyExc_PermissionError;
  if (absl::IsAborted(status)) kind = "GuardError";
  if (absl::IsCancelled(status)) kind = "CancelledError";
  if (absl::IsDeadlineExceeded(status)) kind = "DeadlineError";
  const auto errors = pybind11::module_::import("wick._errors");
  const auto raised = status.GetPayload("wick/raised_class");
  const pybind11::object own = raised
                                   ? errors.attr("input_error_like")(
                                         pybind11::bytes(std::string(*raised)))
                                   : errors.attr(kind);
  const auto message =
      pybind11::reinterpret_steal<pybind11::object>(PyUnicode_DecodeUTF8(
          status.message().data(),
          static_cast<Py_ssize_t>(status.message().size()), "replace"));
  PyErr_SetObject(type != nullptr ? type : own.ptr(), message.ptr());
  throw pybind11::error_already_set();
}

template <typename T>
T Unwrap(absl::StatusOr<T> result, const char* kind = "Error") {
  Check(result.status(), kind);
  return *std::move(result);
}

}  // namespace wick::python

#endif  // WICK_PYTHON_ERRORS_H_
