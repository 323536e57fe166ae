#ifndef WICK_RUNTIME_SIMD_ATTENTION_H_
#define WICK_RUNTIME_SIMD_ATTENTION_H_

#include <cstdint>

namespace wick::simd {

// Some queries of one head, at most PanelWidth(), against all its keys. A query
// whose keys are all masked gives zeros.
struct Attention {
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t depth = 0;
  float scale = 1;
  // Query q sees the keys up to number `last_key + q`.
  int64_t last_key = 0;

  // Each has a row of `depth` numbers for each query or key.
  const float* query = nullptr;
  const float* key = nullptr;
  const float* value = nullptr;
  float* output = nullptr;
  int64_t query_stride = 0;
  int64_t key_stride = 0;
  int64_t value_stride = 0;
  int64_t output_stride = 0;

  // Added to the scores, if not null. Its step between queries is 0 or 1.
  const float* mask = nullptr;
  int64_t mask_key_stride = 0;
  int64_t mask_query_step = 0;
};

// `scratch` holds (keys + depth) * PanelWidth() numbers.
void Attend(const Attention& attention, float* scratch);

}  // namespace wick::simd

#endif  // WICK_RUNTIME_SIMD_ATTENTION_H_
