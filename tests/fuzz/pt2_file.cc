#include <memory>
#include <tuple>
#include <vector>
#include "absl/strings/str_split.h"
#include "frontend/pt2/load.h"
#include "ir/printer.h"
#include "runtime/module.h"
#include "tests/fuzz/harness.h"
#include "zip.h"

namespace wick::fuzz {
namespace {

// From names and contents in turn, with this between them. In a zip file, no
// change would get past the checksums.
constexpr std::string_view kSeparator = "\n====\n";

std::string Zipped(std::string_view members) {
  const std::vector<std::string_view> parts =
      absl::StrSplit(members, kSeparator);
  zip_source_t* buffer = zip_source_buffer_create(nullptr, 0, 0, nullptr);
  zip_source_keep(buffer);
  zip_t* archive = zip_open_from_source(buffer, ZIP_TRUNCATE, nullptr);
  for (size_t i = 0; i + 1 < parts.size(); i += 2) {
    zip_source_t* source =
        zip_source_buffer(archive, parts[i + 1].data(), parts[i + 1].size(), 0);
    const zip_int64_t index =
        zip_file_add(archive, std::string(parts[i]).c_str(), source, 0);
    if (index < 0) {
      zip_source_free(source);
    } else {
      zip_set_file_compression(archive, index, ZIP_CM_STORE, 0);
    }
  }
  if (zip_close(archive) != 0) zip_discard(archive);
  std::string bytes;
  zip_stat_t stat;
  if (zip_source_stat(buffer, &stat) == 0 && zip_source_open(buffer) == 0) {
    bytes.resize(stat.size);
    zip_source_read(buffer, bytes.data(), bytes.size());
    zip_source_close(buffer);
  }
  zip_source_free(buffer);
  return bytes;
}

}  // namespace

void Fuzz(std::string_view bytes) {
  auto program = LoadProgram(
      AsFile(bytes.starts_with("PK") ? std::string(bytes) : Zipped(bytes)));
  if (!program.ok()) return;
  ir::Print(*program);
  std::ignore =
      Module::Create(std::make_shared<ir::Program>(*std::move(program)));
}

}  // namespace wick::fuzz
