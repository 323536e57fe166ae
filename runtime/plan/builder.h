#ifndef WICK_RUNTIME_PLAN_BUILDER_H_
#define WICK_RUNTIME_PLAN_BUILDER_H_

#include <initializer_list>
#include <optional>
#include <utility>
#include <vector>

#include "runtime/plan/packed_weights.h"
#include "runtime/plan/step.h"

namespace wick::plan {

// An operand of an elementwise function. It refers to its view.
struct Term {
  Term(const View& tensor) : view(&tensor) {}
  Term(double value) : number(static_cast<float>(value)) {}

  const View* view = nullptr;
  float number = 0;
};

// Collects the buffers and the work of one plan.
class Builder {
 public:
  using Terms = std::initializer_list<Term>;

  explicit Builder(PackedWeights& packed) : packed_(packed) {}

  // A tensor of floats, with dense strides.
  View New(Dims sizes, Dims strides);
  View New(const Dims& sizes) { return New(sizes, ContiguousStrides(sizes)); }
  // Gives the view of an input or a weight its buffer.
  View Adopt(View view, const Buffer& buffer);
  // The same memory as another tensor object.
  View Alias(View view);

  void Add(Step step) { work.emplace_back(std::move(step)); }
  // The terms must broadcast to the result, or for a reduction be of its sizes
  // but for the last. The result's elements must be new ones.
  void Compute(simd::Function function, const View& result, Terms terms);
  // The same for a result that is in use. Fails unless the plan owns its
  // memory, and no term overlaps it in another way than element by element.
  bool Overwrite(simd::Function function, const View& result, Terms terms);

  // Null if the terms do not broadcast.
  std::optional<View> TryMap(simd::Function function, Terms terms);
  View Map(simd::Function function, Terms terms) {
    return *TryMap(function, terms);
  }
  // Leaves the last dimension with one element.
  View Reduce(simd::Function function, const View& view);
  View Copy(const View& view, Dims strides);
  // `view`, or a copy, that lies in memory as `strides` say.
  View WithStrides(const View& view, const Dims& strides) {
    return view.HasStrides(strides) ? view : Copy(view, strides);
  }

  // Null if the view is not of a weight.
  std::optional<WeightView> WeightOf(const View* view) const;
  PackedWeights& packed() const { return packed_; }

  std::vector<Buffer> buffers;
  std::vector<Work> work;
  // The latest mask of an attention, and the form that the kernel takes. Layers
  // share one mask.
  std::optional<std::pair<View, View>> converted_mask;

 private:
  PackedWeights& packed_;
  int identities_ = 0;
};

}  // namespace wick::plan

#endif  // WICK_RUNTIME_PLAN_BUILDER_H_
