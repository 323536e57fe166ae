#include "python/picture_binding.h"

#include <optional>
#include <string>

#include "passes/pictures/draw.h"
#include "pybind11/stl.h"
#include "python/bindings.h"
#include "python/errors.h"

namespace wick::python {

namespace py = pybind11;

void BindPictures(py::module_& module) {
  module.def("draw", [](py::handle native, const std::string& path,
                        std::optional<int> depth, const std::string& subject,
                        const std::string& method) {
    const auto program = ProgramOf(native);
    const absl::Status status = [&] {
      const py::gil_scoped_release release;
      return Draw(*program, path, {depth, subject, method});
    }();
    Check(status, absl::IsInvalidArgument(status) ? "InputError" : "FileError");
  });
}

}  // namespace wick::python
