#include "python/calls.h"

#include <utility>

#include "python/deadlines.h"
#include "python/errors.h"
#include "python/trees.h"
#include "runtime/arguments.h"

namespace wick::python {

py::object CallFromPython(const ir::Method& method, const py::tuple& positional,
                          const py::dict& keywords, py::handle classes,
                          FlatCall call) {
  std::vector<py::object> containers;
  const FlattenOptions options{.opens_objects = true,
                               .containers = &containers};
  runtime::Arguments arguments;
  arguments.positional = Flatten(positional, arguments.leaves, options);
  arguments.keywords = Flatten(keywords, arguments.leaves, options);
  runtime::ContainerNumbers numbers;
  runtime::Stack inputs =
      Unwrap(runtime::BindArguments(method, arguments, &numbers), "InputError");
  std::vector<py::object> outputs;
  for (const c10::IValue& output :
       Interruptibly([&] { return call(std::move(inputs)); }))
    outputs.push_back(LeafToPython(output));
  const py::dict given;
  for (const auto& [path, number] : numbers)
    given[py::str(path)] = containers[number];
  return Unflatten(method.result, outputs, classes, given);
}

}  // namespace wick::python
