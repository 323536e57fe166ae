#include "passes/graph/prune/weight_masks.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>
#include <string>
#include <utility>

#include "ir/support/status_macros.h"
#include "passes/transform/seeding.h"
#include "passes/transform/weight_math.h"

namespace wick::pruning {
namespace {

using transform::ElementsOf;
using transform::Layer;

// Lower ones go first, and 0 is for what is masked already.
using Score = uint32_t;

// The bits of a magnitude order as it does, with NaN last.
Score ScoreOf(float number) {
  return std::bit_cast<Score>(std::fabs(number)) + 1;
}

// How one dimension lies among a weight's row-major elements.
struct Axis {
  Axis(const ir::Type& type, int64_t dim) : size(type.sizes()[dim].offset()) {
    for (int d = type.rank() - 1; d > dim; --d)
      stride *= type.sizes()[d].offset();
  }
  int64_t IndexOf(int64_t element) const { return element / stride % size; }

  int64_t size;
  int64_t stride = 1;
};

// Where a share of the elements ends, if they are sorted by their scores.
struct Cut {
  // Asked about each unit in turn, as equal scores go in that order.
  bool Removes(Score score, int64_t elements) {
    if (score != last) return score < last;
    if (2 * remainder < elements) return false;
    remainder -= elements;
    return true;
  }

  Score last = 0;
  int64_t remainder = 0;  // How many elements with that score go.
};

// Scores one layer at a time, so that a global cut needs little memory.
class Chooser {
 public:
  Chooser(const ir::Program& program, const MaskOptions& options, uint64_t seed)
      : program_(program), options_(options), seed_(seed) {}

  // A radix selection: first the upper half of the last score, then the lower.
  absl::StatusOr<Cut> FindCut(std::span<const Layer* const> layers) const {
    const PruneOptions::Mask& given = options_.given;
    if (given.has_threshold())
      return Cut{ScoreOf(static_cast<float>(given.threshold())) + 1, 0};
    if (!given.has_sparsity()) return Cut();
    int64_t total = 0;
    for (const Layer* layer : layers) total += ElementsOf(TypeOf(*layer));
    Cut cut = {0, std::llrint(given.sparsity() * static_cast<double>(total))};
    for (const int shift : {16, 0}) {
      std::vector<int64_t> counts(size_t{1} << 16);
      for (const Layer* layer : layers) {
        WICK_ASSIGN_OR_RETURN(const std::vector<Score> scores,
                              ScoresOf(*layer));
        const int64_t unit = UnitSize(*layer, scores);
        for (const Score score : scores) {
          if (shift > 0 || score >> 16 == cut.last >> 16)
            counts[(score >> shift) & 0xffff] += unit;
        }
      }
      Score digit = 0;
      while (cut.remainder > counts[digit]) cut.remainder -= counts[digit++];
      cut.last |= digit << shift;
    }
    return cut;
  }

  absl::StatusOr<ir::Weight> MaskOf(const Layer& layer, Cut& cut) const {
    const ir::Type& type = TypeOf(layer);
    WICK_ASSIGN_OR_RETURN(const std::vector<Score> scores, ScoresOf(layer));
    WICK_ASSIGN_OR_RETURN(std::string mask, PresentMask(layer));
    if (options_.given.has_pattern()) {
      KeepPattern(scores, Axis(type, layer.in_dim()), mask);
    } else {
      const int64_t unit = UnitSize(layer, scores);
      std::vector<bool> removed(scores.size());
      for (size_t i = 0; i < scores.size(); ++i)
        removed[i] = cut.Removes(scores[i], unit);
      const std::optional<Axis> channels = ChannelsOf(layer);
      for (int64_t i = 0; i < std::ssize(mask); ++i) {
        if (removed[channels ? channels->IndexOf(i) : i]) mask[i] = 0;
      }
    }
    return transform::WeightFrom(
        ir::Type::Tensor(ir::DType::kBool, type.sizes(), type.device()),
        std::move(mask));
  }

 private:
  static const ir::Type& TypeOf(const Layer& layer) {
    return layer.weight_slot().type;
  }

  static int64_t UnitSize(const Layer& layer,
                          const std::vector<Score>& scores) {
    return scores.empty() ? 0 : ElementsOf(TypeOf(layer)) / std::ssize(scores);
  }

  std::optional<Axis> ChannelsOf(const Layer& layer) const {
    const PruneOptions::Unit unit = options_.given.unit();
    if (unit == PruneOptions::ELEMENT) return std::nullopt;
    return Axis(TypeOf(layer), unit == PruneOptions::OUTPUT_CHANNEL
                                   ? layer.out_dim()
                                   : layer.in_dim());
  }

  absl::StatusOr<std::vector<float>> NumbersOf(const std::string& name) const {
    WICK_ASSIGN_OR_RETURN(const ir::Weight weight,
                          transform::BoundWeight(program_, name));
    return transform::NumbersOf(weight);
  }

  absl::StatusOr<std::string> PresentMask(const Layer& layer) const {
    std::string mask(ElementsOf(TypeOf(layer)), 1);
    const ir::Node* part =
        layer.weight_slot().path->Find(transform::Part::kWeightMask);
    if (part == nullptr) return mask;
    WICK_ASSIGN_OR_RETURN(
        const std::vector<float> numbers,
        NumbersOf(transform::MakerOf(part->operand(1))->name()));
    for (size_t i = 0; i < std::min(mask.size(), numbers.size()); ++i)
      mask[i] = static_cast<char>(numbers[i] != 0);
    return mask;
  }

  // One for each element or channel.
  absl::StatusOr<std::vector<Score>> ScoresOf(const Layer& layer) const {
    WICK_ASSIGN_OR_RETURN(std::string is_alive, PresentMask(layer));
    std::vector<float> magnitudes(is_alive.size());
    if (!options_.is_random()) {
      WICK_ASSIGN_OR_RETURN(magnitudes, NumbersOf(layer.weight));
    }
    if (const std::optional<Axis> channels = ChannelsOf(layer)) {
      std::vector<double> sums(channels->size);
      std::string has_life(channels->size, 0);
      for (int64_t i = 0; i < std::ssize(is_alive); ++i) {
        if (is_alive[i] == 0) continue;
        sums[channels->IndexOf(i)] += std::fabs(magnitudes[i]);
        has_life[channels->IndexOf(i)] = 1;
      }
      const double share = static_cast<double>(sums.size()) /
                           static_cast<double>(is_alive.size());
      magnitudes.resize(sums.size());
      for (size_t c = 0; c < sums.size(); ++c)
        magnitudes[c] = static_cast<float>(sums[c] * share);
      is_alive = std::move(has_life);
    }
    std::mt19937 random = transform::GeneratorFor(seed_, layer.key);
    std::vector<Score> scores(is_alive.size());
    for (size_t i = 0; i < scores.size(); ++i) {
      if (is_alive[i] == 0) continue;
      scores[i] = options_.is_random() ? static_cast<Score>(random() / 2 + 1)
                                       : ScoreOf(magnitudes[i]);
    }
    return scores;
  }

  // A short last run also keeps up to `kept`.
  void KeepPattern(const std::vector<Score>& scores, const Axis& inputs,
                   std::string& mask) const {
    std::vector<int64_t> run;
    for (int64_t i = 0; i < std::ssize(scores); ++i) {
      const int64_t first = inputs.IndexOf(i);
      if (first % options_.run != 0) continue;
      run.resize(std::min<int64_t>(options_.run, inputs.size - first));
      for (int64_t j = 0; j < std::ssize(run); ++j)
        run[j] = i + j * inputs.stride;
      std::ranges::sort(run, {},
                        [&](int64_t at) { return std::pair(scores[at], at); });
      for (int64_t j = 0; j < std::ssize(run) - options_.kept; ++j)
        mask[run[j]] = 0;
    }
  }

  const ir::Program& program_;
  const MaskOptions& options_;
  uint64_t seed_;
};

}  // namespace

absl::StatusOr<std::vector<ir::Weight>> ChooseMasks(
    const ir::Program& program, std::span<const Layer* const> layers,
    const MaskOptions& options, uint64_t seed) {
  const Chooser chooser(program, options, seed);
  const bool is_global = options.given.scope() == PruneOptions::GLOBAL;
  std::vector<ir::Weight> masks(layers.size());
  Cut cut;
  for (size_t i = 0; i < layers.size(); ++i) {
    if (i == 0 || !is_global) {
      WICK_ASSIGN_OR_RETURN(
          cut, chooser.FindCut(is_global ? layers : layers.subspan(i, 1)));
    }
    WICK_ASSIGN_OR_RETURN(masks[i], chooser.MaskOf(*layers[i], cut));
  }
  return masks;
}

}  // namespace wick::pruning
