#include "runtime/kernels/product_kernel.h"

#include <algorithm>
#include <utility>

#include "ATen/EmptyTensor.h"
#include "ATen/Parallel.h"
#include "absl/container/inlined_vector.h"
#include "absl/strings/str_cat.h"
#include "ir/support/resident_pages.h"

namespace wick::runtime {
namespace {

constexpr size_t kMaxPlans = 32;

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

}  // namespace

struct ProductKernel::Plan {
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

const dnnl::engine& ProductKernel::Engine() {
  static const dnnl::engine& engine =
      *new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return engine;
}

absl::StatusOr<Operation> ProductKernel::MakeOperation(
    std::shared_ptr<ProductKernel> kernel, std::span<const Source> arguments) {
  const c10::IValue* weight = arguments[1].constant();
  const c10::IValue* bias = arguments[2].constant();
  const c10::IValue* activation = arguments.back().constant();
  if (!weight || !bias || !activation) {
    return absl::InvalidArgumentError("its weight and bias must be weights");
  }
  kernel->weight_ = weight->toTensor();
  if (bias->isTensor()) kernel->bias_ = bias->toTensor().contiguous();
  kernel->activation_ = FindActivation(activation->toStringRef());
  if (kernel->activation_ == nullptr) {
    return absl::InvalidArgumentError(absl::StrCat(
        "there is no activation '", activation->toStringRef(), "'"));
  }
  return [kernel = std::move(kernel)](Stack& stack) {
    const c10::IValue& residual = stack[stack.size() - 2];
    stack[0] =
        kernel->Run(stack[0].toTensor(),
                    residual.isTensor() ? residual.toTensor() : at::Tensor());
    return absl::OkStatus();
  };
}

ProductKernel::Packed ProductKernel::Pack(const Desc& plain,
                                          const Desc& layout) {
  auto found = std::ranges::find(packed_, layout, &Packed::layout);
  if (found != packed_.end()) return *found;
  const at::Tensor dense = weight_.contiguous();
  Packed packed{layout, NewBytes(layout.get_size())};
  Reorder(Engine(), plain, dense.const_data_ptr<float>(), layout,
          packed.bytes.data_ptr());
  ReleaseIfMapped(weight_);
  return packed_.emplace_back(std::move(packed));
}

void ProductKernel::Build(Plan& plan, const at::Tensor& residual) {
  if (!IsPlainFloat(weight_) || weight_.numel() == 0 ||
      std::ranges::count(plan.input_sizes, 0) > 0 ||
      (bias_.defined() && (!IsPlainFloat(bias_) || bias_.dim() != 1 ||
                           bias_.size(0) != weight_.size(0)))) {
    return;
  }
  std::optional<Problem> posed = Pose(plan.input_sizes);
  if (!posed) return;
  Problem& problem = plan.problem = *std::move(posed);
  if (!bias_.defined()) problem.bias = Desc();

  // A residual that broadcasts is added afterwards, and so the activation too.
  plan.adds_residual = plan.residual_sizes == problem.output_sizes;
  plan.activates =
      activation_->fused && plan.adds_residual == residual.defined();
  dnnl::post_ops steps;
  if (plan.adds_residual) {
    steps.append_binary(dnnl::algorithm::binary_add, problem.output);
  }
  if (plan.activates) {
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
  // Rather than pack the weights again, have the same kernel take them as they
  // are.
  if (!packed_.empty() && packed_[0].layout != description.weights_desc()) {
    dnnl::primitive_desc reusing =
        Describe(problem, packed_[0].layout, attributes);
    if (reusing && std::string_view(reusing.impl_info_str()) ==
                       description.impl_info_str()) {
      description = reusing;
    }
  }
  const Packed packed = Pack(problem.weight, description.weights_desc());
  plan.weight = dnnl::memory(packed.layout, Engine(), packed.bytes.data_ptr());
  if (bias_.defined()) {
    plan.bias = dnnl::memory(problem.bias, Engine(),
                             const_cast<void*>(bias_.const_data_ptr()));
  }
  plan.input_strides = DenseStrides(plan.input_sizes, problem.order);
  plan.output_strides = DenseStrides(problem.output_sizes, problem.order);
  plan.scratch = description.scratchpad_desc();
  plan.primitive = dnnl::primitive(description);
}

std::shared_ptr<const ProductKernel::Plan> ProductKernel::PlanFor(
    c10::IntArrayRef sizes, const at::Tensor& residual) {
  const int threads = at::in_parallel_region() ? 1 : at::get_num_threads();
  const std::lock_guard lock(mutex_);
  auto found = std::ranges::find_if(plans_, [&](const auto& plan) {
    return sizes.equals(plan->input_sizes) && plan->threads == threads &&
           plan->residual_sizes.has_value() == residual.defined() &&
           (!residual.defined() ||
            residual.sizes().equals(*plan->residual_sizes));
  });
  if (found != plans_.end()) {
    plans_.splice(plans_.begin(), plans_, found);
    return plans_.front();
  }
  auto plan = std::make_shared<Plan>();
  plan->input_sizes = sizes.vec();
  if (residual.defined()) plan->residual_sizes = residual.sizes().vec();
  plan->threads = threads;
  Build(*plan, residual);
  if (plans_.size() == kMaxPlans) plans_.pop_back();
  return plans_.emplace_front(std::move(plan));
}

at::Tensor ProductKernel::Finish(at::Tensor product,
                                 const at::Tensor& residual) const {
  if (residual.defined()) product = product.add(residual);
  activation_->apply(product);
  return product;
}

at::Tensor ProductKernel::Run(const at::Tensor& input,
                              const at::Tensor& residual) {
  std::shared_ptr<const Plan> plan;
  if (IsPlainFloat(input) && (!residual.defined() || IsPlainFloat(residual))) {
    plan = PlanFor(input.sizes(), residual);
  }
  if (!plan || !plan->primitive) return Finish(Reference(input), residual);

  absl::InlinedVector<dnnl::memory, 4> memories;
  absl::InlinedVector<at::Tensor, 4> tensors;
  absl::InlinedVector<dnnl_exec_arg_t, 6> arguments = {
      {DNNL_ARG_WEIGHTS, plan->weight.get()}};
  auto pass = [&](int role, const Desc& layout, at::Tensor tensor) {
    void* data = const_cast<void*>(tensor.const_data_ptr());
    arguments.push_back(
        {role, memories.emplace_back(layout, Engine(), data).get()});
    tensors.push_back(std::move(tensor));
  };
  const Problem& problem = plan->problem;
  at::Tensor output = at::detail::empty_strided_cpu(
      problem.output_sizes, plan->output_strides, c10::kFloat);
  pass(DNNL_ARG_SRC, problem.input, WithStrides(input, plan->input_strides));
  pass(DNNL_ARG_DST, problem.output, output);
  if (plan->bias) arguments.push_back({DNNL_ARG_BIAS, plan->bias.get()});
  if (plan->adds_residual) {
    pass(DNNL_ARG_ATTR_MULTIPLE_POST_OP(0) | DNNL_ARG_SRC_1, problem.output,
         WithStrides(residual, plan->output_strides));
  }
  if (const size_t size = plan->scratch.get_size(); size > 0) {
    pass(DNNL_ARG_SCRATCHPAD, plan->scratch, NewBytes(size));
  }
  thread_local const dnnl::stream stream(Engine());
  dnnl::error::wrap_c_api(
      dnnl_primitive_execute(plan->primitive.get(), stream.get(),
                             static_cast<int>(arguments.size()),
                             arguments.data()),
      "oneDNN could not run a kernel");
  if (plan->activates) return output;
  return Finish(std::move(output),
                plan->adds_residual ? at::Tensor() : residual);
}

}  // namespace wick::runtime
