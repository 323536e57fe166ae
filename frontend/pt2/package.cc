#include "frontend/pt2/package.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "frontend/pt2/failures.h"
#include "ir/support/status_macros.h"

namespace wick::pt2 {
namespace {

// The outermost folder that holds `member`, with its slash.
std::optional<std::string> FolderOf(const Archive& archive,
                                    std::string_view member) {
  std::optional<std::string> best;
  for (std::string_view name : archive.names()) {
    if (absl::ConsumeSuffix(&name, member) &&
        (name.empty() || name.ends_with('/')) &&
        (!best || name.size() < best->size())) {
      best = name;
    }
  }
  return best;
}

// The text is searched, since the JSON of some versions is not valid.
std::string_view WriterOf(std::string_view json) {
  constexpr std::string_view kKey = "\"torch_version\"";
  constexpr size_t kLongest = 40;
  const size_t key = json.rfind(kKey);
  if (key == json.npos) return "";
  json = json.substr(key + kKey.size(), kLongest);
  json.remove_prefix(json.find('"') + 1);
  return json.substr(0, json.find('"'));
}

absl::Status RefuseOldLayout(const Archive& archive, const std::string& graph,
                             std::string_view likely_writer) {
  WICK_ASSIGN_OR_RETURN(const Bytes json, archive.Read(graph));
  const std::string_view writer = WriterOf(json.view);
  return Refused(
      "it was saved by PyTorch ", writer.empty() ? likely_writer : writer,
      ", in a layout that pickles the weights; wick reads the files of PyTorch "
      "2.9 and later\n  fix:  with such a PyTorch, export the model again, or "
      "convert a file of 2.7 or 2.8 that you trust: "
      "torch.export.save(torch.export.load(\"old.pt2\"), \"new.pt2\")");
}

absl::Status RefuseOtherArchive(const Archive& archive) {
  constexpr std::string_view kOldGraph = "serialized_exported_program.json";
  if (const auto folder = FolderOf(archive, kOldGraph)) {
    return RefuseOldLayout(archive, absl::StrCat(*folder, kOldGraph),
                           "2.7 or earlier");
  }
  const std::string_view kind =
      FolderOf(archive, "constants.pkl") ? "a TorchScript file"
      : FolderOf(archive, "data.pkl")    ? "a pickle from torch.save"
                                         : "a zip archive of another kind";
  return Refused("it is ", kind,
                 ", and not a .wick or .pt2 file; make one with wick.capture "
                 "or torch.export.save");
}

// Checks one of the members that hold a single word, if it is there.
absl::Status CheckMarker(const Archive& archive, const std::string& top,
                         const std::string& name, std::string_view expected) {
  if (!archive.Has(top + name)) return absl::OkStatus();
  WICK_ASSIGN_OR_RETURN(const Bytes bytes, archive.Read(top + name));
  const std::string_view found = absl::StripAsciiWhitespace(bytes.view);
  if (found == expected) return absl::OkStatus();
  constexpr size_t kShown = 40;
  return Refused("its ", name, " is ", ir::Quote(found.substr(0, kShown)),
                 ", and this wick reads only ", ir::Quote(expected));
}

absl::StatusOr<std::vector<Payload>> ReadPayloads(const Archive& archive,
                                                  const std::string& top,
                                                  std::string_view program,
                                                  std::string_view kind) {
  const std::string folder = absl::StrCat(top, "data/", kind, "/");
  WICK_ASSIGN_OR_RETURN(
      const Bytes json,
      archive.Read(absl::StrCat(folder, program, "_", kind, "_config.json")));
  WICK_ASSIGN_OR_RETURN(std::vector<Payload> payloads,
                        DecodePayloads(json.view));
  for (Payload& payload : payloads) payload.member.insert(0, folder);
  return payloads;
}

absl::StatusOr<PackagedProgram> ReadProgram(const Archive& archive,
                                            const std::string& top,
                                            std::string_view name) {
  const std::string graph = absl::StrCat(top, "models/", name, ".json");
  if (archive.Has(absl::StrCat(top, "data/weights/", name, ".pt"))) {
    return RefuseOldLayout(archive, graph, "2.8");
  }
  PackagedProgram program{std::string(name)};
  WICK_ASSIGN_OR_RETURN(const Bytes json, archive.Read(graph));
  WICK_ASSIGN_OR_RETURN(program.exported, DecodeProgram(json.view));
  WICK_ASSIGN_OR_RETURN(program.weights,
                        ReadPayloads(archive, top, name, "weights"));
  WICK_ASSIGN_OR_RETURN(program.constants,
                        ReadPayloads(archive, top, name, "constants"));
  return program;
}

}  // namespace

absl::StatusOr<std::vector<PackagedProgram>> ReadPackage(
    const Archive& archive) {
  const std::optional<std::string> top = FolderOf(archive, "archive_format");
  if (!top) return RefuseOtherArchive(archive);
  WICK_RETURN_IF_ERROR(CheckMarker(archive, *top, "archive_format", "pt2"));
  WICK_RETURN_IF_ERROR(CheckMarker(archive, *top, "archive_version", "0"));
  WICK_RETURN_IF_ERROR(CheckMarker(archive, *top, "byteorder", "little"));

  std::vector<PackagedProgram> programs;
  bool is_compiled = false;
  for (std::string_view name : archive.names()) {
    if (!absl::ConsumePrefix(&name, *top)) continue;
    is_compiled |= name.starts_with("data/aotinductor/");
    if (absl::ConsumePrefix(&name, "models/") &&
        absl::ConsumeSuffix(&name, ".json") && !name.starts_with("._")) {
      WICK_ASSIGN_OR_RETURN(programs.emplace_back(),
                            ReadProgram(archive, *top, name));
    }
  }
  if (!programs.empty()) return programs;
  if (!is_compiled)
    return Damaged("it holds no program, as when torch.export.save has failed");
  return Refused(
      "it holds only AOTInductor's compiled code, and no graph; save the "
      "exported program itself, with torch.export.save");
}

}  // namespace wick::pt2
