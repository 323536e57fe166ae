// Runs a fuzzer, without libFuzzer, on the files that INPUTS lists and on
// seeded changes of them.

#include <cstdlib>
#include <random>

#include "absl/strings/str_split.h"
#include "ir/support/files.h"
#include "ir/support/testing.h"
#include "tests/fuzz/harness.h"

namespace wick::fuzz {
namespace {

// Moves a few of its own bytes elsewhere, which keeps many changes meaningful.
std::string Changed(std::string bytes, std::mt19937& random) {
  const std::string part = bytes.substr(random() % bytes.size(), random() % 9);
  const size_t place = random() % bytes.size();
  return bytes.replace(place, random() % 2 == 0 ? part.size() : random() % 9,
                       part);
}

TEST(FuzzTest, SurvivesItsInputs) {
  const char* inputs = std::getenv("INPUTS");
  ASSERT_NE(inputs, nullptr);
  for (const std::string_view path : absl::StrSplit(inputs, ' ')) {
    ASSERT_OK_AND_ASSIGN(const std::string bytes, ReadFile(std::string(path)));
    Fuzz(bytes);
    std::mt19937 random(bytes.size());
    for (int i = 0; i < 300; ++i) Fuzz(Changed(bytes, random));
  }
}

}  // namespace
}  // namespace wick::fuzz
