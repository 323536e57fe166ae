#ifndef WICK_PASSES_TRANSFORM_SITES_H_
#define WICK_PASSES_TRANSFORM_SITES_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "ir/program.h"
#include "passes/transform/weight_paths.h"

namespace wick::transform {

enum class Role { kInput, kWeight, kBias };

inline constexpr Role kRoles[] = {Role::kInput, Role::kWeight, Role::kBias};
std::string_view NameOf(Role role);

// A floating-point operand of a site.
struct Slot {
  Role role = Role::kInput;
  size_t operand = 0;
  std::optional<WeightPath> path;
  // Of the weight as the program stores it, if there is a path, or else of the
  // operand. The dimensions below are its own.
  ir::Type type;
  // A weight's output channels, or an input's features.
  int64_t channel_dim = 0;
  // What a product sums over. For other operators, the last dimension.
  std::vector<int64_t> row_dims;
};

// A node of the model's own that can be quantized.
struct Site {
  // The first slot in that role, or null.
  const Slot* Find(Role role) const;

  ir::Node* node = nullptr;
  std::string_view category;
  std::vector<Slot> slots;
};

inline constexpr std::string_view kLinear = "linear";
inline constexpr std::string_view kConvolution = "convolution";

// The categories, and the operators in them without their "aten.".
std::vector<std::string> SiteNames();
// Whether `name` is its category or its operator, in place or not.
bool HasName(const Site& site, std::string_view name);

// In the order of the program's text. Changing one site leaves the others
// valid.
std::vector<Site> FindSites(const ir::Program& program);

// Fails if `optimize` has put layers on the tuned kernels.
absl::Status RefuseTunedKernels(const ir::Program& program);

}  // namespace wick::transform

#endif  // WICK_PASSES_TRANSFORM_SITES_H_
