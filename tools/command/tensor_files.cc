#include "tools/command/tensor_files.h"

#include <algorithm>

#include "ATen/EmptyTensor.h"
#include "absl/strings/str_cat.h"
#include "ir/checkpoint/safetensors.h"
#include "ir/support/files.h"
#include "ir/support/status_macros.h"
#include "ir/tensors.h"

namespace wick::command {
namespace {

absl::StatusOr<NamedTensors> ParseSafetensors(std::string_view file) {
  WICK_ASSIGN_OR_RETURN(const auto stored, ir::ParseSafetensors(file));
  NamedTensors tensors;
  tensors.reserve(stored.size());
  for (const auto& [name, dtype, sizes, bytes] : stored) {
    WICK_ASSIGN_OR_RETURN(at::Tensor tensor,
                          TensorFromBytes(dtype, sizes, bytes));
    tensors.emplace_back(name, std::move(tensor));
  }
  return tensors;
}

absl::StatusOr<std::string> SafetensorsHeader(const NamedTensors& tensors) {
  std::vector<ir::StoredTensor> stored;
  stored.reserve(tensors.size());
  for (const auto& [name, tensor] : tensors) {
    WICK_ASSIGN_OR_RETURN(const ir::Type type, ir::StaticTypeOf(tensor));
    stored.push_back({name, type.dtype(), tensor.sizes().vec()});
  }
  return ir::SafetensorsHeader(stored);
}

}  // namespace

absl::StatusOr<at::Tensor> TensorFromBytes(ir::DType dtype,
                                           const std::vector<int64_t>& sizes,
                                           std::string_view bytes) {
  int64_t needed = ir::ByteWidthOf(dtype);
  for (int64_t size : sizes) {
    if (size < 0 || __builtin_mul_overflow(needed, size, &needed)) {
      return absl::DataLossError("a shape is out of range");
    }
  }
  if (needed != bytes.size()) {
    return absl::DataLossError(absl::StrCat("a tensor needs ", needed,
                                            " bytes, but has ", bytes.size()));
  }
  at::Tensor tensor = at::detail::empty_cpu(sizes, ir::ToScalarType(dtype));
  std::ranges::copy(bytes, static_cast<char*>(tensor.data_ptr()));
  return dtype == ir::DType::kBool ? tensor.view(c10::kByte).ne(0) : tensor;
}

absl::StatusOr<NamedTensors> ReadTensors(const std::string& path) {
  WICK_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  auto unreadable = [&](std::string_view format, const absl::Status& cause) {
    return absl::DataLossError(absl::StrCat("cannot read '", path, "' as ",
                                            format, ": ", cause.message()));
  };
  if (IsNpy(bytes) || path.ends_with(".npy")) {
    absl::StatusOr<at::Tensor> tensor = ParseNpy(bytes);
    if (!tensor.ok()) return unreadable(".npy", tensor.status());
    return NamedTensors{{"", *tensor}};
  }
  absl::StatusOr<NamedTensors> tensors = ParseSafetensors(bytes);
  return tensors.ok() ? tensors : unreadable("safetensors", tensors.status());
}

absl::Status WriteTensors(const std::string& path,
                          const NamedTensors& tensors) {
  const bool is_npy = path.ends_with(".npy");
  if (is_npy && tensors.size() != 1) {
    return absl::InvalidArgumentError(
        absl::StrCat("an .npy file holds one tensor, and this call gave ",
                     tensors.size(), "; write safetensors"));
  }
  WICK_ASSIGN_OR_RETURN(
      const std::string header,
      is_npy ? NpyHeader(tensors.at(0).second) : SafetensorsHeader(tensors));
  return WriteFileAtomically(path, [&](const AppendBytes& append) {
    WICK_RETURN_IF_ERROR(append(header));
    for (const auto& [name, tensor] : tensors) {
      const at::Tensor dense =
          tensor.cpu().resolve_conj().resolve_neg().contiguous();
      WICK_RETURN_IF_ERROR(append(
          {static_cast<const char*>(dense.const_data_ptr()), dense.nbytes()}));
    }
    return absl::OkStatus();
  });
}

}  // namespace wick::command
