#ifndef WICK_TOOLS_COMMAND_TENSOR_FILES_H_
#define WICK_TOOLS_COMMAND_TENSOR_FILES_H_

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ATen/core/Tensor.h"
#include "absl/status/statusor.h"
#include "ir/dtype.h"

namespace wick::command {

using NamedTensors = std::vector<std::pair<std::string, at::Tensor>>;

// Tells safetensors from .npy by the contents. The one tensor of an .npy file
// has an empty name.
absl::StatusOr<NamedTensors> ReadTensors(const std::string& path);
// Writes .npy if `path` ends so, and else safetensors.
absl::Status WriteTensors(const std::string& path, const NamedTensors& tensors);

// The header of an .npy file is followed by the tensor's bytes, dense.
bool IsNpy(std::string_view bytes);
absl::StatusOr<at::Tensor> ParseNpy(std::string_view bytes);
absl::StatusOr<std::string> NpyHeader(const at::Tensor& tensor);

// Copies dense little-endian bytes, which must be just enough.
absl::StatusOr<at::Tensor> TensorFromBytes(ir::DType dtype,
                                           const std::vector<int64_t>& sizes,
                                           std::string_view bytes);

}  // namespace wick::command

#endif  // WICK_TOOLS_COMMAND_TENSOR_FILES_H_
