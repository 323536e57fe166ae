#ifndef WICK_FRONTEND_CAPTURE_TRACED_TENSOR_H_
#define WICK_FRONTEND_CAPTURE_TRACED_TENSOR_H_

#include <memory>
#include <vector>

#include "ATen/core/Tensor.h"
#include "frontend/capture/session.h"

namespace wick::capture {

// The dispatch key at which operators are recorded. It comes before autograd,
// autocast and decomposition, and PyTorch itself leaves it unused.
inline constexpr c10::DispatchKey kRecordingKey =
    c10::DispatchKey::DeferredInit;

struct TracedList;

// What the model's Python gets in place of a tensor. It has no storage, so its
// numbers can be reached only through operators, and its sizes are symbolic.
class TracedTensor final : public c10::TensorImpl {
 public:
  // `varies` says whether it depends on the inputs.
  static at::Tensor Make(const at::Tensor& example, ir::Value* value,
                         bool varies);
  // Null for an ordinary tensor.
  static TracedTensor* Of(const at::Tensor& tensor);

  TracedTensor(const at::Tensor& example, ir::Value* value, bool varies,
               std::shared_ptr<Session> session);
  ~TracedTensor() override;
  void release_resources() override;

  // Throws if it has outlived a recording that may not have computed it.
  const at::Tensor& example() const;
  bool varies() const { return varies_; }
  // Null if it counts as a constant in the current recording. It is used from
  // `viewer`, or else from the open path.
  ir::Value* value(const Path* viewer = nullptr) const;
  // Whether it was made on the open path, so that no other path can see it.
  bool is_local() const;
  // Moves on to the result of an operator that wrote to it, if it is local. Its
  // old value names the same memory, and is seen from everywhere that it is.
  void Rebind(ir::Value* value, const at::Tensor& example, bool varies);
  // For one that outlives its recording: operators will go on to its example.
  // It has no such key until then, since `new_tensor` and its like would reject
  // it.
  void Retire();

  std::shared_ptr<const TracedList> list;  // If it only refers to one.

 private:
  void ForgetOtherPaths() const;
  // Guards each of `numbers` at the example's.
  c10::IntArrayRef FixAll(c10::SymIntArrayRef numbers,
                          c10::IntArrayRef example) const;
  c10::SymInt Ask(ir::Primitive primitive, std::vector<ir::Operand> operands,
                  int64_t example) const;

  int64_t dim_custom() const override;
  c10::SymIntArrayRef sym_sizes_custom() const override;
  c10::SymIntArrayRef sym_strides_custom() const override;
  c10::SymInt sym_numel_custom() const override;
  c10::SymInt sym_storage_offset_custom() const override;
  c10::SymBool sym_is_contiguous_custom(at::MemoryFormat format) const override;
  // These hand out plain numbers, and so add guards.
  int64_t size_custom(int64_t d) const override;
  c10::IntArrayRef sizes_custom() const override;
  c10::IntArrayRef strides_custom() const override;
  int64_t numel_custom() const override;
  int64_t storage_offset_custom() const override;
  bool is_strides_like_custom(at::MemoryFormat format) const override;
  c10::SymBool sym_is_non_overlapping_and_dense_custom() const override;

  c10::intrusive_ptr<TensorImpl> shallow_copy_and_detach(
      const c10::VariableVersion&, bool) const override;
  c10::intrusive_ptr<TensorImpl> shallow_copy_and_detach(
      c10::VariableVersion&& version, bool) const override;
  const char* tensorimpl_type_name() const override {
    return "a tensor under wick.capture";
  }

  at::Tensor example_;
  std::vector<int64_t> bound_sizes_;  // The example's, when `value_` was set.
  ir::Value* value_;
  bool varies_;
  std::shared_ptr<Session> session_;
  std::shared_ptr<Path> path_;
  mutable std::shared_ptr<Path> answers_path_;  // The one that asked for these.
  mutable std::vector<c10::SymInt> sizes_;
  mutable std::vector<c10::SymInt> strides_;
};

}  // namespace wick::capture

#endif  // WICK_FRONTEND_CAPTURE_TRACED_TENSOR_H_
