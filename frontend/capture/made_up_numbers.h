#ifndef WICK_FRONTEND_CAPTURE_MADE_UP_NUMBERS_H_
#define WICK_FRONTEND_CAPTURE_MADE_UP_NUMBERS_H_

#include <vector>

#include "ATen/core/Tensor.h"
#include "ATen/core/ivalue.h"

namespace c10 {
class OperatorHandle;
}

// A model on the meta device is captured on made-up weights. Like any example's
// numbers, they only choose which path is recorded first.
//
// A large made-up tensor is *hollow*: it has a real device and real strides,
// but takes no memory. Operators on it are not computed. The meta device says
// what they would give, and that is made up in turn.
namespace wick::capture {

// A tensor of one dimension, which is hollow if it is large. The numbers of a
// small one are the same each time, and lie between 0 and 1.
at::Tensor MakeUp(int64_t count, const at::TensorOptions& options);

bool IsHollow(const at::Tensor& tensor);

// As `op.callBoxed(stack)`, for arguments that may be hollow.
void CallOnExamples(const c10::OperatorHandle& op,
                    std::vector<c10::IValue>& stack);

// While it is not negative, a run on this thread may take that many more
// numbers out of tensors. On made-up weights, a loop may never end.
int64_t& QuestionsLeft();

}  // namespace wick::capture

#endif  // WICK_FRONTEND_CAPTURE_MADE_UP_NUMBERS_H_
