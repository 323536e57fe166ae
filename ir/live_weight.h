#ifndef WICK_IR_LIVE_WEIGHT_H_
#define WICK_IR_LIVE_WEIGHT_H_

#include <memory>
#include <mutex>

namespace wick::ir {

class WeightData;
struct Weight;

// A part of the weight data that starts as plain memory. From the first
// `ToTensor` on, one tensor stands for that memory, and may be trained.
class LiveWeight {
 public:
  // Null until there is a tensor.
  std::shared_ptr<const WeightData> live() const {
    const std::lock_guard lock(mutex_);
    return live_;
  }
  // Takes `offer` unless another thread was first. Returns the one that stays.
  std::shared_ptr<const WeightData> GoLive(
      std::shared_ptr<const WeightData> offer) const {
    const std::lock_guard lock(mutex_);
    if (live_ == nullptr) live_ = std::move(offer);
    return live_;
  }

 private:
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const WeightData> live_;
};

// Notes that the weight's tensor is about to be handed to someone who may write
// to it. True the first time, and never for a tensor that a model holds.
bool HandOut(const Weight& weight);

}  // namespace wick::ir

#endif  // WICK_IR_LIVE_WEIGHT_H_
