#include "frontend/capture/stand_ins.h"

#include <algorithm>
#include <exception>
#include <functional>
#include <optional>
#include <set>

#include "ATen/core/dispatch/Dispatcher.h"
#include "ATen/ops/arange.h"
#include "ATen/ops/empty.h"
#include "ATen/ops/full.h"
#include "ATen/ops/zeros.h"
#include "frontend/capture/made_up_numbers.h"
#include "ir/lists.h"
#include "ir/operators.h"
#include "ir/tensors.h"

namespace wick::capture {
namespace {

using c10::IValue;

constexpr int64_t kLargestStandIn = int64_t{1} << 22;  // In elements.
constexpr size_t kMostCandidates = 8;

// One way to vary the arguments. Constants are never varied.
struct Trial {
  enum class Fill { kKeep, kPlain, kOnes, kMeta };

  // From a size, and its place counted from the last dimension.
  std::function<int64_t(int64_t, int64_t)> resize = nullptr;
  Fill fill = Fill::kKeep;
  std::optional<int64_t> number = std::nullopt;  // For each int and float.
};

std::vector<int64_t> SizesFor(const ir::Type& type, const SymbolValues& symbols,
                              c10::IntArrayRef otherwise) {
  std::vector<int64_t> sizes = otherwise.vec();
  for (size_t d = 0; d < sizes.size() && d < type.rank(); ++d) {
    const std::optional<int64_t> size = symbols.Evaluate(type.sizes()[d]);
    if (size && *size >= 0) sizes[d] = *size;
  }
  return sizes;
}

// Zero is an index into anything, and one can be divided by.
at::Tensor Plain(c10::IntArrayRef sizes, const at::TensorOptions& options) {
  const bool is_index =
      c10::isIntegralType(options.dtype().toScalarType(), false);
  return at::full(sizes, is_index ? 0 : 1, options);
}

// Repeats or cuts its numbers.
at::Tensor Tiled(at::Tensor tensor, c10::IntArrayRef sizes) {
  if (tensor.sizes() == sizes) return tensor;
  if (tensor.numel() == 0) return Plain(sizes, tensor.options());
  const std::vector<int64_t> old = tensor.sizes().vec();
  for (int64_t d = 0; d < tensor.dim(); ++d) {
    if (old[d] == sizes[d]) continue;
    tensor = tensor.index_select(
        d, at::arange(sizes[d], tensor.options().dtype(at::kLong))
               .remainder(old[d]));
  }
  return tensor;
}

at::Tensor MadeUpLike(const at::Tensor& hollow, c10::IntArrayRef sizes) {
  if (hollow.sizes() == sizes) return hollow;
  return MakeUp(c10::multiply_integers(sizes), hollow.options()).view(sizes);
}

IValue MapItems(const IValue& list,
                absl::FunctionRef<IValue(const IValue&, size_t)> map,
                size_t count) {
  c10::impl::GenericList copy(list.toList().elementType());
  for (size_t i = 0; i < count; ++i) {
    copy.push_back(
        map(i < list.toListRef().size() ? list.toListRef()[i] : IValue(), i));
  }
  return copy;
}

IValue OffMeta(const IValue& result, c10::Device device) {
  if (result.isList()) {
    return MapItems(
        result,
        [&](const IValue& item, size_t) { return OffMeta(item, device); },
        result.toListRef().size());
  }
  if (!result.isTensor() || !result.toTensor().is_meta()) return result;
  return Plain(result.toTensor().sizes(),
               result.toTensor().options().device(device));
}

// Its numbers would cost much time, and mean nothing. Autocast ignores the meta
// device.
bool IsLargeProduct(const ir::Node& node, const std::vector<IValue>& values) {
  constexpr int64_t kLarge = int64_t{1} << 16;  // In elements.
  constexpr std::string_view kProducts[] = {
      "aten.addmm.default",
      "aten.bmm.default",
      "aten.conv1d.default",
      "aten.conv2d.default",
      "aten.linear.default",
      "aten.matmul.default",
      "aten.scaled_dot_product_attention.default"};
  auto is_hollow = [](const IValue& value) {
    return value.isTensor() && IsHollow(value.toTensor());
  };
  return !node.mode.autocast && std::ranges::count(kProducts, node.name()) &&
         std::ranges::none_of(values, is_hollow) &&
         std::ranges::any_of(values, [](const IValue& value) {
           return value.isTensor() && value.toTensor().defined() &&
                  value.toTensor().numel() >= kLarge;
         });
}

class Trials {
 public:
  Trials(const ir::Node& node, const SymbolValues& symbols,
         OnStandIn on_stand_in)
      : node_(node), symbols_(symbols), on_stand_in_(on_stand_in) {}

  // Whether it has put the results in `values`.
  bool Try(const Trial& trial, std::vector<IValue>& values) {
    try {
      std::vector<IValue> stack = values;
      for (size_t i = 0; i < node_.operands().size(); ++i) {
        stack[i] = Vary(trial, node_.operand(i), stack[i]);
      }
      CallOnExamples(*ir::FindOperator(node_.name())->handle, stack);
      for (IValue& result : stack) {
        if (trial.fill == Trial::Fill::kMeta) result = OffMeta(result, device_);
      }
      values = std::move(stack);
      return true;
    } catch (const std::exception&) {
      if (!failure) failure = std::current_exception();
      return false;
    }
  }

  // The sizes that others might have to match, as the first trial has found
  // them.
  std::vector<Trial> Further() const {
    std::vector<Trial> trials;
    auto add = [&](const decltype(Trial::resize)& resize, int64_t size) {
      using enum Trial::Fill;
      for (const Trial::Fill fill : {kKeep, kPlain, kOnes}) {
        // A wrong index on an accelerator is no mere exception.
        if (fill != kPlain && !device_.is_cpu()) continue;
        trials.push_back({resize, fill});
        if (!has_numbers_) continue;
        for (const int64_t number : std::set<int64_t>{0, 1, size}) {
          trials.push_back({resize, fill, number});
        }
      }
    };
    add([](int64_t size, int64_t) { return std::max<int64_t>(size, 1); }, 1);
    trials.push_back({nullptr, Trial::Fill::kMeta});
    for (const int64_t wanted : candidates_) {
      add([=](int64_t, int64_t) { return wanted; }, wanted);
      for (int64_t only = 0; only < rank_; ++only) {
        trials.push_back({[=](int64_t size, int64_t place) {
                            return place == only ? wanted
                                                 : std::max<int64_t>(size, 1);
                          },
                          Trial::Fill::kPlain});
      }
      trials.push_back({[=](int64_t size, int64_t place) {
                          return place < 2 ? std::max(size, wanted) : size;
                        },
                        Trial::Fill::kPlain});
    }
    // Operators on images and boxes want these.
    for (const int64_t wanted : {3, 4})
      add([=](int64_t, int64_t) { return wanted; }, wanted);
    return trials;
  }

  std::exception_ptr failure;

 private:
  void NoteCandidate(int64_t size) {
    if (failure || size < 1 || candidates_.size() >= kMostCandidates) return;
    candidates_.insert(size);
  }

  IValue Vary(const Trial& trial, const ir::Operand& operand,
              const IValue& example) {
    if (const auto* items = operand.As<ir::Operand::List>()) {
      return MapItems(
          example,
          [&](const IValue& item, size_t i) {
            return Vary(trial, (*items)[i], item);
          },
          items->size());
    }
    if (const auto* number = operand.As<int64_t>();
        number && *number != INT64_MAX) {
      NoteCandidate(*number < 0 ? -(*number + 1) + 1 : *number + 1);
      NoteCandidate(*number);
    }
    const ir::Value* value = operand.value();
    if (value == nullptr) return example;
    if (!example.isList())
      return VaryItem(trial, *value, value->type(), example);
    const ir::Type& declared = value->type().elements()[0];
    const ir::Type& element = declared.kind() == ir::Type::Kind::kOptional
                                  ? declared.elements()[0]
                                  : declared;
    const size_t count = example.toListRef().size();
    return MapItems(
        example,
        [&](const IValue& item, size_t) {
          return VaryItem(trial, *value, element,
                          item.isNone() ? StandInFor(element, symbols_) : item);
        },
        trial.resize ? 1 : count);
  }

  IValue VaryItem(const Trial& trial, const ir::Value& value,
                  const ir::Type& type, const IValue& example) {
    if (!type.is_tensor()) {
      has_numbers_ = true;
      if (!trial.number || !(example.isInt() || example.isDouble()))
        return example;
      return example.isInt() ? IValue(*trial.number)
                             : IValue(static_cast<double>(*trial.number));
    }
    const at::Tensor& tensor = example.toTensor();
    device_ = tensor.device();
    rank_ = std::max(rank_, tensor.dim());
    std::vector<int64_t> sizes = SizesFor(type, symbols_, tensor.sizes());
    double elements = 1;
    for (int64_t d = 0; d < tensor.dim(); ++d) {
      NoteCandidate(sizes[d]);
      if (trial.resize && !type.sizes()[d].constant()) {
        sizes[d] = trial.resize(sizes[d], tensor.dim() - 1 - d);
      }
      elements *= static_cast<double>(sizes[d]);
    }
    TORCH_CHECK(elements <= std::max(kLargestStandIn, 16 * tensor.numel()),
                "a stand-in would be too large");
    using enum Trial::Fill;
    at::Tensor stand_in =
        trial.fill != kMeta && IsHollow(tensor) ? MadeUpLike(tensor, sizes)
        : trial.fill == kKeep                   ? Tiled(tensor, sizes)
        : trial.fill == kPlain                  ? Plain(sizes, tensor.options())
        : trial.fill == kOnes
            ? at::full(sizes, 1, tensor.options())
            : at::empty(sizes, tensor.options().device(at::kMeta));
    on_stand_in_(value, tensor, stand_in);
    return stand_in;
  }

  const ir::Node& node_;
  const SymbolValues& symbols_;
  OnStandIn on_stand_in_;
  std::set<int64_t> candidates_ = {1, 2};
  c10::Device device_ = at::kCPU;
  int64_t rank_ = 0;
  bool has_numbers_ = false;
};

}  // namespace

IValue StandInFor(const ir::Type& type, const SymbolValues& symbols) {
  switch (type.kind()) {
    case ir::Type::Kind::kBool:
      return false;
    case ir::Type::Kind::kInt:
      return symbols.Evaluate(type.int_value()).value_or(1);
    case ir::Type::Kind::kFloat:
      return 1.0;
    case ir::Type::Kind::kList:
      return ir::ListOf({});
    default:
      return Plain(
          SizesFor(type, symbols, std::vector<int64_t>(type.rank(), 1)),
          at::TensorOptions(ir::ToScalarType(type.dtype()))
              .device(type.device()));
  }
}

bool RunOnStandIns(const ir::Node& node, const SymbolValues& symbols,
                   std::vector<IValue>& values, OnStandIn on_stand_in) {
  Trials trials(node, symbols, on_stand_in);
  bool is_on_cpu = true;
  node.ForEachInput([&](ir::Value* input) {
    is_on_cpu &= !input->type().is_tensor() || input->type().device() == "cpu";
  });
  // A kernel from another library may not check the indices that it is given.
  if ((IsLargeProduct(node, values) || !node.name().starts_with("aten.")) &&
      trials.Try({nullptr, Trial::Fill::kMeta}, values)) {
    return true;
  }
  trials.failure = nullptr;
  if (trials.Try({nullptr, is_on_cpu ? Trial::Fill::kKeep : Trial::Fill::kMeta},
                 values)) {
    return true;
  }
  for (const Trial& trial : trials.Further()) {
    if (trials.Try(trial, values)) return false;
  }
  std::rethrow_exception(trials.failure);
}

}  // namespace wick::capture
