#include "runtime/builtins.h"

#include <sstream>
#include <utility>

#include "ATen/core/Tensor.h"
#include "ATen/core/jit_type.h"
#include "absl/strings/str_cat.h"
#include "ir/diagnostic.h"
#include "ir/support/status_macros.h"
#include "ir/tensors.h"

namespace wick::runtime {
namespace {

using enum ir::Primitive;

constexpr std::string_view kOtherPath =
    "this call takes another path through the model than the example did";
constexpr std::string_view kCaptureAgain =
    "capture the model again with an example like this call, or write this "
    "step "
    "so that Python needs no answer from a tensor or a size";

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

c10::IValue ListOf(c10::ArrayRef<c10::IValue> first,
                   c10::ArrayRef<c10::IValue> second = {}) {
  c10::impl::GenericList list(c10::AnyType::get());
  list.reserve(first.size() + second.size());
  for (const c10::IValue& item : first) list.push_back(item);
  for (const c10::IValue& item : second) list.push_back(item);
  return list;
}

absl::Status Unpack(const ir::Node& node, Stack& stack) {
  const c10::IValue sequence = std::move(stack[0]);
  const c10::ArrayRef<c10::IValue> items = ItemsOf(sequence);
  if (items.size() != node.results().size()) {
    return absl::AbortedError(ir::Diagnostic(
        kOtherPath, node.origin,
        absl::StrCat("the number of pieces was ", node.results().size(),
                     " for the example, and is ", items.size(), " now"),
        kCaptureAgain));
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
      return Give(stack, ListOf(stack));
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
      return Give(stack, ListOf(ItemsOf(stack[0]), ItemsOf(stack[1])));
    case kIsNone:
      return Give(stack, stack[0].isNone());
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
      absl::StrCat(
          "`",
          node.name().empty() ? ir::Describe(node.operand(0)) : node.name(),
          "` was ", ir::Describe(node.operand(1)), " for the example, and is ",
          ir::Describe(found), " now"),
      kCaptureAgain));
}

absl::Status RunRaise(const ir::Node& node, const Stack& stack) {
  std::ostringstream message;
  for (const c10::IValue& part : stack) {
    if (part.isString()) {
      message << part.toStringRef();
    } else if (part.isScalar()) {
      message << ir::Describe(ToNumber(part));
    } else {
      message << part;
    }
  }
  return absl::InvalidArgumentError(ir::Diagnostic(
      absl::StrCat(node.name(), ": ", message.str()), node.origin, "", ""));
}

}  // namespace

Operation PrepareBuiltin(const ir::Node& node) {
  if (node.kind() == ir::NodeKind::kGuard) {
    return [&node](Stack& stack) { return RunGuard(node, stack); };
  }
  if (node.kind() == ir::NodeKind::kRaise) {
    return [&node](Stack& stack) { return RunRaise(node, stack); };
  }
  return [&node](Stack& stack) { return RunPrimitive(node, stack); };
}

}  // namespace wick::runtime
