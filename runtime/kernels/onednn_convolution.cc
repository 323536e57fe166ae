#include <algorithm>
#include <list>
#include <memory>
#include <mutex>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "ATen/EmptyTensor.h"
#include "ATen/Parallel.h"
#include "ATen/ops/convolution.h"
#include "absl/container/inlined_vector.h"
#include "ir/support/resident_pages.h"
#include "ir/support/status_macros.h"
#include "runtime/kernels/activation.h"
#include "runtime/kernels/kernels.h"

namespace wick::runtime {
namespace {

using Desc = dnnl::memory::desc;
using Dims = std::vector<int64_t>;

constexpr size_t kMostShapes = 32;

bool IsPlainFloat(const at::Tensor& tensor) {
  return tensor.is_cpu() && tensor.scalar_type() == c10::kFloat &&
         !tensor.is_neg();
}

bool IsFast(const dnnl::primitive_desc& description) {
  return description &&
         !std::string_view(description.impl_info_str()).starts_with("ref");
}

at::Tensor NewBytes(size_t count) {
  return at::detail::empty_cpu({static_cast<int64_t>(count)}, c10::kByte);
}

std::vector<int64_t> DenseStrides(c10::IntArrayRef sizes,
                                  const std::vector<int64_t>& order) {
  std::vector<int64_t> strides(sizes.size());
  int64_t step = 1;
  for (auto d = order.rbegin(); d != order.rend(); ++d) {
    strides[*d] = std::exchange(step, step * sizes[*d]);
  }
  return strides;
}

// `tensor`, or a copy of it, with the given strides.
at::Tensor WithStrides(const at::Tensor& tensor, c10::IntArrayRef strides) {
  bool same = true;
  for (int64_t d = 0; d < tensor.dim(); ++d) {
    same &= tensor.size(d) == 1 || tensor.stride(d) == strides[d];
  }
  if (same) return tensor;
  at::Tensor copy =
      at::detail::empty_strided_cpu(tensor.sizes(), strides, c10::kFloat);
  return copy.copy_(tensor);
}

// Its pages need not stay in memory beside the packed copy.
void ReleaseIfMapped(const at::Tensor& weight) {
  int64_t extent = 1;
  for (int64_t d = 0; d < weight.dim(); ++d) {
    extent += (weight.size(d) - 1) * weight.stride(d);
  }
  ReleaseMappedPages({static_cast<const char*>(weight.const_data_ptr()),
                      extent * sizeof(float)});
}

// Works in slabs, so that a large weight is never in memory twice.
void Reorder(const dnnl::engine& engine, const dnnl::memory::desc& plain,
             const float* from, const dnnl::memory::desc& packed, void* to) {
  constexpr int64_t kSlabElements = int64_t{8} << 20;
  const dnnl::memory::dims whole = plain.get_dims(),
                           strides = plain.get_strides();
  const size_t outer = std::ranges::max_element(strides) - strides.begin();
  int64_t rows = whole[outer];
  if (packed.get_format_kind() == dnnl::memory::format_kind::blocked) {
    const dnnl::memory::dims blocks = packed.get_inner_blks(),
                             axes = packed.get_inner_idxs();
    int64_t block = 1;
    for (size_t i = 0; i < blocks.size(); ++i) {
      if (axes[i] == outer) block *= blocks[i];
    }
    rows = std::max<int64_t>(kSlabElements / strides[outer] / block, 1) * block;
  }
  dnnl::memory::dims sizes = whole, starts(whole.size());
  for (int64_t& start = starts[outer]; start < whole[outer]; start += rows) {
    sizes[outer] = std::min(rows, whole[outer] - start);
    const float* slab = from + start * strides[outer];
    dnnl::memory source({sizes, plain.get_data_type(), strides}, engine,
                        const_cast<float*>(slab));
    dnnl::memory target(
        sizes == whole ? packed : packed.submemory_desc(sizes, starts), engine,
        to);
    dnnl::reorder(source, target).execute(dnnl::stream(engine), source, target);
    ReleaseMappedPages({reinterpret_cast<const char*>(slab),
                        sizes[outer] * strides[outer] * sizeof(float)});
  }
}

const dnnl::engine& Engine() {
  static const dnnl::engine& engine =
      *new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return engine;
}

// The convolution on one input shape, as oneDNN and as LibTorch see it.
struct Problem {
  Desc input;
  Desc weight;
  Desc bias;
  Desc output;
  Dims output_sizes;
  // The dimensions of the input and of the output, from the slowest in memory
  // to the fastest.
  Dims order;
};

struct Prepared {
  // What it was made for.
  std::vector<int64_t> input_sizes;
  std::optional<std::vector<int64_t>> residual_sizes;
  int threads = 0;

  dnnl::primitive primitive;  // Empty if LibTorch should do the work.
  Problem problem;
  std::vector<int64_t> input_strides;
  std::vector<int64_t> output_strides;
  dnnl::memory weight;
  dnnl::memory bias;
  Desc scratch;
  bool adds_residual = false;
  bool activates = false;
};

// Keeps the packed weights, and a primitive for each of the latest shapes.
class Convolution {
 public:
  Convolution(std::span<const Source> arguments, const Activation* activation)
      : weight_(arguments[1].constant()->toTensor()),
        stride_(arguments[3].constant()->toIntVector()),
        padding_(arguments[4].constant()->toIntVector()),
        dilation_(arguments[5].constant()->toIntVector()),
        groups_(arguments[6].constant()->toInt()),
        activation_(activation) {
    const c10::IValue& bias = *arguments[2].constant();
    if (bias.isTensor()) bias_ = bias.toTensor().contiguous();
  }

  at::Tensor Run(const at::Tensor& input, const at::Tensor& residual) {
    std::shared_ptr<const Prepared> prepared;
    if (IsPlainFloat(input) &&
        (!residual.defined() || IsPlainFloat(residual))) {
      prepared = PrepareFor(input.sizes(), residual);
    }
    if (!prepared || !prepared->primitive)
      return activation_->Finish(Reference(input), residual);

    absl::InlinedVector<dnnl::memory, 4> memories;
    absl::InlinedVector<at::Tensor, 4> tensors;
    absl::InlinedVector<dnnl_exec_arg_t, 6> arguments = {
        {DNNL_ARG_WEIGHTS, prepared->weight.get()}};
    auto pass = [&](int role, const Desc& layout, at::Tensor tensor) {
      void* data = const_cast<void*>(tensor.const_data_ptr());
      arguments.push_back(
          {role, memories.emplace_back(layout, Engine(), data).get()});
      tensors.push_back(std::move(tensor));
    };
    const Problem& problem = prepared->problem;
    at::Tensor output = at::detail::empty_strided_cpu(
        problem.output_sizes, prepared->output_strides, c10::kFloat);
    pass(DNNL_ARG_SRC, problem.input,
         WithStrides(input, prepared->input_strides));
    pass(DNNL_ARG_DST, problem.output, output);
    if (prepared->bias)
      arguments.push_back({DNNL_ARG_BIAS, prepared->bias.get()});
    if (prepared->adds_residual) {
      pass(DNNL_ARG_ATTR_MULTIPLE_POST_OP(0) | DNNL_ARG_SRC_1, problem.output,
           WithStrides(residual, prepared->output_strides));
    }
    if (const size_t size = prepared->scratch.get_size(); size > 0) {
      pass(DNNL_ARG_SCRATCHPAD, prepared->scratch, NewBytes(size));
    }
    thread_local const dnnl::stream stream(Engine());
    dnnl::error::wrap_c_api(
        dnnl_primitive_execute(prepared->primitive.get(), stream.get(),
                               static_cast<int>(arguments.size()),
                               arguments.data()),
        "oneDNN could not run a kernel");
    if (prepared->activates) return output;
    return activation_->Finish(
        std::move(output), prepared->adds_residual ? at::Tensor() : residual);
  }

 private:
  struct Packed {
    Desc layout;
    at::Tensor bytes;
  };

  // It takes every input that oneDNN does not, and so also words the errors.
  at::Tensor Reference(const at::Tensor& input) const {
    return at::convolution(
        input, weight_, bias_.defined() ? std::optional(bias_) : std::nullopt,
        stride_, padding_, dilation_, /*transposed=*/false,
        Dims(stride_.size()), groups_);
  }

  // Null if oneDNN should not be given an input of these sizes.
  std::optional<Problem> Pose(c10::IntArrayRef sizes) const {
    const size_t rank = sizes.size();
    if (rank < 3 || rank > 5 || weight_.dim() != rank ||
        stride_.size() != rank - 2 || padding_.size() != rank - 2 ||
        dilation_.size() != rank - 2 || groups_ < 1 ||
        weight_.size(0) % groups_ != 0 ||
        sizes[1] != weight_.size(1) * groups_) {
      return std::nullopt;
    }
    Problem problem;
    Dims& output = problem.output_sizes = {sizes[0], weight_.size(0)};
    for (size_t d = 0; d + 2 < rank; ++d) {
      const int64_t reach = dilation_[d] * (weight_.size(d + 2) - 1) + 1;
      const int64_t room = sizes[d + 2] + 2 * padding_[d] - reach;
      if (room < 0 || stride_[d] < 1 || dilation_[d] < 1 || padding_[d] < 0) {
        return std::nullopt;
      }
      output.push_back(room / stride_[d] + 1);
    }
    problem.order.resize(rank, 1);
    std::iota(problem.order.begin(), problem.order.end() - 1, 1);
    problem.order[0] = 0;

    using Tag = dnnl::memory::format_tag;
    constexpr auto kFloat = dnnl::memory::data_type::f32;
    constexpr Tag kChannelsLast[] = {Tag::nwc, Tag::nhwc, Tag::ndhwc};
    constexpr Tag kDense[] = {Tag::abc, Tag::abcd, Tag::abcde, Tag::abcdef};
    Dims filters = weight_.sizes().vec();
    if (groups_ > 1) {
      filters[0] /= groups_;
      filters.insert(filters.begin(), groups_);
    }
    problem.input = Desc(sizes.vec(), kFloat, kChannelsLast[rank - 3]);
    problem.weight = Desc(filters, kFloat, kDense[filters.size() - 3]);
    problem.bias = Desc({weight_.size(0)}, kFloat, Tag::a);
    problem.output = Desc(output, kFloat, kChannelsLast[rank - 3]);
    return problem;
  }

  dnnl::primitive_desc Describe(const Problem& problem,
                                const Desc& packed_weight,
                                const dnnl::primitive_attr& attributes) const {
    Dims gaps = dilation_;
    for (int64_t& gap : gaps) --gap;
    return dnnl::convolution_forward::primitive_desc(
        Engine(), dnnl::prop_kind::forward_inference,
        dnnl::algorithm::convolution_direct, problem.input, packed_weight,
        problem.bias, problem.output, stride_, gaps, padding_, padding_,
        attributes,
        /*allow_empty=*/true);
  }

  Packed Pack(const Desc& plain, const Desc& layout) {
    auto found = std::ranges::find(packed_, layout, &Packed::layout);
    if (found != packed_.end()) return *found;
    const at::Tensor dense = weight_.contiguous();
    Packed packed{layout, NewBytes(layout.get_size())};
    Reorder(Engine(), plain, dense.const_data_ptr<float>(), layout,
            packed.bytes.data_ptr());
    ReleaseIfMapped(weight_);
    return packed_.emplace_back(std::move(packed));
  }

  void Build(Prepared& prepared, const at::Tensor& residual) {
    if (!IsPlainFloat(weight_) || weight_.numel() == 0 ||
        std::ranges::count(prepared.input_sizes, 0) > 0 ||
        (bias_.defined() && (!IsPlainFloat(bias_) || bias_.dim() != 1 ||
                             bias_.size(0) != weight_.size(0)))) {
      return;
    }
    std::optional<Problem> posed = Pose(prepared.input_sizes);
    if (!posed) return;
    Problem& problem = prepared.problem = *std::move(posed);
    if (!bias_.defined()) problem.bias = Desc();

    // A residual that broadcasts is added afterwards, and so the activation
    // too.
    prepared.adds_residual = prepared.residual_sizes == problem.output_sizes;
    prepared.activates =
        activation_->fused && prepared.adds_residual == residual.defined();
    dnnl::post_ops steps;
    if (prepared.adds_residual) {
      steps.append_binary(dnnl::algorithm::binary_add, problem.output);
    }
    if (prepared.activates) {
      const auto& [algorithm, alpha, beta, then_abs] = *activation_->fused;
      steps.append_eltwise(algorithm, alpha, beta);
      if (then_abs) steps.append_eltwise(dnnl::algorithm::eltwise_abs, 0, 0);
    }
    dnnl::primitive_attr attributes;
    attributes.set_post_ops(steps);
    attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
    // With oneDNN's own scratch memory, threads could not share a primitive.
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);

    dnnl::primitive_desc description =
        Describe(problem,
                 Desc(problem.weight.get_dims(), dnnl::memory::data_type::f32,
                      dnnl::memory::format_tag::any),
                 attributes);
    if (!IsFast(description)) return;
    // Rather than pack the weights again, have the same kernel take them as
    // they are.
    if (!packed_.empty() && packed_[0].layout != description.weights_desc()) {
      dnnl::primitive_desc reusing =
          Describe(problem, packed_[0].layout, attributes);
      if (reusing && std::string_view(reusing.impl_info_str()) ==
                         description.impl_info_str()) {
        description = reusing;
      }
    }
    const Packed packed = Pack(problem.weight, description.weights_desc());
    prepared.weight =
        dnnl::memory(packed.layout, Engine(), packed.bytes.data_ptr());
    if (bias_.defined()) {
      prepared.bias = dnnl::memory(problem.bias, Engine(),
                                   const_cast<void*>(bias_.const_data_ptr()));
    }
    prepared.input_strides = DenseStrides(prepared.input_sizes, problem.order);
    prepared.output_strides = DenseStrides(problem.output_sizes, problem.order);
    prepared.scratch = description.scratchpad_desc();
    prepared.primitive = dnnl::primitive(description);
  }

  std::shared_ptr<const Prepared> PrepareFor(c10::IntArrayRef sizes,
                                             const at::Tensor& residual) {
    const int threads = at::in_parallel_region() ? 1 : at::get_num_threads();
    const std::lock_guard lock(mutex_);
    auto found = std::ranges::find_if(cache_, [&](const auto& prepared) {
      return sizes.equals(prepared->input_sizes) &&
             prepared->threads == threads &&
             prepared->residual_sizes.has_value() == residual.defined() &&
             (!residual.defined() ||
              residual.sizes().equals(*prepared->residual_sizes));
    });
    if (found != cache_.end()) {
      cache_.splice(cache_.begin(), cache_, found);
      return cache_.front();
    }
    auto prepared = std::make_shared<Prepared>();
    prepared->input_sizes = sizes.vec();
    if (residual.defined()) prepared->residual_sizes = residual.sizes().vec();
    prepared->threads = threads;
    Build(*prepared, residual);
    if (cache_.size() == kMostShapes) cache_.pop_back();
    return cache_.emplace_front(std::move(prepared));
  }

  at::Tensor weight_;
  at::Tensor bias_;  // May be undefined.
  Dims stride_;
  Dims padding_;
  Dims dilation_;
  int64_t groups_;
  const Activation* activation_;

  std::mutex mutex_;
  std::list<std::shared_ptr<const Prepared>> cache_;  // The latest first.
  std::vector<Packed> packed_;
};

}  // namespace

absl::StatusOr<Operation> MakeConvolutionKernel(
    std::span<const Source> arguments) {
  for (const Source& setting : arguments.subspan(1, 6)) {
    if (setting.constant() == nullptr) {
      return absl::InvalidArgumentError(
          "its weight, bias and geometry must be constant");
    }
  }
  WICK_ASSIGN_OR_RETURN(const Activation* activation,
                        FindActivation(arguments[8]));
  return [kernel = std::make_shared<Convolution>(arguments, activation)](
             Stack& stack) {
    stack[0] = kernel->Run(stack[0].toTensor(), TensorOrNone(stack[7]));
    return absl::OkStatus();
  };
}

}  // namespace wick::runtime
