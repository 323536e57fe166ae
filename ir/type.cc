#include "ir/type.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace wick::ir {
namespace {

bool MayBeEqual(const SizeExpr& a, const SizeExpr& b) {
  return !a.constant() || !b.constant() || a.SameAs(b);
}

template <typename T>
std::string Join(const std::vector<T>& items) {
  return absl::StrJoin(items, ", ", [](std::string* out, const T& item) {
    *out += item.ToString();
  });
}

}  // namespace

Type Type::Int(SizeExpr value) {
  Type type(Kind::kInt);
  type.int_value_ = std::move(value);
  return type;
}

Type Type::Tensor(DType dtype, std::vector<SizeExpr> sizes,
                  std::string device) {
  Type type(Kind::kTensor);
  type.dtype_ = dtype;
  type.sizes_ = std::move(sizes);
  type.device_ = std::move(device);
  return type;
}

Type Type::Optional(Type element) {
  Type type(Kind::kOptional);
  type.elements_.push_back(std::move(element));
  return type;
}

Type Type::List(Type element) {
  Type type(Kind::kList);
  type.elements_.push_back(std::move(element));
  return type;
}

Type Type::Tuple(std::vector<Type> elements) {
  Type type(Kind::kTuple);
  type.elements_ = std::move(elements);
  return type;
}

bool Type::holds_tensors() const {
  return kind_ == Kind::kTensor || kind_ == Kind::kAnyTensor ||
         std::ranges::any_of(elements_, &Type::holds_tensors);
}

std::optional<std::vector<int64_t>> Type::StaticSizes() const {
  std::vector<int64_t> sizes;
  for (const SizeExpr& size : sizes_) {
    if (!size.constant()) return std::nullopt;
    sizes.push_back(size.offset());
  }
  return sizes;
}

Type Type::WithSizes(std::vector<SizeExpr> sizes) const {
  return Tensor(dtype_, std::move(sizes), device_);
}

bool Type::Accepts(const Type& other) const {
  if (kind_ == Kind::kOptional && other.kind_ != Kind::kOptional) {
    return other.kind_ == Kind::kNone || elements_[0].Accepts(other);
  }
  // A list of nothing is empty.
  if (kind_ == Kind::kList && other.kind_ == Kind::kList &&
      other.elements_[0].kind_ == Kind::kNone) {
    return true;
  }
  if (kind_ == Kind::kOptional && other.elements_[0].kind_ == Kind::kNone)
    return true;
  if (kind_ == Kind::kAnyTensor && other.is_tensor()) return true;
  return kind_ == other.kind_ && dtype_ == other.dtype_ &&
         device_ == other.device_ && MayBeEqual(int_value_, other.int_value_) &&
         std::ranges::equal(sizes_, other.sizes_, MayBeEqual) &&
         std::ranges::equal(elements_, other.elements_, &Type::Accepts);
}

bool Type::SameTensorAs(const Type& other) const {
  return is_tensor() && Accepts(other) &&
         std::ranges::equal(sizes_, other.sizes_, &SizeExpr::SameAs);
}

std::string Type::ToString() const {
  switch (kind_) {
    case Kind::kNone:
      return "none";
    case Kind::kBool:
      return "bool";
    case Kind::kInt:
      return int_value_.is_known()
                 ? absl::StrCat("int(", int_value_.ToString(), ")")
                 : "int";
    case Kind::kFloat:
      return "float";
    case Kind::kTensor:
      return absl::StrCat(
          NameOf(dtype_), "[", Join(sizes_), "]",
          device_ == "cpu" ? "" : absl::StrCat(" on \"", device_, "\""));
    case Kind::kAnyTensor:
      return "tensor";
    case Kind::kOptional:
      return absl::StrCat("optional<", Join(elements_), ">");
    case Kind::kList:
      return absl::StrCat("list<", Join(elements_), ">");
    case Kind::kTuple:
      return absl::StrCat("tuple<", Join(elements_), ">");
  }
  return "";
}

}  // namespace wick::ir
