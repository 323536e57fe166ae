#include "ir/lists.h"

#include <algorithm>

#include "ATen/core/jit_type.h"
#include "ATen/ops/empty.h"

namespace wick::ir {

c10::impl::GenericList ListOf(c10::ArrayRef<c10::IValue> items) {
  c10::impl::GenericList list(c10::AnyType::get());
  list.reserve(items.size());
  for (const c10::IValue& item : items) list.push_back(item);
  return list;
}

c10::impl::GenericList SliceList(c10::ArrayRef<c10::IValue> items,
                                 const c10::IValue& start,
                                 const c10::IValue& stop,
                                 const c10::IValue& step) {
  const auto size = static_cast<int64_t>(items.size());
  const int64_t stride =
      step.isNone() ? 1 : std::clamp(step.toInt(), -size - 1, size + 1);
  TORCH_CHECK(stride != 0, "a slice's step cannot be zero");
  const int64_t low = stride > 0 ? 0 : -1, high = low + size;
  auto position = [&](const c10::IValue& bound, int64_t otherwise) {
    if (bound.isNone()) return otherwise;
    return std::clamp(bound.toInt() + (bound.toInt() < 0 ? size : 0), low,
                      high);
  };
  const int64_t end = position(stop, stride > 0 ? high : low);
  c10::impl::GenericList list = ListOf({});
  for (int64_t i = position(start, stride > 0 ? low : high);
       stride > 0 ? i < end : i > end; i += stride) {
    list.push_back(items[i]);
  }
  return list;
}

c10::impl::GenericList TensorToList(const at::Tensor& tensor) {
  const at::Tensor host = tensor.cpu();
  c10::impl::GenericList list = ListOf({});
  for (int64_t i = 0; i < host.size(0); ++i) list.push_back(host[i].item());
  return list;
}

at::Tensor ListToTensor(c10::ArrayRef<c10::IValue> numbers,
                        c10::ScalarType dtype) {
  const auto count = static_cast<int64_t>(numbers.size());
  at::Tensor tensor = at::empty({count}, dtype);
  for (int64_t i = 0; i < count; ++i) tensor[i].fill_(numbers[i].toScalar());
  return tensor;
}

}  // namespace wick::ir
