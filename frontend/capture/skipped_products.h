#ifndef WICK_FRONTEND_CAPTURE_SKIPPED_PRODUCTS_H_
#define WICK_FRONTEND_CAPTURE_SKIPPED_PRODUCTS_H_

#include <cstdint>
#include <functional>
#include <vector>

#include "ATen/core/ivalue.h"
#include "ir/graph.h"

namespace wick::capture {

// Most recordings need only the form of each result. So large linear layers and
// convolutions may give zeros, as they would if their weights were zero, for as
// long as nothing depends on a tensor's numbers. All of this is per thread.

// Skips those of at least `least_work` multiplications. `give_up` must throw,
// and is called if numbers are needed after one was skipped.
void StartSkippingProducts(int64_t least_work, std::function<void()> give_up);
void StopSkippingProducts();
// Whether one was skipped so far. A path need not count those of its siblings.
bool& HasSkippedProduct();

bool MaySkipProduct(const ir::Node& node);
// For such a node. Returns whether it has put a result in the place of its
// arguments.
bool TrySkippingProduct(const ir::Node& node, std::vector<c10::IValue>& values);

// For whatever lets a tensor's numbers decide anything but other such numbers.
void RequireTrueNumbers();

}  // namespace wick::capture

#endif  // WICK_FRONTEND_CAPTURE_SKIPPED_PRODUCTS_H_
