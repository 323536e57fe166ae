#include <cmath>
#include <limits>
#include <string>

#include "runtime/plan/rule.h"

namespace wick::plan {
namespace {

using simd::Function;
using enum Function;

// LibTorch has its own ways with a number that no float holds.
std::optional<Term> TermOf(const Symbol& argument) {
  if (const View* view = argument.floats()) return *view;
  const std::optional<double> number = argument.real();
  if (!number || (std::isfinite(*number) &&
                  std::abs(*number) > std::numeric_limits<float>::max())) {
    return std::nullopt;
  }
  return *number;
}

// In place, the result is the first argument.
template <bool kInPlace>
Symbol Give(Builder& builder, Arguments arguments, Function function,
            Builder::Terms terms) {
  if (!kInPlace) return builder.TryMap(function, terms);
  const View* self = arguments[0].floats();
  return self && builder.Overwrite(function, *self, terms) ? arguments[0]
                                                           : Symbol();
}

template <Function kFunction, bool kInPlace = false>
Symbol Unary(Builder& builder, Arguments arguments) {
  const View* self = arguments[0].floats();
  return self ? Give<kInPlace>(builder, arguments, kFunction, {*self})
              : Symbol();
}

template <Function kFunction, bool kInPlace = false, bool kIsReversed = false>
Symbol Binary(Builder& builder, Arguments arguments) {
  const auto a = TermOf(arguments[0]), b = TermOf(arguments[1]);
  // The third argument is a factor, with which LibTorch rounds just once.
  if (!a || !b || !(a->view || b->view) ||
      (arguments.size() > 2 && arguments[2].real() != 1.0)) {
    return {};
  }
  return Give<kInPlace>(builder, arguments, kFunction,
                        {kIsReversed ? *b : *a, kIsReversed ? *a : *b});
}

// For operators whose number is no operand of TensorIterator, which matters to
// the result's strides.
View LikeUnary(Builder& builder, const View& self) {
  const View* only[] = {&self};
  return builder.New(self.sizes, ElementwiseStrides(self.sizes, only));
}

Symbol WithSetting(Builder& builder, const View& self, Function function,
                   Builder::Terms terms) {
  View result = LikeUnary(builder, self);
  builder.Compute(function, result, terms);
  return result;
}

Symbol Reciprocal(Builder& builder, Arguments arguments) {
  const View* self = arguments[0].floats();
  return self ? WithSetting(builder, *self, kDiv, {1.0, *self}) : Symbol();
}

Symbol Raised(Builder& builder, const View* self, std::optional<double> power) {
  if (self == nullptr) return {};
  if (power == 0.5) return builder.Map(kSqrt, {*self});
  if (power == -0.5) return builder.Map(kRsqrt, {*self});
  if (power != 2.0 && power != 3.0) return {};
  const View square = builder.Map(kMul, {*self, *self});
  return power == 2.0 ? square
                      : WithSetting(builder, *self, kMul, {square, *self});
}

Symbol Power(Builder& builder, Arguments arguments) {
  return Raised(builder, arguments[0].floats(), arguments[1].real());
}

Symbol Square(Builder& builder, Arguments arguments) {
  return Raised(builder, arguments[0].floats(), 2);
}

Symbol Gelu(Builder& builder, Arguments arguments) {
  const std::string& form = *arguments[1].Constant<std::string>();
  if (form == "none") return Unary<kGelu>(builder, arguments);
  return form == "tanh" ? Unary<kGeluTanh>(builder, arguments) : Symbol();
}

template <bool kInPlace>
Symbol LeakyRelu(Builder& builder, Arguments arguments) {
  const View* self = arguments[0].floats();
  const auto slope = TermOf(arguments[1]);
  if (!self || !slope) return {};
  return kInPlace ? Give<true>(builder, arguments, kLeakyRelu, {*self, *slope})
                  : WithSetting(builder, *self, kLeakyRelu, {*self, *slope});
}

template <bool kInPlace, bool kIsHardtanh>
Symbol Clamp(Builder& builder, Arguments arguments) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const View* self = arguments[0].floats();
  const bool has_low = !arguments[1].is_none(),
             has_high = arguments.size() > 2 && !arguments[2].is_none();
  const auto low = has_low ? TermOf(arguments[1]) : Term(-kInfinity),
             high = has_high ? TermOf(arguments[2]) : Term(kInfinity);
  if (!self || !low || !high || !(has_low || has_high) ||
      !(low->number <= high->number)) {
    return {};
  }
  const Function last = has_high ? kMinimum : kMaximum;
  const View before =
      has_low && has_high ? builder.Map(kMaximum, {*self, *low}) : *self;
  const Term& bound = has_high ? *high : *low;
  if (kInPlace) return Give<true>(builder, arguments, last, {before, bound});
  View result =
      kIsHardtanh
          ? builder.New(self->sizes, *StridesIn(ir::Format::kPreserve, *self))
          : LikeUnary(builder, *self);
  builder.Compute(last, result, {before, bound});
  return result;
}

// The sizes of a choice by `test`, if that is a tensor of bools.
std::optional<Dims> SizesOfChoice(const View* test, Builder::Terms terms) {
  if (test == nullptr || test->dtype != ir::DType::kBool) return std::nullopt;
  std::optional<Dims> sizes = test->sizes;
  for (const Term& term : terms) {
    if (sizes && term.view) sizes = Broadcast(*sizes, term.view->sizes);
  }
  return sizes;
}

View Choose(Builder& builder, View result, const View& test, const Term& yes,
            const Term& no) {
  const View numbers = builder.New(result.sizes, result.strides);
  builder.Compute(kFromBool, numbers, {test});
  builder.Compute(kWhere, result, {numbers, yes, no});
  return result;
}

Symbol Where(Builder& builder, Arguments arguments) {
  const View* test = arguments[0].tensor();
  const auto yes = TermOf(arguments[1]), no = TermOf(arguments[2]);
  if (!yes || !no || !(yes->view || no->view)) return {};
  const auto sizes = SizesOfChoice(test, {*yes, *no});
  if (!sizes) return {};
  const View* operands[] = {test, yes->view, no->view};
  return Choose(builder,
                builder.New(*sizes, ElementwiseStrides(*sizes, operands)),
                *test, *yes, *no);
}

Symbol MaskedFill(Builder& builder, Arguments arguments) {
  const View *self = arguments[0].floats(), *test = arguments[1].tensor();
  const auto value = TermOf(arguments[2]);
  const auto sizes = self ? SizesOfChoice(test, {*self}) : std::nullopt;
  if (!sizes || !value) return {};
  return Choose(builder, builder.New(*sizes), *test, *value, *self);
}

// With the running statistics, which it leaves alone.
Symbol BatchNorm(Builder& builder, Arguments arguments) {
  const View* input = arguments[0].floats();
  if (!input || input->rank() < 2 || arguments[5].flag()) return {};
  const Dims channels = {input->sizes[1]};
  for (int i = 1; i < 5; ++i) {
    const View* vector = arguments[i].floats();
    if (vector ? vector->sizes != channels : i > 2 || !arguments[i].is_none()) {
      return {};
    }
  }
  const double epsilon = *arguments[7].real();
  if (!(epsilon > 0)) return {};
  auto or_else = [&](int i, double neutral) {
    return TermOf(arguments[i]).value_or(neutral);
  };
  const View inverse = builder.Map(
      kRsqrt, {builder.Map(kAdd, {*arguments[4].floats(), epsilon})});
  View scale = builder.Map(kMul, {inverse, or_else(1, 1)});
  View shift = builder.Map(
      kSub,
      {or_else(2, 0), builder.Map(kMul, {*arguments[3].floats(), scale})});
  for (int64_t d = 2; d < input->rank(); ++d) {
    scale = Unsqueezed(scale, 1);
    shift = Unsqueezed(shift, 1);
  }
  const ir::Format format =
      input->IsContiguous() ? ir::Format::kContiguous : SuggestedFormat(*input);
  const Dims strides = *StridesIn(format, *input);
  if (!input->HasStrides(strides)) return {};
  View result = builder.New(input->sizes, strides);
  builder.Compute(kAdd, result, {builder.Map(kMul, {*input, scale}), shift});
  return result;
}

constexpr Rule kRules[] = {
    {"aten.abs.default", Unary<kAbs>},
    {"aten.add.Scalar", Binary<kAdd>},
    {"aten.add.Tensor", Binary<kAdd>},
    {"aten.add_.Tensor", Binary<kAdd, true>},
    {"aten.batch_norm.default", BatchNorm},
    {"aten.clamp.default", Clamp<false, false>},
    {"aten.clamp_.default", Clamp<true, false>},
    {"aten.clamp_min.default", Clamp<false, false>},
    {"aten.div.Scalar", Binary<kDiv>},
    {"aten.div.Tensor", Binary<kDiv>},
    {"aten.div_.Tensor", Binary<kDiv, true>},
    {"aten.exp.default", Unary<kExp>},
    {"aten.gelu.default", Gelu},
    {"aten.hardsigmoid.default", Unary<kHardsigmoid>},
    {"aten.hardsigmoid_.default", Unary<kHardsigmoid, true>},
    {"aten.hardswish.default", Unary<kHardswish>},
    {"aten.hardswish_.default", Unary<kHardswish, true>},
    {"aten.hardtanh.default", Clamp<false, true>},
    {"aten.hardtanh_.default", Clamp<true, true>},
    {"aten.leaky_relu.default", LeakyRelu<false>},
    {"aten.leaky_relu_.default", LeakyRelu<true>},
    {"aten.log.default", Unary<kLog>},
    {"aten.masked_fill.Scalar", MaskedFill},
    {"aten.maximum.default", Binary<kMaximum>},
    {"aten.minimum.default", Binary<kMinimum>},
    {"aten.mul.Scalar", Binary<kMul>},
    {"aten.mul.Tensor", Binary<kMul>},
    {"aten.mul_.Tensor", Binary<kMul, true>},
    {"aten.neg.default", Unary<kNeg>},
    {"aten.pow.Tensor_Scalar", Power},
    {"aten.reciprocal.default", Reciprocal},
    {"aten.relu.default", Unary<kRelu>},
    {"aten.relu_.default", Unary<kRelu, true>},
    {"aten.rsqrt.default", Unary<kRsqrt>},
    {"aten.rsub.Scalar", Binary<kSub, false, true>},
    {"aten.rsub.Tensor", Binary<kSub, false, true>},
    {"aten.sigmoid.default", Unary<kSigmoid>},
    {"aten.sigmoid_.default", Unary<kSigmoid, true>},
    {"aten.silu.default", Unary<kSilu>},
    {"aten.silu_.default", Unary<kSilu, true>},
    {"aten.sqrt.default", Unary<kSqrt>},
    {"aten.square.default", Square},
    {"aten.sub.Scalar", Binary<kSub>},
    {"aten.sub.Tensor", Binary<kSub>},
    {"aten.sub_.Tensor", Binary<kSub, true>},
    {"aten.tanh.default", Unary<kTanh>},
    {"aten.tanh_.default", Unary<kTanh, true>},
    {"aten.where.ScalarOther", Where},
    {"aten.where.ScalarSelf", Where},
    {"aten.where.self", Where},
};

}  // namespace

std::span<const Rule> ElementwiseRules() { return kRules; }

}  // namespace wick::plan
