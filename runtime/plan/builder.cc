#include "runtime/plan/builder.h"

#include <algorithm>

namespace wick::plan {
namespace {

Access AccessTo(const Term& term, size_t rank) {
  Access access{{}, Dims(rank, 0), term.number};
  if (term.view == nullptr) return access;
  const View& view = *term.view;
  access.address = view.address;
  for (int64_t d = 0; d < view.rank(); ++d) {
    if (view.sizes[d] != 1)
      access.strides[d + rank - view.rank()] = view.strides[d];
  }
  return access;
}

}  // namespace

View Builder::New(Dims sizes, Dims strides) {
  View view{{}, ir::DType::kF32, std::move(sizes), std::move(strides)};
  const Buffer buffer{.count = view.count()};
  return Alias(Adopt(std::move(view), buffer));
}

View Builder::Adopt(View view, const Buffer& buffer) {
  view.address.buffer = static_cast<int>(buffers.size());
  buffers.push_back(buffer);
  return view;
}

View Builder::Alias(View view) {
  view.identity = ++identities_;
  return view;
}

void Builder::Compute(simd::Function function, const View& result,
                      Terms terms) {
  const Dims& sizes =
      simd::IsReduction(function) ? terms.begin()->view->sizes : result.sizes;
  Pointwise operation{function, sizes, AccessTo(result, sizes.size()), {}};
  for (const Term& term : terms) {
    operation.operands.push_back(AccessTo(term, sizes.size()));
  }
  work.emplace_back(std::move(operation));
}

bool Builder::Overwrite(simd::Function function, const View& result,
                        Terms terms) {
  if (buffers[result.address.buffer].kind != Buffer::Kind::kInner) return false;
  for (int64_t d = 0; d < result.rank(); ++d) {
    if (result.sizes[d] > 1 && result.strides[d] == 0) return false;
  }
  const bool is_safe = std::ranges::all_of(terms, [&](const Term& term) {
    return term.view == nullptr ||
           (Broadcast(result.sizes, term.view->sizes) == result.sizes &&
            (term.view->address.buffer != result.address.buffer ||
             term.view->SameAs(result)));
  });
  if (!is_safe) return false;
  Compute(function, result, terms);
  std::get<Pointwise>(work.back()).overwrites = true;
  converted_mask.reset();
  return true;
}

std::optional<View> Builder::TryMap(simd::Function function, Terms terms) {
  std::optional<Dims> sizes = Dims();
  absl::InlinedVector<const View*, 3> views;
  for (const Term& term : terms) {
    views.push_back(term.view);
    if (term.view != nullptr) sizes = Broadcast(*sizes, term.view->sizes);
    if (!sizes) return std::nullopt;
  }
  View result = New(*sizes, ElementwiseStrides(*sizes, views));
  Compute(function, result, terms);
  return result;
}

View Builder::Reduce(simd::Function function, const View& view) {
  Dims sizes = view.sizes;
  sizes.back() = 1;
  View result = New(sizes);
  Compute(function, result, {view});
  return result;
}

View Builder::Copy(const View& view, Dims strides) {
  View copy = New(view.sizes, std::move(strides));
  Compute(simd::Function::kCopy, copy, {view});
  return copy;
}

std::optional<WeightView> Builder::WeightOf(const View* view) const {
  if (view == nullptr) return std::nullopt;
  const Buffer& buffer = buffers[view->address.buffer];
  if (buffer.kind != Buffer::Kind::kWeight) return std::nullopt;
  return WeightView{static_cast<const char*>(buffer.data) +
                        view->address.offset * ir::ByteWidthOf(view->dtype),
                    *view};
}

}  // namespace wick::plan
