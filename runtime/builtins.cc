#include "runtime/builtins.h"

#include <utility>

#include "ATen/core/Tensor.h"
#include "ATen/core/jit_type.h"
#include "ATen/ops/zeros.h"
#include "absl/strings/str_cat.h"
#include "ir/diagnostic.h"
#include "ir/lists.h"
#include "ir/support/status_macros.h"
#include "ir/tensors.h"
#include "runtime/raise.h"

namespace wick::runtime {
namespace {

using enum ir::Primitive;

constexpr std::string_view kOtherPath =
    "this call takes another path through the model than the example did";
constexpr std::string_view kCaptureAgain =
    "capture the model again, with a call like this one in examples=[...]";

absl::Status Failure(const ir::Node& node, std::string_view why) {
  return absl::InvalidArgumentError(
      ir::Diagnostic("the model fails on this call", node.origin, why, ""));
}

absl::Status Give(Stack& stack, c10::IValue result) {
  stack.clear();
  stack.push_back(std::move(result));
  return absl::OkStatus();
}

ir::Operand ToNumber(const c10::IValue& value) {
  if (value.isInt()) return value.toInt();
  if (value.isBool()) return value.toBool();
  return value.toDouble();
}

c10::ArrayRef<c10::IValue> ItemsOf(const c10::IValue& sequence) {
  if (sequence.isTuple()) return sequence.toTupleRef().elements().asArrayRef();
  TORCH_CHECK(sequence.isList(), "expected a list, got ", sequence.tagKind());
  return sequence.toListRef();
}

// A list that nothing else holds grows in place, so a loop that appends is
// linear.
c10::IValue Concat(c10::IValue first, const c10::IValue& second) {
  const bool is_spare = first.isList() && first.use_count() == 1;
  c10::impl::GenericList list =
      is_spare ? std::move(first).toList() : ir::ListOf(ItemsOf(first));
  for (const c10::IValue& item : ItemsOf(second)) list.push_back(item);
  return list;
}

// It has the constant sizes of its type, since those may be relied on unread.
c10::IValue PlaceholderFor(const ir::Type& type) {
  switch (type.kind()) {
    case ir::Type::Kind::kBool:
      return false;
    case ir::Type::Kind::kInt:
      return type.int_value().constant().value_or(0);
    case ir::Type::Kind::kFloat:
      return 0.0;
    case ir::Type::Kind::kList:
      return ir::ListOf({});
    case ir::Type::Kind::kTensor:
    case ir::Type::Kind::kAnyTensor: {
      std::vector<int64_t> sizes;
      sizes.reserve(type.rank());
      for (const ir::SizeExpr& size : type.sizes()) {
        sizes.push_back(size.constant().value_or(0));
      }
      return at::zeros({}, ir::ToScalarType(type.dtype())).expand(sizes);
    }
    default:
      return {};
  }
}

std::string WithReason(const ir::Node& node, std::string why) {
  const auto found = node.metadata.find("reason");
  if (found != node.metadata.end() && found->second.As<std::string>()) {
    absl::StrAppend(&why, "; ", *found->second.As<std::string>());
  }
  return why;
}

// An example does not help where the other path is one that capture refuses.
std::string RemedyFor(const ir::Node& node) {
  return absl::StrCat(
      kCaptureAgain,
      node.metadata.contains("reason")
          ? "; if that is refused, change the model to remove the cause above"
          : "");
}

absl::Status Unpack(const ir::Node& node, Stack& stack) {
  const c10::IValue sequence = std::move(stack[0]);
  const c10::ArrayRef<c10::IValue> items = ItemsOf(sequence);
  if (items.size() != node.results().size()) {
    return absl::AbortedError(ir::Diagnostic(
        kOtherPath, node.origin,
        WithReason(
            node,
            absl::StrCat("the number of pieces was ", node.results().size(),
                         " for the example, and is ", items.size(), " now")),
        RemedyFor(node)));
  }
  stack.assign(items.begin(), items.end());
  return absl::OkStatus();
}

absl::Status RunPrimitive(const ir::Node& node, Stack& stack) {
  const ir::Primitive primitive = *node.primitive();
  switch (primitive) {
    case kSize:
      return Give(stack, stack[0].toTensor().size(stack[1].toInt()));
    case kStride:
      return Give(stack, stack[0].toTensor().stride(stack[1].toInt()));
    case kStorageOffset:
      return Give(stack, stack[0].toTensor().storage_offset());
    case kIsContiguous:
      return Give(stack,
                  stack[0].toTensor().is_contiguous(stack[1].toMemoryFormat()));
    case kList:
      return Give(stack, ir::ListOf(stack));
    case kTuple:
      return Give(stack, c10::ivalue::Tuple::create(stack));
    case kUnpack:
      return Unpack(node, stack);
    case kLen:
      return Give(stack, static_cast<int64_t>(ItemsOf(stack[0]).size()));
    case kGet: {
      const auto size = static_cast<int64_t>(ItemsOf(stack[0]).size());
      const int64_t index = stack[1].toInt();
      if (index < -size || index >= size) {
        return Failure(
            node, absl::StrCat("index ", index, " is out of range for ", size,
                               " items"));
      }
      return Give(stack, ItemsOf(stack[0])[index < 0 ? index + size : index]);
    }
    case kConcat:
      return Give(stack, Concat(std::move(stack[0]), stack[1]));
    case kSlice:
      return Give(stack, ir::SliceList(ItemsOf(stack[0]), stack[1], stack[2],
                                       stack[3]));
    case kToList:
      return Give(stack, ir::TensorToList(stack[0].toTensor()));
    case kFromList:
      return Give(stack,
                  ir::ListToTensor(ItemsOf(stack[0]), stack[1].toScalarType()));
    case kPlaceholder:
      return Give(stack, PlaceholderFor(node.result()->type()));
    case kIsNone:
      return Give(stack, stack[0].isNone());
    case kSame:
      return absl::OkStatus();
    case kUnwrap:
      return stack[0].isNone() ? Failure(node, "a value is None")
                               : absl::OkStatus();
    default: {
      auto result = ir::Evaluate(primitive, ToNumber(stack.front()),
                                 ToNumber(stack.back()));
      if (!result.ok()) return Failure(node, result.status().message());
      return Give(stack, ir::ToIValue(*result));
    }
  }
}

absl::Status RunGuard(const ir::Node& node, Stack& stack) {
  const ir::Operand found = ToNumber(stack[0]);
  stack.clear();
  if (found == node.operand(1)) return absl::OkStatus();
  return absl::AbortedError(ir::Diagnostic(
      kOtherPath, node.origin,
      WithReason(
          node,
          absl::StrCat(
              "`",
              node.name().empty() ? ir::Describe(node.operand(0)) : node.name(),
              "` was ", ir::Describe(node.operand(1)),
              " for the example, and is ", ir::Describe(found), " now")),
      RemedyFor(node)));
}

}  // namespace

Operation PrepareBuiltin(const ir::Node& node) {
  if (node.kind() == ir::NodeKind::kGuard) {
    return [&node](Stack& stack) { return RunGuard(node, stack); };
  }
  if (node.kind() == ir::NodeKind::kRaise) {
    return [&node](Stack& stack) { return Raise(node, stack); };
  }
  return [&node](Stack& stack) { return RunPrimitive(node, stack); };
}

}  // namespace wick::runtime
