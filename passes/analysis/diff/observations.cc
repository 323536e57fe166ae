#include "passes/analysis/diff/observations.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"

namespace wick::analysis {
namespace {

using Tensor = Observation::Tensor;
using Comparisons = std::vector<Comparison>;
// A module's path, and whether these are its outputs.
using Side = std::pair<std::string, bool>;

Side SideOf(const Observation& observation) {
  return {observation.values->call->path, observation.values->are_outputs};
}

std::map<Side, std::vector<const Observation*>> BySide(
    const Observations& run) {
  std::map<Side, std::vector<const Observation*>> sides;
  for (const Observation& own : run.calls) sides[SideOf(own)].push_back(&own);
  return sides;
}

bool AllAgree(const Comparisons& comparisons) {
  return !comparisons.empty() &&
         std::ranges::all_of(comparisons, &Comparison::agrees);
}

Comparison Pair(const Tensor& a, const Tensor& b, const Measure& measure) {
  Comparison comparison = {.name = a.name, .difference = measure(a, b)};
  if (a.type != b.type)
    comparison.remark = absl::StrCat(a.type, " against ", b.type);
  return comparison;
}

// For tensors whose names mean nothing: the nearest of one shape go together.
Comparisons PairByLikeness(const Observation& first, const Observation& second,
                           const Measure& measure) {
  std::vector<std::tuple<Comparison, const Tensor*, const Tensor*>> pairs;
  const bool are_alone = first.tensors.size() == 1 &&
                         second.tensors.size() == 1 &&
                         first.values->are_outputs &&
                         first.tensors[0].name == second.tensors[0].name;
  for (const Tensor& a : first.tensors) {
    for (const Tensor& b : second.tensors) {
      if (a.sizes == b.sizes || are_alone)
        pairs.emplace_back(Pair(a, b, measure), &a, &b);
    }
  }
  std::ranges::stable_sort(pairs, {}, [](const auto& pair) {
    const Difference& difference = *std::get<0>(pair).difference;
    return std::pair(!difference.agrees(), difference.max_abs);
  });
  Comparisons comparisons;
  std::vector<const Tensor*> taken;
  for (auto& [comparison, a, b] : pairs) {
    if (std::ranges::count(taken, a) + std::ranges::count(taken, b) > 0)
      continue;
    taken.insert(taken.end(), {a, b});
    comparisons.push_back(std::move(comparison));
  }
  // A lone mismatch beside tensors without a partner may be a wrong pairing.
  if (comparisons.size() <
      std::min(first.tensors.size(), second.tensors.size())) {
    std::erase_if(comparisons, std::not_fn(&Comparison::agrees));
  }
  return comparisons;
}

Comparisons PairTensors(const Observation& first, const Observation& second,
                        const Measure& measure) {
  if (first.values &&
      (first.values->are_inferred || second.values->are_inferred)) {
    return PairByLikeness(first, second, measure);
  }
  Comparisons comparisons;
  for (const Tensor& a : first.tensors) {
    const auto b = std::ranges::find(second.tensors, a.name, &Tensor::name);
    if (b != second.tensors.end()) comparisons.push_back(Pair(a, *b, measure));
  }
  return comparisons;
}

// Where a program may have dropped or moved calls of a module, each of the
// fewer calls is matched with the next of the others that agrees with it.
void PairSome(const std::vector<const Observation*>& firsts,
              const std::vector<const Observation*>& seconds,
              const Measure& measure,
              std::map<const Observation*, Comparisons>& found) {
  const bool first_has_more = firsts.size() > seconds.size();
  const size_t fewer = std::min(firsts.size(), seconds.size());
  size_t spare = std::max(firsts.size(), seconds.size()) - fewer, skipped = 0;
  const auto pair = [&](size_t index, size_t skips) {
    const Observation* a = firsts[index + (first_has_more ? skips : 0)];
    const Observation* b = seconds[index + (first_has_more ? 0 : skips)];
    return std::pair(a, PairTensors(*a, *b, measure));
  };
  for (size_t i = 0; i < fewer; ++i) {
    auto [own, comparisons] = pair(i, skipped);
    for (size_t skips = skipped + 1; !AllAgree(comparisons) && skips <= spare;
         ++skips) {
      auto other = pair(i, skips);
      if (!AllAgree(other.second)) continue;
      std::tie(own, comparisons) = std::move(other);
      skipped = skips;
    }
    // Once they have parted, nothing is gained by searching.
    if (!AllAgree(comparisons)) spare = skipped;
    found[own] = std::move(comparisons);
  }
}

Comparison CountMismatch(const CallValues* values, size_t first,
                         size_t second) {
  return {.values = values,
          .call = static_cast<int64_t>(std::min(first, second)),
          .name = "calls",
          .remark = absl::StrCat("called ", first, " times against ", second)};
}

void AddMissing(const Observation& own, const Observation& other,
                std::string_view program, Comparisons& comparisons) {
  for (const Tensor& tensor : own.tensors) {
    if (tensor.name.starts_with("output") &&
        std::ranges::count(other.tensors, tensor.name, &Tensor::name) == 0) {
      comparisons.push_back(
          {.name = tensor.name,
           .remark = absl::StrCat("only the ", program, " gives it")});
    }
  }
}

}  // namespace

Comparisons Compare(const Observations& first, const Observations& second,
                    const Measure& measure) {
  auto firsts = BySide(first), seconds = BySide(second);
  for (const auto& entry : seconds) firsts.try_emplace(entry.first);
  std::map<const Observation*, Comparisons> found;
  Comparisons surplus;
  for (const auto& [side, own] : firsts) {
    const std::vector<const Observation*>& others = seconds[side];
    if (!first.is_complete(side.first) || !second.is_complete(side.first)) {
      PairSome(own, others, measure, found);
      continue;
    }
    for (size_t i = 0; i < std::min(own.size(), others.size()); ++i) {
      found[own[i]] = PairTensors(*own[i], *others[i], measure);
    }
    if (!side.second || own.size() == others.size()) continue;
    if (own.size() > others.size()) {
      const Observation* extra = own[others.size()];
      found[extra] = {CountMismatch(extra->values, own.size(), others.size())};
    } else {
      surplus.push_back(
          CountMismatch(others[own.size()]->values, own.size(), others.size()));
    }
  }

  Comparisons all;
  std::map<Side, int64_t> counts;
  std::vector<std::string> unchecked;
  const auto add = [&](Comparison comparison) {
    comparison.unchecked = unchecked;
    all.push_back(std::move(comparison));
  };
  for (const Observation& own : first.calls) {
    const int64_t call = counts[SideOf(own)]++;
    for (Comparison& comparison : found[&own]) {
      comparison.values = own.values;
      comparison.call = call;
      add(comparison);
    }
    const auto& [path, are_outputs] = SideOf(own);
    if (AllAgree(found[&own])) {
      // An input may have come from further back than the last module.
      if (are_outputs) unchecked.clear();
    } else if (found[&own].empty() && are_outputs &&
               std::ranges::count(unchecked, path) == 0) {
      unchecked.push_back(path);
    }
  }
  Comparisons last = PairTensors(first.ending, second.ending, measure);
  AddMissing(first.ending, second.ending, "first", last);
  AddMissing(second.ending, first.ending, "second", last);
  std::ranges::for_each(surplus, add);
  std::ranges::for_each(last, add);
  return all;
}

}  // namespace wick::analysis
