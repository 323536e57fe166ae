#include <algorithm>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "ir/support/status_macros.h"
#include "ir/tensors.h"
#include "nlohmann/json.hpp"
#include "tools/command/tensor_files.h"

namespace wick::command {
namespace {

using ir::DType;
using Json = nlohmann::ordered_json;
using Row = std::pair<std::string_view, DType>;

constexpr Row kDTypes[] = {
    {"BOOL", DType::kBool},      {"U8", DType::kU8},
    {"U16", DType::kU16},        {"U32", DType::kU32},
    {"U64", DType::kU64},        {"I8", DType::kI8},
    {"I16", DType::kI16},        {"I32", DType::kI32},
    {"I64", DType::kI64},        {"F8_E4M3", DType::kF8E4M3FN},
    {"F8_E5M2", DType::kF8E5M2}, {"F16", DType::kF16},
    {"BF16", DType::kBF16},      {"F32", DType::kF32},
    {"F64", DType::kF64},        {"C64", DType::kC64}};

absl::StatusOr<at::Tensor> ParseEntry(const Json& entry,
                                      std::string_view data) {
  const auto name = entry.at("dtype").get<std::string>();
  const Row* row = std::ranges::find(kDTypes, name, &Row::first);
  if (row == std::end(kDTypes))
    return absl::DataLossError("wick has no dtype " + name);
  const auto [begin, end] =
      entry.at("data_offsets").get<std::array<uint64_t, 2>>();
  if (begin > end || end > data.size())
    return absl::DataLossError("it ends before its tensors do");
  return TensorFromBytes(row->second,
                         entry.at("shape").get<std::vector<int64_t>>(),
                         data.substr(begin, end - begin));
}

}  // namespace

absl::StatusOr<NamedTensors> ParseSafetensors(std::string_view bytes) {
  uint64_t size = 0;
  if (bytes.size() > sizeof size) std::memcpy(&size, bytes.data(), sizeof size);
  if (size == 0 || size > bytes.size() - sizeof size) {
    return absl::DataLossError("it has no whole header");
  }
  NamedTensors tensors;
  try {
    const Json header = Json::parse(bytes.substr(sizeof size, size));
    for (const auto& [name, entry] : header.get_ref<const Json::object_t&>()) {
      if (name == "__metadata__") continue;
      WICK_ASSIGN_OR_RETURN(
          at::Tensor tensor,
          ParseEntry(entry, bytes.substr(sizeof size + size)));
      tensors.emplace_back(name, std::move(tensor));
    }
  } catch (const Json::exception& error) {
    return absl::DataLossError(
        absl::StrCat("its header is malformed: ", error.what()));
  }
  return tensors;
}

absl::StatusOr<std::string> SafetensorsHeader(const NamedTensors& tensors) {
  Json header = Json::object();
  uint64_t offset = 0;
  for (const auto& [name, tensor] : tensors) {
    const Row* row = std::ranges::find(
        kDTypes, ir::ToDType(tensor.scalar_type()), &Row::second);
    if (row == std::end(kDTypes) || header.contains(name)) {
      return absl::InvalidArgumentError(absl::StrCat(
          "safetensors cannot hold '", name,
          "': its name is taken, or its dtype, ",
          c10::toString(tensor.scalar_type()), ", is not in the format"));
    }
    header[name] = {{"dtype", row->first},
                    {"shape", tensor.sizes().vec()},
                    {"data_offsets", {offset, offset + tensor.nbytes()}}};
    offset += tensor.nbytes();
  }
  std::string text = header.dump();
  const uint64_t size = (text.size() + 7) / 8 * 8;
  text.resize(size, ' ');
  return text.insert(0, reinterpret_cast<const char*>(&size), sizeof size);
}

}  // namespace wick::command
