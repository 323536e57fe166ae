#include "passes/graph/prune/mask_options.h"

#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace wick::pruning {

absl::StatusOr<MaskOptions> MaskOptions::Of(const PruneOptions::Mask& given,
                                            transform::Role role) {
  auto error = [&](const auto&... parts) {
    return absl::InvalidArgumentError(
        absl::StrCat(NameOf(role), ": ", parts...));
  };
  MaskOptions options = {given};
  const bool is_global = given.scope() == PruneOptions::GLOBAL;
  if (given.has_sparsity()) {
    if (!(given.sparsity() >= 0 && given.sparsity() <= 1))
      return error("sparsity must be from 0 to 1, not ", given.sparsity());
    if (is_global && role == transform::Role::kInput) {
      return error(
          "a layer runs before later inputs are known, so they cannot compete; "
          "give them one `threshold`, such as a quantile of their statistics");
    }
  } else if (given.has_pattern()) {
    const std::pair<std::string, std::string> numbers =
        absl::StrSplit(given.pattern(), absl::MaxSplits(':', 1));
    if (!absl::SimpleAtoi(numbers.first, &options.kept) ||
        !absl::SimpleAtoi(numbers.second, &options.run) || options.kept < 1 ||
        options.kept > options.run) {
      return error(
          "a pattern is N:M with N from 1 to M, such as \"2:4\", not \"",
          given.pattern(), "\"");
    }
    if (is_global || given.unit() != PruneOptions::ELEMENT)
      return error("a pattern takes no scope and no unit");
  } else if (given.has_threshold()) {
    if (!(given.threshold() >= 0)) return error("threshold must be at least 0");
    if (options.is_random())
      return error("a threshold needs `method: MAGNITUDE`");
  } else {
    return error("a mask needs one of sparsity, pattern and threshold");
  }
  if (role == transform::Role::kInput &&
      given.unit() == PruneOptions::OUTPUT_CHANNEL)
    return error("an input has no output channels; use `unit: INPUT_CHANNEL`");
  return options;
}

std::string MaskOptions::ToString() const {
  constexpr const char* kUnits[] = {"", " of output channels",
                                    " of input channels"};
  return absl::StrCat(
      given.has_pattern()    ? absl::StrCat(kept, ":", run)
      : given.has_sparsity() ? absl::StrCat(100 * given.sparsity(), "%")
                             : absl::StrCat("up to ", given.threshold()),
      kUnits[given.unit()], is_random() ? " at random" : " by magnitude",
      given.scope() == PruneOptions::GLOBAL ? ", globally" : "");
}

}  // namespace wick::pruning
