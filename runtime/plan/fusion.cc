#include "runtime/plan/fusion.h"

#include <algorithm>
#include <utility>

#include "runtime/plan/sweep.h"

namespace wick::plan {
namespace {

// Whether two operations must not be run block by block, because one touches
// elements that the other writes in another block.
bool Conflict(const Pointwise& earlier, const Pointwise& later) {
  auto clash = [](const Access& written, const Access& other) {
    return written.address.buffer == other.address.buffer &&
           !written.SameAs(other);
  };
  auto reads = [&](const Pointwise& reader, const Access& written) {
    return std::ranges::any_of(reader.operands, [&](const Access& operand) {
      return clash(written, operand);
    });
  };
  return reads(later, earlier.result) ||
         (later.overwrites && (reads(earlier, later.result) ||
                               clash(later.result, earlier.result)));
}

bool CanJoin(const Chain& chain, const Pointwise& next) {
  if (chain.operations.size() == kLongestChain) return false;
  const Dims& sizes = chain.operations[0]->sizes;
  if (next.sizes != sizes) {
    // After a reduction, an operation may work on one number for each row.
    if (!chain.has_rows) return false;
    Dims per_row = sizes;
    per_row.back() = 1;
    if (next.sizes != per_row) return false;
  }
  return std::ranges::none_of(chain.operations, [&](const Pointwise* earlier) {
    return Conflict(*earlier, next);
  });
}

// The first and the last piece of work that touches a buffer.
struct Reach {
  int64_t first = -1;
  int64_t last = -1;
};

std::vector<Reach> FindReaches(std::span<const Work> work, size_t buffers) {
  std::vector<Reach> reaches(buffers);
  for (int64_t i = 0; i < std::ssize(work); ++i) {
    auto touch = [&](int buffer) {
      if (buffer < 0) return;
      if (reaches[buffer].first < 0) reaches[buffer].first = i;
      reaches[buffer].last = i;
    };
    if (const auto* step = std::get_if<Step>(&work[i])) {
      std::ranges::for_each(step->buffers, touch);
      continue;
    }
    const auto& operation = std::get<Pointwise>(work[i]);
    touch(operation.result.address.buffer);
    for (const Access& operand : operation.operands)
      touch(operand.address.buffer);
  }
  return reaches;
}

}  // namespace

std::vector<Step> Fuse(std::vector<Work> work,
                       std::span<const Buffer> buffers) {
  const std::vector<Reach> reaches = FindReaches(work, buffers.size());
  std::vector<Step> steps;
  for (int64_t next = 0; next < std::ssize(work);) {
    if (auto* step = std::get_if<Step>(&work[next])) {
      steps.push_back(std::move(*step));
      ++next;
      continue;
    }
    const int64_t first = next;
    Chain chain;
    for (; next < std::ssize(work); ++next) {
      const auto* operation = std::get_if<Pointwise>(&work[next]);
      if (!operation || (next > first && !CanJoin(chain, *operation))) break;
      chain.operations.push_back(operation);
      chain.has_rows |= simd::IsReduction(operation->function);
    }
    for (const Pointwise* operation : chain.operations) {
      const int buffer = operation->result.address.buffer;
      chain.is_stored.push_back(buffers[buffer].kind != Buffer::Kind::kInner ||
                                reaches[buffer].first < first ||
                                reaches[buffer].last >= next);
    }
    steps.push_back(MakeSweep(chain));
  }
  return steps;
}

}  // namespace wick::plan
