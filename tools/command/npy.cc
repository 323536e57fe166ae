#include <algorithm>
#include <cstring>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "ir/support/status_macros.h"
#include "ir/tensors.h"
#include "tools/command/tensor_files.h"

namespace wick::command {
namespace {

using ir::DType;
using Row = std::pair<std::string_view, DType>;

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr Row kDTypes[] = {
    {"b1", DType::kBool}, {"u1", DType::kU8},   {"u2", DType::kU16},
    {"u4", DType::kU32},  {"u8", DType::kU64},  {"i1", DType::kI8},
    {"i2", DType::kI16},  {"i4", DType::kI32},  {"i8", DType::kI64},
    {"f2", DType::kF16},  {"f4", DType::kF32},  {"f8", DType::kF64},
    {"c8", DType::kC64},  {"c16", DType::kC128}};

// The header is a Python dict. Returns the text between `open` and `close`
// after `key`.
std::optional<std::string_view> Field(std::string_view header,
                                      std::string_view key,
                                      std::string_view open,
                                      std::string_view close) {
  const size_t colon = header.find(':', header.find(key));
  if (colon == header.npos) return std::nullopt;
  const size_t begin = header.find_first_of(open, colon);
  if (begin == header.npos) return std::nullopt;
  const size_t end = header.find_first_of(close, begin + 1);
  if (end == header.npos) return std::nullopt;
  return absl::StripAsciiWhitespace(header.substr(begin + 1, end - begin - 1));
}

void SwapBytes(at::Tensor& tensor) {
  const size_t width = tensor.element_size() / (tensor.is_complex() ? 2 : 1);
  char* data = static_cast<char*>(tensor.data_ptr());
  for (size_t at = 0; at < tensor.nbytes(); at += width)
    std::reverse(data + at, data + at + width);
}

}  // namespace

bool IsNpy(std::string_view bytes) { return bytes.starts_with(kMagic); }

absl::StatusOr<at::Tensor> ParseNpy(std::string_view bytes) {
  absl::Status malformed = absl::DataLossError("it has no valid header");
  if (!IsNpy(bytes) || bytes.size() < 12) return malformed;
  const size_t length_width = bytes[6] == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, &bytes[8], length_width);
  bytes.remove_prefix(8 + length_width);
  const std::string_view header = bytes.substr(0, length);
  const auto descr = Field(header, "descr", "'\"", "'\""),
             shape = Field(header, "shape", "(", ")"),
             fortran = Field(header, "fortran_order", ":", ",}");
  if (length > bytes.size() || !descr || descr->empty() || !shape ||
      (fortran != "True" && fortran != "False")) {
    return malformed;
  }
  const Row* row = std::ranges::find(kDTypes, descr->substr(1), &Row::first);
  if (row == std::end(kDTypes) || descr->find_first_of("<>|=") != 0) {
    return absl::DataLossError(
        absl::StrCat("PyTorch has no dtype '", *descr, "'"));
  }
  std::vector<int64_t> sizes;
  for (std::string_view size :
       absl::StrSplit(*shape, ',', absl::SkipWhitespace())) {
    if (!absl::SimpleAtoi(size, &sizes.emplace_back())) return malformed;
  }
  std::vector<int64_t> order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  if (fortran == "True") {
    std::ranges::reverse(sizes);
    std::ranges::reverse(order);
  }
  WICK_ASSIGN_OR_RETURN(
      at::Tensor tensor,
      TensorFromBytes(row->second, sizes, bytes.substr(length)));
  if (descr->starts_with('>')) SwapBytes(tensor);
  return tensor.permute(order).contiguous();
}

absl::StatusOr<std::string> NpyHeader(const at::Tensor& tensor) {
  const Row* row = std::ranges::find(kDTypes, ir::ToDType(tensor.scalar_type()),
                                     &Row::second);
  if (row == std::end(kDTypes)) {
    return absl::InvalidArgumentError(
        absl::StrCat(".npy cannot hold ", c10::toString(tensor.scalar_type()),
                     "; write safetensors instead"));
  }
  std::string text =
      absl::StrCat("{'descr': '", tensor.element_size() == 1 ? "|" : "<",
                   row->first, "', 'fortran_order': False, 'shape': (");
  for (int64_t size : tensor.sizes()) absl::StrAppend(&text, size, ", ");
  text += "), }";
  constexpr size_t kPrefix = 10, kAlignment = 64;
  text.resize((kPrefix + text.size()) / kAlignment * kAlignment + kAlignment -
                  kPrefix - 1,
              ' ');
  text += '\n';
  const char version_and_length[] = {1, 0, static_cast<char>(text.size()),
                                     static_cast<char>(text.size() >> 8)};
  return absl::StrCat(kMagic, std::string_view(version_and_length, 4), text);
}

}  // namespace wick::command
