#include "frontend/capture/leaf.h"

#include <utility>
#include <vector>

#include "ATen/core/jit_type.h"
#include "frontend/capture/traced_number.h"
#include "frontend/capture/traced_tensor.h"
#include "ir/lists.h"
#include "ir/tensors.h"

namespace wick::capture {
namespace {

using ir::SizeExpr;
using ir::Type;
using Kind = Type::Kind;

SizeExpr CommonSize(const SizeExpr& a, const SizeExpr& b) {
  return a.SameAs(b) ? a : SizeExpr::Unknown();
}

Type Unwrapped(const Type& type) {
  return type.kind() == Kind::kOptional ? type.elements()[0] : type;
}

}  // namespace

Type WithConstantsOnly(const Type& type) {
  if (type.kind() == Kind::kInt) return Type::Int();
  if (type.kind() == Kind::kList)
    return Type::List(WithConstantsOnly(type.elements()[0]));
  if (!type.is_tensor()) return type;
  std::vector<SizeExpr> sizes = type.sizes();
  for (SizeExpr& size : sizes) {
    if (!size.constant()) size = SizeExpr::Unknown();
  }
  return type.WithSizes(std::move(sizes));
}

Type CommonType(const Type& a, const Type& b) {
  if (a.kind() == Kind::kNone || b.kind() == Kind::kNone) {
    Type other = Unwrapped(a.kind() == Kind::kNone ? b : a);
    return other.kind() == Kind::kNone ? other : Type::Optional(other);
  }
  if (a.kind() == Kind::kOptional || b.kind() == Kind::kOptional) {
    return Type::Optional(Unwrapped(CommonType(Unwrapped(a), Unwrapped(b))));
  }
  if (Type::AnyTensor().Accepts(a) && Type::AnyTensor().Accepts(b)) {
    if (!a.is_tensor() || !b.is_tensor() || a.dtype() != b.dtype() ||
        a.device() != b.device() || a.rank() != b.rank()) {
      return Type::AnyTensor();
    }
    std::vector<SizeExpr> sizes;
    sizes.reserve(a.rank());
    for (int d = 0; d < a.rank(); ++d)
      sizes.push_back(CommonSize(a.sizes()[d], b.sizes()[d]));
    return a.WithSizes(std::move(sizes));
  }
  TORCH_CHECK(a.kind() == b.kind(), "no type holds both ", a.ToString(),
              " and ", b.ToString());
  if (a.kind() == Kind::kInt)
    return Type::Int(CommonSize(a.int_value(), b.int_value()));
  if (a.kind() != Kind::kList || b.elements()[0].kind() == Kind::kNone)
    return a;
  if (a.elements()[0].kind() == Kind::kNone) return b;
  return Type::List(CommonType(a.elements()[0], b.elements()[0]));
}

Leaf CommonLeaf(std::span<const std::optional<Leaf>> leaves) {
  std::optional<Leaf> common;
  bool has_gaps = false;
  for (const std::optional<Leaf>& leaf : leaves) {
    has_gaps |= !leaf;
    if (!leaf) continue;
    if (!common) common = leaf;
    common->type = CommonType(common->type, leaf->type);
    common->is_protected |= leaf->is_protected;
  }
  if (has_gaps) common.value().type = WithConstantsOnly(common.value().type);
  return common.value();
}

const TracedList* TracedList::Behind(const c10::IValue& list) {
  if (!list.isList() || list.toListRef().size() != 1) return nullptr;
  const c10::IValue& item = list.toListRef()[0];
  if (item.isTensor()) {
    const TracedTensor* tensor = TracedTensor::Of(item.toTensor());
    return tensor != nullptr ? tensor->list.get() : nullptr;
  }
  if (!item.isSymInt()) return nullptr;
  const auto* number =
      dynamic_cast<TracedNumber*>(item.toSymInt().toSymNode().get());
  return number != nullptr ? number->list.get() : nullptr;
}

c10::IValue TracedList::ToIValue(Leaf leaf) {
  const std::shared_ptr<Session>& session = Session::Current();
  const bool holds_tensors = leaf.type.holds_tensors();
  ir::Value* value = leaf.operand.value();
  auto list = std::make_shared<const TracedList>(std::move(leaf), session,
                                                 session->trace.load()->path());
  if (holds_tensors) {
    const at::Tensor item = TracedTensor::Make(ir::ListToTensor({}, at::kFloat),
                                               value, /*varies=*/true);
    TracedTensor::Of(item)->list = std::move(list);
    return ir::ListOf({item});
  }
  const auto item = TracedNumber::Make({value, 0});
  item->list = std::move(list);
  return ir::ListOf({c10::SymInt(c10::SymNode(item))});
}

c10::IValue ExampleOf(const c10::IValue& value) {
  if (value.isList()) {
    const TracedList* traced = TracedList::Behind(value);
    const c10::TypePtr element = value.toList().elementType();
    c10::impl::GenericList copy(element->kind() == c10::TypeKind::SymIntType
                                    ? c10::IntType::get()
                                    : element);
    for (const c10::IValue& item :
         (traced ? traced->leaf.example : value).toListRef()) {
      copy.push_back(ExampleOf(item));
    }
    return copy;
  }
  if (value.isSymInt()) return value.toSymInt().guard_int(__FILE__, __LINE__);
  if (value.isSymFloat())
    return value.toSymFloat().guard_float(__FILE__, __LINE__);
  if (value.isSymBool())
    return value.toSymBool().guard_bool(__FILE__, __LINE__);
  const TracedTensor* traced =
      value.isTensor() ? TracedTensor::Of(value.toTensor()) : nullptr;
  if (traced == nullptr) return value;
  traced
      ->value();  // Tells its recording, if that is running on another thread.
  return traced->example();
}

}  // namespace wick::capture
