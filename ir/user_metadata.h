#ifndef WICK_IR_USER_METADATA_H_
#define WICK_IR_USER_METADATA_H_

#include <algorithm>
#include <string>
#include <string_view>

#include "ir/operand.h"

// What users attach to nodes and modules, apart from wick's own notes there.
namespace wick::ir {

// It starts each such key, and is hidden from the user.
inline constexpr std::string_view kUserKey = "user.";

inline Metadata UserMetadataIn(const Metadata& metadata) {
  Metadata own;
  for (const auto& entry : metadata) {
    if (entry.first.starts_with(kUserKey)) own.insert(entry);
  }
  return own;
}

// For nodes that one of them is to stand for.
inline bool HaveSameUserMetadata(const Metadata& a, const Metadata& b) {
  return UserMetadataIn(a) == UserMetadataIn(b);
}

// For nodes that are to be fused: whether one node can hold the entries of
// both.
inline bool CanUniteUserMetadata(const Metadata& a, const Metadata& b) {
  return std::ranges::all_of(UserMetadataIn(a), [&](const auto& entry) {
    const auto other = b.find(entry.first);
    return other == b.end() || other->second == entry.second;
  });
}

}  // namespace wick::ir

#endif  // WICK_IR_USER_METADATA_H_
