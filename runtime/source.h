#ifndef WICK_RUNTIME_SOURCE_H_
#define WICK_RUNTIME_SOURCE_H_

#include <span>
#include <vector>

#include "ATen/core/ivalue.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ir/graph.h"
#include "runtime/operation.h"

namespace wick::runtime {

// How to fetch one operand, in the form that its taker needs.
class Source {
 public:
  using Resolve = absl::FunctionRef<Source(const ir::Value*)>;

  static Source Constant(c10::IValue value);
  static Source Slot(int slot);
  // `resolve` says where each value is. `wanted` is the type in an operator's
  // schema, which the operand must suit, or null to take the operand as it is.
  static absl::StatusOr<Source> For(const ir::Operand& operand,
                                    const c10::TypePtr& wanted,
                                    const DeviceMap& devices, Resolve resolve);

  c10::IValue Fetch(std::span<const c10::IValue> frame) const {
    if (kind_ == Kind::kSlot) return frame[slot_];
    return kind_ == Kind::kConstant ? constant_ : Build(frame);
  }

  // For a source that is a slot.
  int slot() const { return slot_; }
  // Null unless it is known before the run.
  const c10::IValue* constant() const {
    return kind_ == Kind::kConstant ? &constant_ : nullptr;
  }

 private:
  enum class Kind {
    kConstant,
    kSlot,
    kList,           // Of `parts_`.
    kRetypedList,    // The list in `parts_[0]`.
    kWrappedNumber,  // The number in `parts_[0]`, as a tensor.
    kFloat,          // The number in `parts_[0]`, as a float.
  };

  static Source Built(Kind kind, std::vector<Source> parts,
                      c10::TypePtr element = nullptr);
  c10::IValue Build(std::span<const c10::IValue> frame) const;

  Kind kind_ = Kind::kConstant;
  int slot_ = 0;
  c10::IValue constant_;
  std::vector<Source> parts_;
  c10::TypePtr element_;
};

}  // namespace wick::runtime

#endif  // WICK_RUNTIME_SOURCE_H_
