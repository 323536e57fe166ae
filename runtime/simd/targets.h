#ifndef WICK_RUNTIME_SIMD_TARGETS_H_
#define WICK_RUNTIME_SIMD_TARGETS_H_

// Comes before Highway's headers. On x86 it leaves SSE2, AVX2, and AVX-512 with
// and without VNNI; the others would add only compile time. Tiles are arrays of
// vectors, which rules out those of no fixed size.
#define HWY_DISABLED_TARGETS                                           \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2 | \
   HWY_ALL_SVE | HWY_RVV | HWY_SCALAR)

#endif  // WICK_RUNTIME_SIMD_TARGETS_H_
