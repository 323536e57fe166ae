#ifndef WICK_FRONTEND_CAPTURE_LIST_RECORDING_H_
#define WICK_FRONTEND_CAPTURE_LIST_RECORDING_H_

#include <string>
#include <vector>

#include "frontend/capture/recorder.h"
#include "ir/primitive.h"

namespace wick::capture {

// Records `len`, `get`, `concat`, `slice`, `tolist` or `from_list`, and returns
// its traced result. A list among the arguments may be traced, or hold leaves.
// `is_none` takes a list and an index, and `get` is for items that are not
// None. Throws std::out_of_range where the example's index is.
c10::IValue RecordListPrimitive(Recorder& recorder, ir::Primitive primitive,
                                const std::vector<c10::IValue>& arguments);

// As the recorder's AddInput and SupplyInput, for a list of any length whose
// tensors are like `item`, but of any sizes.
void AddListInput(Recorder& recorder, const std::string& path,
                  const at::Tensor& item);
c10::IValue SupplyListInput(Recorder& recorder, size_t index,
                            const c10::IValue& example);

}  // namespace wick::capture

#endif  // WICK_FRONTEND_CAPTURE_LIST_RECORDING_H_
