#include "python/weights_binding.h"

#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "ATen/ops/empty.h"
#include "frontend/capture/made_up_numbers.h"
#include "frontend/capture/unbinding.h"
#include "ir/checkpoint/binding.h"
#include "ir/checkpoint/saving.h"
#include "ir/tensors.h"
#include "pybind11/stl.h"
#include "python/bindings.h"
#include "python/errors.h"
#include "torch/csrc/utils/pybind.h"

namespace wick::python {
namespace {

namespace py = pybind11;

using Tensors = std::map<std::string, at::Tensor>;

template <typename Work>
auto WithoutGil(Work work) {
  const py::gil_scoped_release release;
  return work();
}

const char* ClassOf(const absl::Status& status) {
  if (absl::IsInvalidArgument(status)) return "InputError";
  return absl::IsFailedPrecondition(status) ? "Error" : "FileError";
}

std::map<std::string, ir::Weight> Share(const Tensors& tensors) {
  std::map<std::string, ir::Weight> weights;
  for (const auto& [key, tensor] : tensors)
    weights[key] = Unwrap(ir::ShareWeight(tensor), "InputError");
  return weights;
}

// The new program, and the keys that it has no use for.
template <typename Bind>
py::tuple Bound(py::handle native, Bind bind) {
  ir::Program program = ProgramOf(native)->Clone();
  const auto unused = WithoutGil([&] { return bind(program); });
  Check(unused.status(), ClassOf(unused.status()));
  return py::make_tuple(WrapProgram(std::move(program)), *unused);
}

// The key, its kind, and its weight's name.
py::list KeysOf(py::handle native) {
  py::list keys;
  for (const ir::WeightKey& key : ProgramOf(native)->keys)
    keys.append(py::make_tuple(key.key, ir::NameOf(key.kind), key.weight));
  return keys;
}

// On the meta device if it has no numbers.
at::Tensor TensorOf(py::handle native, const std::string& name) {
  const ir::Weight& weight = ProgramOf(native)->weights.at(name);
  if (weight.data != nullptr)
    return WithoutGil([&] { return ir::ToTensor(weight); });
  return at::empty(*weight.type.StaticSizes(),
                   at::TensorOptions(ir::ToScalarType(weight.type.dtype()))
                       .device(at::kMeta));
}

py::object WithoutWeights(py::handle native,
                          const std::set<std::string>& names) {
  ir::Program program = ProgramOf(native)->Clone();
  Check(capture::Unbind(program, names), "CaptureError");
  return WrapProgram(std::move(program));
}

}  // namespace

void BindWeights(py::module_& module) {
  module.def("bind_checkpoint", [](py::handle native, const std::string& path,
                                   bool allow_missing) {
    return Bound(native, [&](ir::Program& program) {
      return ir::BindCheckpoint(program, {&path, 1}, {allow_missing});
    });
  });
  module.def("bind_tensors",
             [](py::handle native, const Tensors& tensors, bool allow_missing) {
               const std::map<std::string, ir::Weight> weights = Share(tensors);
               return Bound(native, [&](ir::Program& program) {
                 return ir::BindWeights(program, weights, {allow_missing});
               });
             });
  module.def("with_buffers", [](py::handle native, const Tensors& tensors) {
    ir::Program program = ProgramOf(native)->Clone();
    Check(ir::SetTransientBuffers(program, Share(tensors)), "InputError");
    return WrapProgram(std::move(program));
  });
  module.def("save_weights", [](py::handle native, const std::string& folder,
                                bool packed, int64_t max_shard_bytes,
                                std::optional<std::string> config) {
    const auto program = ProgramOf(native);
    const ir::SaveWeightsOptions options{packed, max_shard_bytes,
                                         std::move(config)};
    const absl::Status status =
        WithoutGil([&] { return ir::SaveWeights(*program, folder, options); });
    Check(status, ClassOf(status));
  });
  module.def("require_models_weights", [](py::handle native) {
    Check(ir::RequireModelsWeights(*ProgramOf(native)));
  });
  module.def("require_bound", [](py::handle native) {
    Check(ir::RequireBound(*ProgramOf(native)));
  });
  module.def("is_bound", [](py::handle native) {
    return ir::RequireBound(*ProgramOf(native)).ok();
  });
  module.def("weight_keys", KeysOf);
  module.def("weight_names", [](py::handle native) {
    py::list names;
    for (const auto& [name, weight] : ProgramOf(native)->weights)
      names.append(name);
    return names;
  });
  module.def("starts_of_states", [](py::handle native) {
    py::dict starts;
    for (const auto& [name, state] : ProgramOf(native)->states) {
      if (state.initial_weight) starts[py::str(name)] = *state.initial_weight;
    }
    return starts;
  });
  module.def("weight_tensor", TensorOf);
  module.def("without_weights", WithoutWeights);
  module.def("make_up", [](int64_t count, const at::Tensor& like) {
    return capture::MakeUp(count, like.options());
  });
  module.def("is_hollow", capture::IsHollow);
  module.def("questions_left", [] { return capture::QuestionsLeft(); });
  module.def("set_questions_left",
             [](int64_t count) { capture::QuestionsLeft() = count; });
}

}  // namespace wick::python
