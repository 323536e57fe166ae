#include <cstring>
#include <memory>
#include <tuple>
#include "absl/crc/crc32c.h"
#include "ir/explain.h"
#include "ir/file.h"
#include "ir/printer.h"
#include "runtime/module.h"
#include "tests/fuzz/harness.h"

namespace wick::fuzz {
namespace {

// Or no change would get past the checksum.
std::string WithRightHeader(std::string_view given) {
  constexpr size_t kChecksumAt = 12, kSizeAt = 16, kGraphAt = 24;
  std::string bytes(given);
  if (bytes.size() < kGraphAt) return bytes;
  uint64_t size = 0;
  std::memcpy(&size, &bytes[kSizeAt], sizeof size);
  const auto checksum =
      static_cast<uint32_t>(absl::ComputeCrc32c(given.substr(kGraphAt, size)));
  std::memcpy(&bytes[kChecksumAt], &checksum, sizeof checksum);
  return bytes;
}

}  // namespace

void Fuzz(std::string_view bytes) {
  auto program =
      ir::Load(AsFile(WithRightHeader(bytes)), {.check_weights = false});
  if (!program.ok()) return;
  ir::Explain(*program);
  ir::Print(*program);
  std::ignore =
      Module::Create(std::make_shared<ir::Program>(*std::move(program)));
}

}  // namespace wick::fuzz
