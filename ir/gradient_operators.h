#ifndef WICK_IR_GRADIENT_OPERATORS_H_
#define WICK_IR_GRADIENT_OPERATORS_H_

#include <string_view>

// The operators through which a program does what its model does to autograd.
// None of them changes a tensor's numbers.
namespace wick::ir {

// (outputs, differentiable, inputs, saved, numbers, constants, backward) gives
// `outputs`, as those of an `autograd.Function` on `inputs`. `differentiable`
// lists the indices of those that carry gradients. `backward` is the text of a
// function from a gradient for each output and then the three lists, to a
// gradient or None for each input.
inline constexpr std::string_view kCustomBackward =
    "wick.custom_backward.default";
// (outputs, differentiable, inputs, why) is the same with a backward that
// fails.
inline constexpr std::string_view kMissingBackward =
    "wick.missing_backward.default";
// (tensor, why) has a backward pass fail when it reaches the tensor. With None,
// that goes for all that the call makes.
inline constexpr std::string_view kRefuseGradient =
    "wick.refuse_gradient.default";
// (tensors, in_grad_mode) gives a bool tensor of rank 0: whether one of them
// requires gradients and, if `in_grad_mode`, whether gradients are on.
inline constexpr std::string_view kRequiresGrad = "wick.requires_grad.default";
// (tensor, flag) is `requires_grad_`, in a call that computes gradients.
inline constexpr std::string_view kSetRequiresGrad =
    "wick.set_requires_grad.default";

// Metadata on `aten.detach` and `aten.set_`: it is a tensor's `.data`, through
// which autograd sees no writes.
inline constexpr const char* kThroughData = "data";
// Metadata on a `param`: why the weight would get the wrong gradient from
// anything but the model's own tensor.
inline constexpr const char* kLostInFiles = "lost_in_files";

}  // namespace wick::ir

#endif  // WICK_IR_GRADIENT_OPERATORS_H_
