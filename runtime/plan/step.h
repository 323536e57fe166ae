#ifndef WICK_RUNTIME_PLAN_STEP_H_
#define WICK_RUNTIME_PLAN_STEP_H_

#include <cstdint>
#include <functional>
#include <variant>

#include "absl/container/inlined_vector.h"
#include "runtime/plan/view.h"
#include "runtime/simd/rows.h"

namespace wick::plan {

// The memory behind some views.
struct Buffer {
  enum class Kind {
    kInput,   // `source` is a slot.
    kWeight,  // `source` is a weight's number.
    kInner,   // Floats in the arena, from `place` on.
    kResult,  // Floats that outlive the plan.
  };

  Kind kind = Kind::kInner;
  int source = 0;
  const void* data = nullptr;  // A weight's.
  int64_t count = 0;
  int64_t place = 0;
};

// What one run of a plan works on.
struct Memory {
  // Null for no buffer.
  float* floats(const Address& address) const {
    if (address.buffer < 0) return nullptr;
    return static_cast<float*>(buffers[address.buffer]) + address.offset;
  }
  float* scratch(int thread) const {
    return first_scratch + thread * scratch_stride;
  }

  void* const* buffers;
  float* first_scratch;
  int64_t scratch_stride;
  int threads;
};

// Any number of threads may run a step at once, each on its own memory.
struct Step {
  std::function<void(const Memory&)> run;
  absl::InlinedVector<int, 4> buffers;  // All that it touches; -1 is ignored.
  int64_t scratch = 0;                  // Floats for each thread.
};

// A view as an operation of the same rank walks it, or else a number.
struct Access {
  bool SameAs(const Access& other) const {
    return address == other.address && strides == other.strides;
  }

  Address address;
  Dims strides;  // 0 wherever the view has one element.
  float number = 0;
};

// An elementwise function, or a reduction of the last dimension. Fusion turns
// runs of these into steps.
struct Pointwise {
  simd::Function function;
  Dims sizes;
  Access result;
  absl::InlinedVector<Access, 2> operands;
  // Else nothing has read or written the result's elements yet.
  bool overwrites = false;
};

using Work = std::variant<Step, Pointwise>;

}  // namespace wick::plan

#endif  // WICK_RUNTIME_PLAN_STEP_H_
