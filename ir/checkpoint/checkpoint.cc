#include "ir/checkpoint/checkpoint.h"

#include <algorithm>
#include <filesystem>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "ir/checkpoint/numbers.h"
#include "ir/checkpoint/safetensors.h"
#include "ir/support/files.h"
#include "ir/support/status_macros.h"

namespace wick::ir {
namespace {

namespace fs = std::filesystem;

absl::Status Unreadable(const std::string& path, std::string_view format,
                        std::string_view why) {
  return absl::DataLossError(
      absl::StrCat("cannot read '", path, "' as ", format, ": ", why));
}

absl::StatusOr<Checkpoint> MapFile(const std::string& path) {
  WICK_ASSIGN_OR_RETURN(const auto file, MappedFile::Open(path));
  const auto stored = ParseSafetensors(file->bytes());
  if (!stored.ok())
    return Unreadable(path, "safetensors", stored.status().message());
  Checkpoint tensors;
  for (const auto& [name, dtype, sizes, bytes] : *stored)
    tensors[name] = {dtype, sizes, DenseStrides(sizes), 0, bytes, file};
  return tensors;
}

absl::StatusOr<Checkpoint> MapShards(const std::string& path) {
  constexpr std::string_view kFormat = "an index of shards";
  WICK_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  const absl::StatusOr<ShardIndex> index = ParseShardIndex(text);
  if (!index.ok()) return Unreadable(path, kFormat, index.status().message());
  std::map<std::string, Checkpoint> shards;
  Checkpoint tensors;
  for (const auto& [key, name] : *index) {
    const fs::path relative(name);
    if (relative.is_absolute() || name.find('\0') != name.npos ||
        std::ranges::count(relative, fs::path("..")) > 0) {
      return Unreadable(path, kFormat,
                        absl::StrCat("'", name, "' is outside its folder"));
    }
    if (!shards.contains(name)) {
      WICK_ASSIGN_OR_RETURN(shards[name],
                            MapFile(fs::path(path).parent_path() / relative));
    }
    auto entry = shards[name].extract(key);
    if (entry.empty()) {
      return Unreadable(path, kFormat,
                        absl::StrCat("'", name, "' does not hold '", key, "'"));
    }
    tensors.insert(std::move(entry));
  }
  return tensors;
}

absl::StatusOr<std::vector<std::string>> FilesOf(const fs::path& folder) {
  std::error_code error;
  for (const char* name : {kSingleFileName, kIndexFileName}) {
    if (fs::exists(folder / name, error))
      return std::vector<std::string>{folder / name};
  }
  std::vector<std::string> indices, files;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (name.starts_with('.')) continue;
    if (name.ends_with(".safetensors.index.json"))
      indices.push_back(entry->path());
    if (name.ends_with(".safetensors")) files.push_back(entry->path());
  }
  if (error) {
    return absl::ErrnoToStatus(
        error.value(), absl::StrCat("cannot list '", folder.string(), "'"));
  }
  if (files.empty()) {
    return absl::NotFoundError(
        absl::StrCat("'", folder.string(), "' holds no .safetensors file"));
  }
  if (!indices.empty()) files = std::move(indices);
  std::ranges::sort(files);
  return files;
}

}  // namespace

absl::Status AddToCheckpoint(const std::string& path, Checkpoint& checkpoint) {
  std::vector<std::string> files = {path};
  if (std::error_code ignored; fs::is_directory(path, ignored)) {
    WICK_ASSIGN_OR_RETURN(files, FilesOf(path));
  }
  for (const std::string& file : files) {
    WICK_ASSIGN_OR_RETURN(Checkpoint tensors, file.ends_with(".json")
                                                  ? MapShards(file)
                                                  : MapFile(file));
    checkpoint.merge(tensors);
    if (tensors.empty()) continue;
    return absl::DataLossError(absl::StrCat(
        "'", tensors.begin()->first, "' is both in '", file,
        "' and in another file; name the one file or index to read"));
  }
  return absl::OkStatus();
}

}  // namespace wick::ir
