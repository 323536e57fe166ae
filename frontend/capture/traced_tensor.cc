#include "frontend/capture/traced_tensor.h"

#include <utility>

#include "frontend/capture/traced_number.h"
#include "ir/gradient_operators.h"
#include "ir/tensors.h"

namespace wick::capture {
namespace {

using ir::Primitive;

int64_t Fix(const c10::SymInt& number) {
  return number.guard_int(__FILE__, __LINE__);
}

}  // namespace

at::Tensor TracedTensor::Make(const at::Tensor& example, ir::Value* value,
                              bool varies) {
  return at::detail::make_tensor<TracedTensor>(example, value, varies,
                                               Session::Current());
}

TracedTensor* TracedTensor::Of(const at::Tensor& tensor) {
  if (!tensor.defined() ||
      !tensor.unsafeGetTensorImpl()->has_symbolic_sizes_strides())
    return nullptr;
  return dynamic_cast<TracedTensor*>(tensor.unsafeGetTensorImpl());
}

TracedTensor::TracedTensor(const at::Tensor& example, ir::Value* value,
                           bool varies, std::shared_ptr<Session> session)
    : TensorImpl(example.key_set(), example.dtype(), example.device()),
      example_(example),
      bound_sizes_(example.sizes().vec()),
      value_(value),
      varies_(varies),
      session_(std::move(session)) {
  release_storage_and_set_meta_custom_data_ptr_error_msg_(
      "a tensor's numbers were read other than by an operator, as by tolist() "
      "or numpy() on a "
      "weight, or on another thread");
  set_storage_access_should_throw();
  // Without this, `contiguous()` would ask for the layout rather than be
  // recorded.
  has_symbolic_sizes_strides_ = true;
  set_custom_sizes_strides(SizesStridesPolicy::CustomSizes);
  session_->varying_values += varies_;
  const std::lock_guard lock(session_->mutex);
  session_->tensors.insert(this);
  if (const Trace* trace = session_->trace) {
    path_ = trace->path();
  } else {
    Retire();
  }
}

TracedTensor::~TracedTensor() {
  session_->varying_values -= varies_;
  const std::lock_guard lock(session_->mutex);
  session_->tensors.erase(this);
}

const at::Tensor& TracedTensor::example() const {
  TORCH_CHECK(
      session_->trace != nullptr || !varies_ || !session_->has_skipped_products,
      "this tensor was kept from a run under wick.capture, which did not "
      "compute its numbers; call the model itself to get them");
  return example_;
}

void TracedTensor::Retire() { key_set_ = key_set_.add(kRecordingKey); }

void TracedTensor::release_resources() {
  TensorImpl::release_resources();
  example_.reset();
}

ir::Value* TracedTensor::value(const Path* viewer) const {
  Trace* trace = session_->TraceHere();
  if (list) Session::RefuseItemOfList();
  if (trace == nullptr) return nullptr;
  trace->RequireVisible(*path_, viewer != nullptr ? *viewer : *trace->path());
  if (!example_.sizes().equals(bound_sizes_)) {
    trace->Refuse(
        "a tensor's shape was changed in place, under another name",
        "a cast or a layer returned the very tensor that it was given",
        "use the out-of-place form of the operator that changes the shape");
  }
  return value_;
}

bool TracedTensor::is_local() const {
  const Trace* trace = session_->TraceHere();
  return trace == nullptr || &path_->Owner() == trace->path().get();
}

void TracedTensor::Rebind(ir::Value* value, const at::Tensor& example,
                          bool varies) {
  session_->varying_values += varies && !varies_;
  varies_ |= varies;
  if (!is_local()) return;
  value_ = value;
  example_ = example;
  bound_sizes_ = example_.sizes().vec();
  sizes_.clear();
  strides_.clear();
}

void TracedTensor::ForgetOtherPaths() const {
  const std::shared_ptr<Path>& path = session_->TraceHere()->path();
  if (answers_path_ == path) return;
  // Each run from one start must ask alike, so an answer is kept for one path
  // only.
  answers_path_ = path;
  sizes_.clear();
  strides_.clear();
}

c10::IntArrayRef TracedTensor::FixAll(c10::SymIntArrayRef numbers,
                                      c10::IntArrayRef example) const {
  if (!std::ranges::equal(numbers.vec(), example, {}, Fix)) {
    session_->TraceHere()->Refuse(
        "an operator needs plain sizes, on a path that the example does not "
        "take",
        "", "add an example that takes this path");
  }
  return example;
}

c10::SymInt TracedTensor::Ask(Primitive primitive,
                              std::vector<ir::Operand> operands,
                              int64_t example) const {
  if (value() == nullptr) return example;
  operands.insert(operands.begin(), value());
  return TracedNumber::ToIValue(session_->TraceHere()->Query(
                                    primitive, std::move(operands), example))
      .toSymInt();
}

int64_t TracedTensor::dim_custom() const {
  return value() != nullptr ? value_->type().rank() : example_.dim();
}

c10::SymIntArrayRef TracedTensor::sym_sizes_custom() const {
  if (value() == nullptr) return example_.sym_sizes();
  session_->TraceHere()->NoteNumberUse();
  ForgetOtherPaths();
  for (int d = static_cast<int>(sizes_.size()); d < example_.dim(); ++d) {
    const Number size =
        session_->TraceHere()->SizeOf(value(), d, example_.size(d));
    sizes_.push_back(TracedNumber::ToIValue(size).toSymInt());
  }
  return sizes_;
}

c10::SymIntArrayRef TracedTensor::sym_strides_custom() const {
  if (value() == nullptr) return example_.sym_strides();
  ForgetOtherPaths();
  for (int d = static_cast<int>(strides_.size()); d < example_.dim(); ++d) {
    strides_.push_back(Ask(Primitive::kStride, {d}, example_.stride(d)));
  }
  return strides_;
}

c10::SymInt TracedTensor::sym_numel_custom() const {
  c10::SymInt count = 1;
  for (const c10::SymInt& size : sym_sizes_custom()) count *= size;
  return count;
}

c10::SymInt TracedTensor::sym_storage_offset_custom() const {
  return Ask(Primitive::kStorageOffset, {}, example_.storage_offset());
}

c10::SymBool TracedTensor::sym_is_contiguous_custom(
    at::MemoryFormat format) const {
  const bool example = example_.is_contiguous(format);
  if (value() == nullptr) return example;
  const ir::Operand name =
      ir::ToConstant(format, c10::MemoryFormatType::get().get()).value();
  return TracedNumber::ToIValue(
             session_->TraceHere()->Query(Primitive::kIsContiguous,
                                          {value(), name}, example))
      .toSymBool();
}

int64_t TracedTensor::size_custom(int64_t d) const {
  return Fix(sym_size_custom(d));
}

c10::IntArrayRef TracedTensor::sizes_custom() const {
  return FixAll(sym_sizes_custom(), example_.sizes());
}

c10::IntArrayRef TracedTensor::strides_custom() const {
  return FixAll(sym_strides_custom(), example_.strides());
}

int64_t TracedTensor::numel_custom() const { return Fix(sym_numel_custom()); }

int64_t TracedTensor::storage_offset_custom() const {
  return Fix(sym_storage_offset_custom());
}

bool TracedTensor::is_strides_like_custom(at::MemoryFormat format) const {
  sizes_custom();
  strides_custom();
  return example_.unsafeGetTensorImpl()->is_strides_like(format);
}

c10::SymBool TracedTensor::sym_is_non_overlapping_and_dense_custom() const {
  sizes_custom();
  strides_custom();
  return example_.is_non_overlapping_and_dense();
}

c10::intrusive_ptr<c10::TensorImpl> TracedTensor::shallow_copy_and_detach(
    const c10::VariableVersion&, bool) const {
  value();  // The copy belongs to the open path, which must see this.
  return c10::make_intrusive<TracedTensor>(example_, value_, varies_, session_);
}

c10::intrusive_ptr<c10::TensorImpl> TracedTensor::shallow_copy_and_detach(
    c10::VariableVersion&& version, bool allow_change) const {
  if (value() == nullptr)
    return shallow_copy_and_detach(std::as_const(version), allow_change);
  // A new version counter means `.data`, as TorchScript and C++ take it.
  ir::Node* node = session_->TraceHere()->Append(
      ir::NodeKind::kOperator, "aten.detach.default", {value_});
  node->metadata[ir::kThroughData] = true;
  return c10::make_intrusive<TracedTensor>(
      example_, node->AddResult(value_->type()), varies_, session_);
}

}  // namespace wick::capture
