#ifndef WICK_IR_LISTS_H_
#define WICK_IR_LISTS_H_

#include "ATen/core/Tensor.h"
#include "ATen/core/ivalue.h"

// What the primitives on lists compute. Each throws where Python would raise.
namespace wick::ir {

c10::impl::GenericList ListOf(c10::ArrayRef<c10::IValue> items);

// `items[start:stop:step]`. Each bound is an int or None.
c10::impl::GenericList SliceList(c10::ArrayRef<c10::IValue> items,
                                 const c10::IValue& start,
                                 const c10::IValue& stop,
                                 const c10::IValue& step);

// `tensor.tolist()`, for a tensor of rank 1.
c10::impl::GenericList TensorToList(const at::Tensor& tensor);

// `torch.tensor(numbers, dtype=dtype)`
at::Tensor ListToTensor(c10::ArrayRef<c10::IValue> numbers,
                        c10::ScalarType dtype);

}  // namespace wick::ir

#endif  // WICK_IR_LISTS_H_
