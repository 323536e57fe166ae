#include "runtime/source.h"

#include <algorithm>
#include <utility>

#include "ATen/ScalarOps.h"
#include "ATen/core/jit_type.h"
#include "absl/strings/str_cat.h"
#include "c10/core/InferenceMode.h"
#include "ir/support/status_macros.h"
#include "ir/tensors.h"

namespace wick::runtime {
namespace {

using c10::TypeKind;
using Kind = ir::Type::Kind;

// Boxed kernels trust their stack, so a file must not be able to mislead them.
// A list that was filled in item by item is checked for None as it is used.
ir::Type WithoutNone(const ir::Type& type) {
  return type.kind() == Kind::kOptional ? type.elements()[0] : type;
}

bool Suits(const ir::Type& type, const c10::Type& wanted) {
  const TypeKind kind = wanted.kind();
  if (kind == TypeKind::AnyType) return true;
  if (kind == TypeKind::OptionalType) {
    return type.kind() == Kind::kNone ||
           Suits(type.kind() == Kind::kOptional ? type.elements()[0] : type,
                 *wanted.containedType(0));
  }
  switch (type.kind()) {
    case Kind::kTensor:
    case Kind::kAnyTensor:
      return kind == TypeKind::TensorType;
    case Kind::kBool:
      return kind == TypeKind::BoolType || kind == TypeKind::NumberType;
    case Kind::kInt:
      return kind == TypeKind::IntType || kind == TypeKind::NumberType;
    case Kind::kFloat:
      return kind == TypeKind::FloatType || kind == TypeKind::NumberType;
    case Kind::kList:
      return kind == TypeKind::ListType &&
             Suits(WithoutNone(type.elements()[0]), *wanted.containedType(0));
    default:
      return false;
  }
}

bool Suits(const ir::Operand& operand, const c10::Type& wanted) {
  if (std::optional<ir::Type> type = ir::TypeOf(operand)) {
    return Suits(*type, wanted);
  }
  const TypeKind kind = wanted.kind();
  if (kind == TypeKind::OptionalType) {
    return Suits(operand, *wanted.containedType(0));
  }
  if (operand.As<std::string>()) return kind == TypeKind::StringType;
  if (operand.As<ir::Device>()) return kind == TypeKind::DeviceObjType;
  if (operand.As<ir::DType>() || operand.As<ir::Format>()) {
    return kind == TypeKind::IntType;
  }
  return operand.As<std::complex<double>>() &&
         (kind == TypeKind::NumberType || kind == TypeKind::ComplexType);
}

}  // namespace

Source Source::Constant(c10::IValue value) {
  Source source;
  source.constant_ = std::move(value);
  return source;
}

Source Source::Slot(int slot) {
  Source source;
  source.kind_ = Kind::kSlot;
  source.slot_ = slot;
  return source;
}

Source Source::Built(Kind kind, std::vector<Source> parts,
                     c10::TypePtr element) {
  Source source;
  source.kind_ = kind;
  source.parts_ = std::move(parts);
  source.element_ = std::move(element);
  const bool is_constant = std::ranges::all_of(
      source.parts_, [](const Source& part) { return part.constant(); });
  if (!is_constant) return source;
  // Autograd could not save a tensor that is made under inference mode.
  const c10::InferenceMode ordinary(false);
  return Constant(source.Build({}));
}

absl::StatusOr<Source> Source::For(const ir::Operand& operand,
                                   const c10::TypePtr& wanted,
                                   const DeviceMap& devices, Resolve resolve) {
  c10::TypePtr bare = wanted;
  if (bare && bare->kind() == TypeKind::OptionalType)
    bare = bare->containedType(0);
  const TypeKind kind = bare ? bare->kind() : TypeKind::AnyType;
  const c10::TypePtr element =
      kind == TypeKind::ListType ? bare->containedType(0) : nullptr;

  if (const auto* items = operand.As<ir::Operand::List>();
      items != nullptr && (element || kind == TypeKind::AnyType)) {
    std::vector<Source> parts;
    for (const ir::Operand& item : *items) {
      WICK_ASSIGN_OR_RETURN(parts.emplace_back(),
                            For(item, element, devices, resolve));
    }
    return Built(Kind::kList, std::move(parts),
                 element ? element : c10::TypePtr(c10::AnyType::get()));
  }
  const auto* device = operand.As<ir::Device>();
  Source plain = operand.value() ? resolve(operand.value())
                 : device        ? Constant(devices.Map(device->name))
                                 : Constant(ir::ToIValue(operand));
  if (!wanted) return plain;
  if (Suits(operand, *wanted)) {
    if (!element || operand.is_none()) return plain;
    return Built(Kind::kRetypedList, {plain}, element);
  }
  if (Suits(operand, *c10::NumberType::get())) {
    if (kind == TypeKind::TensorType)
      return Built(Kind::kWrappedNumber, {plain});
    if (kind == TypeKind::FloatType) return Built(Kind::kFloat, {plain});
  }
  return absl::InvalidArgumentError(absl::StrCat("it takes ", wanted->str()));
}

c10::IValue Source::Build(std::span<const c10::IValue> frame) const {
  if (kind_ == Kind::kList) {
    c10::impl::GenericList list(element_);
    list.reserve(parts_.size());
    for (const Source& part : parts_) list.push_back(part.Fetch(frame));
    return list;
  }
  c10::IValue value = parts_[0].Fetch(frame);
  if (kind_ == Kind::kFloat) return value.toScalar().toDouble();
  if (kind_ == Kind::kWrappedNumber) {
    return at::native::wrapped_scalar_tensor(value.toScalar());
  }
  if (value.isNone()) return value;
  c10::impl::GenericList list(element_);
  const bool takes_none = element_->kind() == TypeKind::OptionalType ||
                          element_->kind() == TypeKind::AnyType;
  for (const c10::IValue& item : value.toListRef()) {
    TORCH_CHECK(takes_none || !item.isNone(), "item ", list.size(),
                " of a list is None");
    list.push_back(item);
  }
  return list;
}

}  // namespace wick::runtime
