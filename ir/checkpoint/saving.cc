#include "ir/checkpoint/saving.h"
#include "ir/alteration.h"

#include <algorithm>
#include <functional>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "ir/checkpoint/checkpoint.h"
#include "ir/checkpoint/model_config.h"
#include "ir/checkpoint/numbers.h"
#include "ir/checkpoint/packing.h"
#include "ir/checkpoint/safetensors.h"
#include "ir/checkpoint/staging.h"
#include "ir/checkpoint/stored_forms.h"
#include "ir/support/files.h"
#include "ir/support/status_macros.h"
#include "ir/verifier.h"
#include "ir/weight_inputs.h"

namespace wick::ir {
namespace {

struct Entry {
  StoredTensor tensor;
  std::function<absl::Status(const AppendBytes&)> produce;

  int64_t size() const { return ByteCountOf(tensor.dtype, tensor.sizes); }
};
using Entries = std::vector<Entry>;

Entry PlainEntry(const std::string& key, const Weight& weight) {
  auto produce = [data = weight.data](const AppendBytes& append) {
    WICK_ASSIGN_OR_RETURN(const HostTensor whole, data->ToHost());
    return ForEachSlice(whole, [&](const HostTensor& slice, int64_t) {
      const std::vector<char> bytes = BytesOf(slice, slice.dtype);
      return append({bytes.data(), bytes.size()});
    });
  };
  return {{key, weight.type.dtype(), *weight.type.StaticSizes()}, produce};
}

Entries PackedEntries(const QuantizedWeight& of) {
  auto produce_shape = [&of](const AppendBytes& append) {
    const int64_t shape[] = {of.rows, of.columns};
    return append({reinterpret_cast<const char*>(shape), sizeof shape});
  };
  Entries entries = {
      {{of.key + "_packed", DType::kI32, {of.rows, of.WordsFor(of.columns)}},
       std::bind_front(AppendPackedIntegers, std::cref(of))},
      {{of.key + "_shape", DType::kI64, {2}}, produce_shape},
      PlainEntry(of.key + "_scale", of.scale)};
  if (of.zero_point) {
    entries.push_back({{of.key + "_zero_point",
                        DType::kI32,
                        {of.WordsFor(of.rows), of.groups}},
                       std::bind_front(AppendPackedZeroPoints, std::cref(of))});
  }
  return entries;
}

absl::StatusOr<std::vector<Entries>> PlanShards(
    const Program& program, const std::vector<QuantizedWeight>& packed,
    int64_t max_bytes) {
  WICK_ASSIGN_OR_RETURN(const StoredForms forms, StoredForms::Of(program));
  std::vector<Entries> shards(1);
  std::set<std::string> stored;
  int64_t filled = 0;
  for (const WeightKey& key : program.keys) {
    if (key.kind == WeightKey::Kind::kTransientBuffer ||
        !stored.insert(key.weight).second) {
      continue;
    }
    const Weight& weight = program.weights.at(key.weight);
    if (weight.data == nullptr) {
      return absl::FailedPreconditionError(
          absl::StrCat("the program has no numbers for '", key.key,
                       "'; bind them first, with with_weights"));
    }
    if (forms.IsMisread(key.key)) {
      return absl::FailedPreconditionError(absl::StrCat(
          "the model's library would rearrange '", key.key,
          "' as it loads it; use copy_weights_to(model), and save the model"));
    }
    const auto quantized =
        std::ranges::find(packed, key.key, &QuantizedWeight::key);
    const Entries own = quantized != packed.end()
                            ? PackedEntries(*quantized)
                            : Entries{PlainEntry(key.key, weight)};
    int64_t size = 0;
    for (const Entry& entry : own) size += entry.size();
    if (filled > 0 && size > max_bytes - filled) {
      shards.emplace_back();
      filled = 0;
    }
    filled += size;
    shards.back().insert(shards.back().end(), own.begin(), own.end());
  }
  return shards;
}

absl::Status WriteShard(const std::string& path, Entries entries) {
  // So each tensor is aligned to its elements, with no padding.
  std::ranges::stable_sort(entries, std::greater(), [](const Entry& entry) {
    return ByteWidthOf(entry.tensor.dtype);
  });
  std::vector<StoredTensor> tensors;
  tensors.reserve(entries.size());
  for (const Entry& entry : entries) tensors.push_back(entry.tensor);
  WICK_ASSIGN_OR_RETURN(const std::string header, SafetensorsHeader(tensors));
  return WriteFileAtomically(path, [&](const AppendBytes& append) {
    WICK_RETURN_IF_ERROR(append(header));
    for (const Entry& entry : entries)
      WICK_RETURN_IF_ERROR(entry.produce(append));
    return absl::OkStatus();
  });
}

absl::Status WriteShards(const std::filesystem::path& folder,
                         const std::vector<Entries>& shards) {
  if (shards.size() == 1)
    return WriteShard(folder / kSingleFileName, shards[0]);
  ShardIndex index;
  int64_t total = 0;
  for (size_t i = 0; i < shards.size(); ++i) {
    const std::string name =
        absl::StrFormat("model-%05d-of-%05d.safetensors", i + 1, shards.size());
    WICK_RETURN_IF_ERROR(WriteShard(folder / name, shards[i]));
    for (const Entry& entry : shards[i]) {
      index[entry.tensor.name] = name;
      total += entry.size();
    }
  }
  return WriteFileAtomically(folder / kIndexFileName,
                             ShardIndexText(index, total));
}

bool IsPartOfCheckpoint(const std::string& name) {
  std::string form = name;
  std::ranges::replace_if(
      form, [](char letter) { return letter >= '0' && letter <= '9'; }, '0');
  return name == kSingleFileName || name == kIndexFileName ||
         form == "model-00000-of-00000.safetensors";
}

// The caller's, or the captured model's, or else that of the checkpoint which
// is replaced: its quantization_config must not outlast it.
absl::StatusOr<std::optional<std::string>> FindConfig(
    const Program& program, const std::filesystem::path& present,
    const SaveWeightsOptions& options) {
  if (options.config) return options.config;
  const auto noted = program.metadata.find(kModelConfig);
  if (noted != program.metadata.end() && noted->second.As<std::string>())
    return *noted->second.As<std::string>();
  if (std::error_code ignored; std::filesystem::exists(present, ignored))
    return ReadFile(present);
  if (options.packed) return "{}";
  return std::nullopt;
}

// A checkpoint has no place for what the graph does to a weight.
absl::Status RequireBaked(const Program& program) {
  for (const auto& function : program.functions) {
    for (const Node* node : CollectPreOrder(function->body())) {
      const auto part = node->metadata.find("wick.part");
      if (node->metadata.contains(kStandsForWeight) ||
          (part != node->metadata.end() && part->second == "adapter_sum")) {
        return absl::FailedPreconditionError(
            "the program masks, rounds or adapts weights as it runs, and a "
            "checkpoint would hold them from before that; run bake_masks, "
            "bake_quantizers or merge_lora first, or take its state_dict()");
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status RequireModelsWeights(const Program& program) {
  if (program.frozen) {
    return absl::FailedPreconditionError(
        "an optimized program has folded the model's weights into others; use "
        "the program from before `optimize`");
  }
  if (TakesWeights(program)) {
    return absl::FailedPreconditionError(
        "this program was captured with specialize=False, so it holds no "
        "weights");
  }
  return VerifyWeightData(program);
}

absl::Status SaveWeights(const Program& program, const std::string& folder,
                         const SaveWeightsOptions& options) {
  constexpr const char* kConfigName = "config.json";
  WICK_RETURN_IF_ERROR(RequireModelsWeights(program));
  WICK_RETURN_IF_ERROR(RequireBaked(program));
  if (options.max_shard_bytes < 1)
    return absl::InvalidArgumentError("max_shard_bytes must be positive");
  std::vector<QuantizedWeight> packed;
  if (options.packed) {
    WICK_ASSIGN_OR_RETURN(packed, FindQuantizedWeights(program));
    if (packed.empty()) {
      return absl::FailedPreconditionError(
          "the program has no weight with scales to pack; calibrate it with "
          "wick.GPTQ or wick.RoundToNearest first");
    }
  }
  WICK_ASSIGN_OR_RETURN(const std::vector<Entries> shards,
                        PlanShards(program, packed, options.max_shard_bytes));
  WICK_ASSIGN_OR_RETURN(
      std::optional<std::string> config,
      FindConfig(program, std::filesystem::path(folder) / kConfigName,
                 options));
  if (config) {
    WICK_ASSIGN_OR_RETURN(config, ConfigFor(*config, program, packed));
  }
  auto write = [&](const std::filesystem::path& stage) {
    WICK_RETURN_IF_ERROR(WriteShards(stage, shards));
    return config ? WriteFileAtomically(stage / kConfigName, *config)
                  : absl::OkStatus();
  };
  return ReplaceFiles(folder, write, IsPartOfCheckpoint);
}

}  // namespace wick::ir
