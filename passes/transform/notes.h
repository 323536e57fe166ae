#ifndef WICK_PASSES_TRANSFORM_NOTES_H_
#define WICK_PASSES_TRANSFORM_NOTES_H_

#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "passes/transform/sites.h"

// The keys of Node::metadata that say what passes have done to a site's
// operands: "wick.weight_format", "wick.input_bits" and so on.
namespace wick::transform {

inline constexpr std::string_view kFormatNote = "format";
inline constexpr std::string_view kBitsNote = "bits";
// What scales and zero points add for each element, if the sizes are known.
inline constexpr std::string_view kScaleBitsNote = "scale_bits";
// How its mask was chosen, in words.
inline constexpr std::string_view kMaskNote = "mask";

inline std::string NoteKey(Role role, std::string_view note) {
  return absl::StrCat("wick.", NameOf(role), "_", note);
}

}  // namespace wick::transform

#endif  // WICK_PASSES_TRANSFORM_NOTES_H_
