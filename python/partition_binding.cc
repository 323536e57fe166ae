// Pieces of programs, and what calibration does with them.

#include "python/partition_binding.h"

#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "ATen/ops/empty_like.h"
#include "c10/core/InferenceMode.h"
#include "ir/module_patterns.h"
#include "ir/support/resident_pages.h"
#include "ir/tensors.h"
#include "passes/gptq/gptq.h"
#include "passes/gptq/linear_inputs.h"
#include "passes/partition/partition.h"
#include "pybind11/stl.h"
#include "python/bindings.h"
#include "python/errors.h"
#include "torch/csrc/utils/pybind.h"

namespace wick::python {
namespace {

using Tensors = std::map<std::string, at::Tensor>;

// The Python package registers it.
constexpr const char* kWatchInput = "python.watch_input.default";

void ReleasePages(const at::Tensor& tensor) {
  if (!tensor.is_cpu() || !tensor.is_non_overlapping_and_dense()) return;
  ReleaseMappedPages(
      {static_cast<const char*>(tensor.const_data_ptr()), tensor.nbytes()});
}

// In parts, so that a mapped weight and its copy are never both resident.
at::Tensor CopyTo(c10::Device device, const at::Tensor& source) {
  constexpr int64_t kPartSize = int64_t{8} << 20;
  at::Tensor copy = at::empty_like(source, source.options().device(device));
  if (!source.is_contiguous() || !copy.is_contiguous()) {
    copy.copy_(source);
    ReleasePages(source);
    return copy;
  }
  for (int64_t start = 0; start < source.numel(); start += kPartSize) {
    const at::Tensor part = source.view(-1).slice(0, start, start + kPartSize);
    copy.view(-1).slice(0, start, start + kPartSize).copy_(part);
    ReleasePages(part);
  }
  return copy;
}

at::Tensor NumbersOf(const std::string& name, const ir::Weight& weight) {
  if (weight.data == nullptr) {
    Check(absl::FailedPreconditionError(
        "weight '" + name + "' has no numbers; bind them with with_weights"));
  }
  return ir::ToTensor(weight).detach();
}

// One piece with weights of its own, which are copies of `changed` or else of
// the program's. Their types still name the device that it was captured on.
py::tuple LoadPiece(const Partition& partition, size_t index,
                    const Tensors& changed, std::optional<c10::Device> device) {
  const c10::InferenceMode ordinary(false);
  ir::Program piece = Unwrap(partition.Extract(index, index + 1));
  for (auto& [name, weight] : piece.weights) {
    const at::Tensor source =
        changed.contains(name) ? changed.at(name) : NumbersOf(name, weight);
    const at::Tensor copy =
        CopyTo(device.value_or(c10::Device(weight.type.device())), source);
    weight.data = Unwrap(ir::AdoptWeight(copy)).data;
  }
  const LinearWeights linear = WatchLinearInputs(piece, kWatchInput);
  return py::make_tuple(WrapProgram(std::move(piece)), linear.output_axes,
                        linear.simulated, linear.modules_out_of_reach);
}

std::map<std::string, int64_t> WeightBytesOf(const Partition& partition,
                                             size_t index) {
  std::map<std::string, int64_t> bytes;
  for (const std::string& name : partition.pieces.at(index).weights) {
    const ir::Weight& weight = partition.program.weights.at(name);
    int64_t& own = bytes[name] = static_cast<int64_t>(
        c10::elementSize(ir::ToScalarType(weight.type.dtype())));
    for (const ir::SizeExpr& size : weight.type.sizes()) own *= size.offset();
  }
  return bytes;
}

// It takes the Hessian out of the list, so that its memory is free sooner.
std::tuple<at::Tensor, at::Tensor, at::Tensor> Round(
    const at::Tensor& weight, const py::list& hessians, const IntegerGrid& grid,
    const GptqOptions& options) {
  at::Tensor hessian;
  if (!hessians.empty()) hessian = hessians.attr("pop")().cast<at::Tensor>();
  RoundedWeight rounded = Unwrap([&] {
    const py::gil_scoped_release release;
    return hessian.defined() ? Gptq(weight, std::move(hessian), grid, options)
                             : RoundToNearest(weight, grid);
  }());
  return {std::move(rounded.weight), std::move(rounded.scale),
          std::move(rounded.zero_point)};
}

}  // namespace

void BindPartition(py::module_& module) {
  py::class_<Piece>(module, "PieceInfo")
      .def_readonly("method", &Piece::method)
      .def_readonly("input_names", &Piece::input_names)
      .def_readonly("consumed_names", &Piece::consumed_names)
      .def_readonly("output_names", &Piece::output_names)
      .def_readonly("targets", &Piece::targets)
      .def_readonly("submodules", &Piece::submodules);
  py::class_<Partition>(module, "Partition")
      .def(py::init([](py::handle program,
                       const std::vector<std::string>& targets, int per_piece,
                       const std::string& method, bool with_output) {
        return Unwrap(
            PartitionProgram(*ProgramOf(program),
                             {targets, per_piece, method, with_output}),
            "InputError");
      }))
      .def_readonly("pieces", &Partition::pieces)
      .def("whole",
           [](const Partition& self) {
             return WrapProgram(self.program.Clone());
           })
      .def("extract",
           [](const Partition& self, size_t first, size_t end) {
             return WrapProgram(Unwrap(self.Extract(first, end)));
           })
      .def("load", LoadPiece)
      .def("weight_bytes", WeightBytesOf)
      .def("weight",
           [](const Partition& self, const std::string& name) {
             return NumbersOf(name, self.program.weights.at(name));
           })
      .def("select",
           [](const Partition& self, const std::vector<std::string>& patterns,
              bool may_miss) {
             return Unwrap(ir::SelectModules(self.program, patterns, may_miss),
                           "InputError");
           });
  module.def("release_pages", ReleasePages);
  module.def("round_weight",
             [](const at::Tensor& weight, const py::list& hessians, int bits,
                int64_t group_size, bool symmetric, double damping,
                bool largest_first) {
               return Round(weight, hessians, {bits, group_size, symmetric},
                            {damping, largest_first});
             });
}

}  // namespace wick::python
