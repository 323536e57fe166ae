#ifndef WICK_FRONTEND_CAPTURE_LIST_RECORDING_H_
#define WICK_FRONTEND_CAPTURE_LIST_RECORDING_H_

#include <vector>

#include "frontend/capture/recorder.h"
#include "ir/primitive.h"

namespace wick::capture {

// Records `len`, `get`, `concat`, `slice`, `tolist` or `from_list`, and returns
// its traced result. A list among the arguments may be traced, or hold leaves.
// Throws std::out_of_range where the example's index is.
c10::IValue RecordListPrimitive(Recorder& recorder, ir::Primitive primitive,
                                const std::vector<c10::IValue>& arguments);

}  // namespace wick::capture

#endif  // WICK_FRONTEND_CAPTURE_LIST_RECORDING_H_
