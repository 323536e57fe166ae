#ifndef WICK_RUNTIME_REFUSALS_H_
#define WICK_RUNTIME_REFUSALS_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "ATen/core/Tensor.h"
#include "ATen/core/ivalue.h"

// Makes a backward pass fail where it would give other gradients than eager's.
namespace wick::runtime {

// Whether its dtype is one that can have a gradient.
bool IsDifferentiable(const at::Tensor& tensor);
// For a tensor, or any of those in a list or a tuple.
bool RequiresGradients(const c10::IValue& value);
// The same, but not counting a graph that leads to nothing but refusals.
bool LeadsToGradients(const c10::IValue& value);

// An alias of `tensor` whose backward fails with `message`. Autograd takes it
// to depend on `inputs`.
at::Tensor WithFailingBackward(const at::Tensor& tensor, std::string message,
                               at::TensorList inputs = {});

// Collects the refusals of the call that is running on this thread.
class CallRefusals {
 public:
  CallRefusals();
  CallRefusals(const CallRefusals&) = delete;
  CallRefusals& operator=(const CallRefusals&) = delete;
  ~CallRefusals();

  // Refuses the gradient of `tensor`. If that is undefined or is the caller's,
  // it refuses those of all that the call makes.
  static void Refuse(const at::Tensor& tensor, std::string message);
  // The graph has lost a link, so even a result that has none is refused.
  static void RefuseAllResults(std::string message);

  // Both are for the end of the call: with what it has been given or keeps,
  void MarkWritten(std::span<const c10::IValue> values) const;
  // and with what it returns. A result that is one of `inputs` stays itself.
  void MarkResults(std::span<c10::IValue> results,
                   std::span<const c10::IValue> inputs) const;

 private:
  bool HasMade(const at::Tensor& tensor) const;

  CallRefusals* outer_;
  uint64_t first_node_;  // Autograd's number for the first node of the call.
  std::optional<std::string> message_;
  bool covers_all_results_ = false;
};

}  // namespace wick::runtime

#endif  // WICK_RUNTIME_REFUSALS_H_
