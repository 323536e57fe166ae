#include "ir/checkpoint/packing.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>

#include "absl/strings/str_cat.h"
#include "c10/util/BFloat16.h"
#include "c10/util/Half.h"
#include "ir/checkpoint/numbers.h"
#include "ir/module_patterns.h"
#include "ir/support/status_macros.h"

namespace wick::ir {
namespace {

using Keys = std::map<std::string, const WeightKey*>;

absl::Status Unpackable(const std::string& key, std::string_view why) {
  return absl::FailedPreconditionError(absl::StrCat(
      "'", key, "' cannot be packed: ", why,
      "; save the weights plain, or leave this one out of the quantization"));
}

template <typename Number>
absl::StatusOr<std::vector<Number>> NumbersOf(const Weight& weight,
                                              DType dtype) {
  WICK_ASSIGN_OR_RETURN(const HostTensor tensor, weight.data->ToHost());
  std::vector<Number> numbers(ByteCountOf(dtype, tensor.sizes) /
                              sizeof(Number));
  CopyNumbers(tensor, dtype, DenseStrides(tensor.sizes),
              reinterpret_cast<char*>(numbers.data()));
  return numbers;
}

absl::StatusOr<std::vector<int8_t>> ZeroPointsOf(const QuantizedWeight& of) {
  if (of.zero_point) return NumbersOf<int8_t>(*of.zero_point, DType::kI8);
  return std::vector<int8_t>(of.rows * of.groups);
}

absl::Status Append(const std::vector<uint32_t>& words,
                    const AppendBytes& append) {
  return append({reinterpret_cast<const char*>(words.data()),
                 words.size() * sizeof words[0]});
}

float RoundedTo(DType dtype, float number) {
  if (dtype == DType::kBF16) return c10::BFloat16(number);
  if (dtype == DType::kF16) return c10::Half(number);
  return number;
}

// The q in [-limit, limit) that gives `number`.
std::optional<int> IntegerFor(float number, DType dtype, float scale,
                              int zero_point, int limit) {
  const float steps = scale == 0 ? 0 : number / scale;
  if (!(std::abs(steps) < 1024)) return std::nullopt;
  const int nearest =
      static_cast<int>(steps + (steps < 0 ? -0.5F : 0.5F)) + zero_point;
  // With 8 bits, bfloat16 may have rounded it by more than half a step.
  for (const int q : {nearest, nearest - 1, nearest + 1}) {
    const float product = static_cast<float>(q - zero_point) * scale;
    if (q >= -limit && q < limit && RoundedTo(dtype, product) == number)
      return q;
  }
  return std::nullopt;
}

// Null unless it is a transient buffer with numbers.
const Weight* FindBuffer(const Program& program, const Keys& keys,
                         const std::string& key) {
  const auto found = keys.find(key);
  if (found == keys.end() ||
      found->second->kind != WeightKey::Kind::kTransientBuffer) {
    return nullptr;
  }
  const Weight& weight = program.weights.at(found->second->weight);
  return weight.data != nullptr ? &weight : nullptr;
}

absl::Status CheckLayer(const Program& program, const WeightKey& key,
                        const std::string& path) {
  const auto module =
      std::ranges::find(program.modules, path, &ModuleInfo::path);
  if (module == program.modules.end() || !key.key.ends_with(".weight") ||
      !IsLinearLayer(*module)) {
    return Unpackable(
        key.key, "transformers unpacks only the weight of an nn.Linear layer");
  }
  for (const WeightKey& other : program.keys) {
    if (other.weight != key.weight || other.key == key.key) continue;
    return Unpackable(key.key, absl::StrCat("it is tied to '", other.key, "'"));
  }
  return absl::OkStatus();
}

absl::StatusOr<QuantizedWeight> Describe(const Program& program,
                                         const Keys& keys,
                                         const WeightKey& key) {
  QuantizedWeight found{key.key, key.key.substr(0, key.key.rfind('.'))};
  WICK_RETURN_IF_ERROR(CheckLayer(program, key, found.module));
  found.weight = program.weights.at(key.weight);
  const Weight& bits = *FindBuffer(program, keys, key.key + "_bits");
  const Weight* scale = FindBuffer(program, keys, key.key + "_scale");
  const Weight* zero_point = FindBuffer(program, keys, key.key + "_zero_point");
  const DType dtype = found.weight.type.dtype();
  if (found.weight.type.rank() != 2 || dtype < DType::kF16 ||
      dtype > DType::kF32) {
    return Unpackable(key.key, "it is no matrix of 16-bit or 32-bit floats");
  }
  absl::Status malformed =
      Unpackable(key.key, "its scales, zero points or bits do not suit it");
  if (scale == nullptr || scale->type.rank() != 2 ||
      scale->type.dtype() != dtype || bits.type.rank() != 0 ||
      bits.type.dtype() != DType::kI64) {
    return malformed;
  }
  const std::vector<int64_t> sizes = *found.weight.type.StaticSizes();
  const std::vector<int64_t> grid = *scale->type.StaticSizes();
  found.rows = sizes[0];
  found.columns = sizes[1];
  found.groups = grid[1];
  found.scale = *scale;
  if (grid[0] != found.rows || found.groups == 0 ||
      found.columns % found.groups != 0) {
    return malformed;
  }
  if (zero_point != nullptr) {
    if (zero_point->type.dtype() != DType::kI8 ||
        zero_point->type.StaticSizes() != grid) {
      return malformed;
    }
    found.zero_point = *zero_point;
  }
  WICK_ASSIGN_OR_RETURN(const auto count,
                        NumbersOf<int64_t>(bits, DType::kI64));
  if (count[0] != 4 && count[0] != 8) {
    return Unpackable(key.key,
                      absl::StrCat("it has ", count[0], " bits, not 4 or 8"));
  }
  found.bits = static_cast<int>(count[0]);
  return found;
}

}  // namespace

bool IsLinearLayer(const ModuleInfo& module) {
  const Operand linear = "torch.nn.modules.linear:Linear";
  if (Operand(module.class_name) == linear) return true;
  const auto bases = module.metadata.find(kBaseClasses);
  return bases != module.metadata.end() && bases->second.As<Operand::List>() &&
         std::ranges::count(*bases->second.As<Operand::List>(), linear) > 0;
}

absl::StatusOr<std::vector<QuantizedWeight>> FindQuantizedWeights(
    const Program& program) {
  Keys keys;
  for (const WeightKey& key : program.keys) keys[key.key] = &key;
  std::vector<QuantizedWeight> found;
  for (const WeightKey& key : program.keys) {
    if (FindBuffer(program, keys, key.key + "_bits") == nullptr) continue;
    WICK_ASSIGN_OR_RETURN(found.emplace_back(), Describe(program, keys, key));
  }
  return found;
}

absl::Status AppendPackedIntegers(const QuantizedWeight& quantized,
                                  const AppendBytes& append) {
  WICK_ASSIGN_OR_RETURN(const HostTensor weight,
                        quantized.weight.data->ToHost());
  WICK_ASSIGN_OR_RETURN(const auto scales,
                        NumbersOf<float>(quantized.scale, DType::kF32));
  WICK_ASSIGN_OR_RETURN(const auto zero_points, ZeroPointsOf(quantized));
  const int bits = quantized.bits, limit = 1 << (bits - 1);
  const int64_t group_size = quantized.columns / quantized.groups;
  const int64_t width = quantized.WordsFor(quantized.columns);
  std::vector<float> numbers;
  return ForEachSlice(weight, [&](const HostTensor& slice, int64_t first) {
    const int64_t rows = slice.sizes[0];
    numbers.resize(rows * quantized.columns);
    CopyNumbers(slice, DType::kF32, DenseStrides(slice.sizes),
                reinterpret_cast<char*>(numbers.data()));
    std::vector<uint32_t> words(rows * width);
    for (int64_t group = 0; group < rows * quantized.groups; ++group) {
      const int64_t row = group / quantized.groups;
      const int64_t start = group % quantized.groups * group_size;
      const int64_t at = first * quantized.groups + group;
      for (int64_t column = start; column < start + group_size; ++column) {
        const std::optional<int> q =
            IntegerFor(numbers[row * quantized.columns + column], weight.dtype,
                       scales[at], zero_points[at], limit);
        if (!q) {
          return Unpackable(
              quantized.key,
              absl::StrCat("its scale does not give the number at [",
                           first + row, ", ", column,
                           "], so it has changed since it was quantized"));
        }
        words[row * width + column * bits / 32] |=
            static_cast<uint32_t>(*q + limit) << column * bits % 32;
      }
    }
    return Append(words, append);
  });
}

absl::Status AppendPackedZeroPoints(const QuantizedWeight& quantized,
                                    const AppendBytes& append) {
  WICK_ASSIGN_OR_RETURN(const auto zero_points, ZeroPointsOf(quantized));
  const int bits = quantized.bits, limit = 1 << (bits - 1);
  const int64_t groups = quantized.groups;
  std::vector<uint32_t> words(quantized.WordsFor(quantized.rows) * groups);
  for (int64_t row = 0; row < quantized.rows; ++row) {
    for (int64_t group = 0; group < groups; ++group) {
      const int shifted = zero_points[row * groups + group] + limit;
      if (shifted < 0 || shifted >= 2 * limit)
        return Unpackable(quantized.key, "a zero point is out of range");
      words[row * bits / 32 * groups + group] |= static_cast<uint32_t>(shifted)
                                                 << row * bits % 32;
    }
  }
  return Append(words, append);
}

}  // namespace wick::ir
