#include "ir/checkpoint/safetensors.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "ir/checkpoint/numbers.h"
#include "ir/support/foreign_formats.h"
#include "ir/support/status_macros.h"
#include "nlohmann/json.hpp"

namespace wick::ir {
namespace {

// The ordered kind takes quadratic time, and copies deep values recursively.
using Json = nlohmann::json;
using Row = std::pair<std::string_view, DType>;

constexpr const char* kMetadata = "__metadata__";
constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.
constexpr Row kDTypes[] = {
    {"BOOL", DType::kBool},      {"U8", DType::kU8},
    {"U16", DType::kU16},        {"U32", DType::kU32},
    {"U64", DType::kU64},        {"I8", DType::kI8},
    {"I16", DType::kI16},        {"I32", DType::kI32},
    {"I64", DType::kI64},        {"F8_E4M3", DType::kF8E4M3FN},
    {"F8_E5M2", DType::kF8E5M2}, {"F16", DType::kF16},
    {"BF16", DType::kBF16},      {"F32", DType::kF32},
    {"F64", DType::kF64},        {"C64", DType::kC64}};

template <typename... Parts>
absl::Status Damage(const Parts&... parts) {
  return absl::DataLossError(absl::StrCat(parts...));
}

// The library would round a fraction, and wrap a negative number around.
absl::StatusOr<std::vector<int64_t>> ParseCounts(const Json& list) {
  const auto& items = list.get_ref<const Json::array_t&>();
  std::vector<int64_t> counts;
  counts.reserve(items.size());
  for (const Json& item : items) {
    if (!item.is_number_unsigned() || item.get<int64_t>() < 0)
      return Damage("a shape or an offset is out of range");
    counts.push_back(item.get<int64_t>());
  }
  return counts;
}

absl::StatusOr<StoredTensor> ParseEntry(const std::string& name,
                                        const Json& entry,
                                        std::string_view data) {
  const auto dtype = entry.at("dtype").get<std::string>();
  const Row* row = std::ranges::find(kDTypes, dtype, &Row::first);
  if (row == std::end(kDTypes)) return Damage("wick has no dtype ", dtype);
  WICK_ASSIGN_OR_RETURN(auto sizes, ParseCounts(entry.at("shape")));
  WICK_ASSIGN_OR_RETURN(const auto range,
                        ParseCounts(entry.at("data_offsets")));
  if (range.size() != 2 || range[0] > range[1])
    return Damage("the offsets of '", name, "' are malformed");
  if (std::cmp_greater(range[1], data.size()))
    return Damage("it ends before its tensors do");
  int64_t reach = ByteWidthOf(row->second);
  for (const int64_t size : sizes) {
    if (__builtin_mul_overflow(reach, std::max<int64_t>(size, 1), &reach))
      return Damage("the shape of '", name, "' is out of range");
  }
  const int64_t needed = ByteCountOf(row->second, sizes);
  if (needed != range[1] - range[0]) {
    return Damage("'", name, "' needs ", needed, " bytes, but has ",
                  range[1] - range[0]);
  }
  return StoredTensor{name, row->second, std::move(sizes),
                      data.substr(range[0], needed)};
}

// The format has no checksum, so this is all that shows bytes put in between.
absl::Status CheckCover(const std::vector<StoredTensor>& tensors,
                        std::string_view data) {
  size_t end = 0;
  for (const StoredTensor& tensor : tensors) {
    if (tensor.bytes.data() != data.data() + end)
      return Damage("its tensors overlap or leave a gap");
    end += tensor.bytes.size();
  }
  if (end == data.size()) return absl::OkStatus();
  return Damage("it is longer than its tensors, by ", data.size() - end,
                " bytes");
}

std::string_view DescribeOtherFormat(std::string_view file) {
  if (file.starts_with("PK\x03\x04"))
    return "it is a zip archive, as torch.save writes; read it with torch.load";
  const std::string_view guess = GuessFormat(file);
  return guess.empty() ? "it has no whole header" : guess;
}

}  // namespace

absl::StatusOr<std::vector<StoredTensor>> ParseSafetensors(
    std::string_view file) {
  uint64_t size = 0;
  if (file.size() > sizeof size) std::memcpy(&size, file.data(), sizeof size);
  if (size == 0 || size > file.size() - sizeof size)
    return Damage(DescribeOtherFormat(file));
  if (size > kMaxHeaderBytes)
    return Damage("its header has ", size, " bytes, and the limit is ",
                  kMaxHeaderBytes);
  const std::string_view data = file.substr(sizeof size + size);
  std::vector<StoredTensor> tensors;
  try {
    const Json header = Json::parse(file.substr(sizeof size, size));
    for (const auto& [name, entry] : header.get_ref<const Json::object_t&>()) {
      if (name == kMetadata) continue;
      WICK_ASSIGN_OR_RETURN(tensors.emplace_back(),
                            ParseEntry(name, entry, data));
    }
  } catch (const Json::exception& error) {
    return Damage("its header is malformed: ", error.what());
  }
  std::ranges::stable_sort(tensors, {}, [](const StoredTensor& tensor) {
    return std::pair(tensor.bytes.data(), tensor.bytes.size());
  });
  WICK_RETURN_IF_ERROR(CheckCover(tensors, data));
  return tensors;
}

absl::StatusOr<std::string> SafetensorsHeader(
    std::span<const StoredTensor> tensors) {
  Json header = {{kMetadata, {{"format", "pt"}}}};
  int64_t offset = 0;
  for (const StoredTensor& tensor : tensors) {
    const Row* row = std::ranges::find(kDTypes, tensor.dtype, &Row::second);
    if (row == std::end(kDTypes) || header.contains(tensor.name)) {
      return absl::InvalidArgumentError(
          absl::StrCat("safetensors cannot hold '", tensor.name,
                       "': its name is taken, or its dtype, ",
                       TorchNameOf(tensor.dtype), ", is not in the format"));
    }
    const int64_t end = offset + ByteCountOf(tensor.dtype, tensor.sizes);
    header[tensor.name] = {{"dtype", row->first},
                           {"shape", tensor.sizes},
                           {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string text =
      header.dump(-1, ' ', false, Json::error_handler_t::replace);
  const uint64_t size = (text.size() + 7) / 8 * 8;
  text.resize(size, ' ');
  return text.insert(0, reinterpret_cast<const char*>(&size), sizeof size);
}

absl::StatusOr<ShardIndex> ParseShardIndex(std::string_view text) {
  try {
    return Json::parse(text).at("weight_map").get<ShardIndex>();
  } catch (const Json::exception& error) {
    return Damage(error.what());
  }
}

std::string ShardIndexText(const ShardIndex& index, int64_t total_bytes) {
  const Json whole = {{"metadata", {{"total_size", total_bytes}}},
                      {"weight_map", index}};
  return whole.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace wick::ir
