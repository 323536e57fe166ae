#ifndef WICK_PASSES_TRANSFORM_SEEDING_H_
#define WICK_PASSES_TRANSFORM_SEEDING_H_

#include <cstdint>
#include <random>
#include <string_view>
#include <vector>

namespace wick::transform {

// A layer's own random bits. They are the same on each platform, and do not
// depend on which other layers a pass takes.
inline std::mt19937 GeneratorFor(uint64_t seed, std::string_view key) {
  std::vector<uint32_t> words = {static_cast<uint32_t>(seed),
                                 static_cast<uint32_t>(seed >> 32)};
  words.reserve(words.size() + key.size());
  for (const char letter : key) words.push_back(static_cast<uint8_t>(letter));
  std::seed_seq sequence(words.begin(), words.end());
  return std::mt19937(sequence);
}

}  // namespace wick::transform

#endif  // WICK_PASSES_TRANSFORM_SEEDING_H_
