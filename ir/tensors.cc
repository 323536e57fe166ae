#include "ir/tensors.h"

#include <atomic>
#include <utility>

#include "ATen/core/jit_type.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "c10/core/GradMode.h"
#include "c10/core/InferenceMode.h"
#include "ir/live_weight.h"
#include "ir/support/status_macros.h"

namespace wick::ir {
namespace {

using c10::ScalarType;

constexpr std::pair<DType, ScalarType> kDTypes[] = {
    {DType::kF32, ScalarType::Float},
    {DType::kI64, ScalarType::Long},
    {DType::kBool, ScalarType::Bool},
    {DType::kU8, ScalarType::Byte},
    {DType::kU16, ScalarType::UInt16},
    {DType::kU32, ScalarType::UInt32},
    {DType::kU64, ScalarType::UInt64},
    {DType::kI8, ScalarType::Char},
    {DType::kI16, ScalarType::Short},
    {DType::kI32, ScalarType::Int},
    {DType::kF8E4M3FN, ScalarType::Float8_e4m3fn},
    {DType::kF8E4M3FNUZ, ScalarType::Float8_e4m3fnuz},
    {DType::kF8E5M2, ScalarType::Float8_e5m2},
    {DType::kF8E5M2FNUZ, ScalarType::Float8_e5m2fnuz},
    {DType::kF16, ScalarType::Half},
    {DType::kBF16, ScalarType::BFloat16},
    {DType::kF64, ScalarType::Double},
    {DType::kC32, ScalarType::ComplexHalf},
    {DType::kC64, ScalarType::ComplexFloat},
    {DType::kC128, ScalarType::ComplexDouble},
};

constexpr std::pair<Format, c10::MemoryFormat> kMemoryFormats[] = {
    {Format::kContiguous, c10::MemoryFormat::Contiguous},
    {Format::kPreserve, c10::MemoryFormat::Preserve},
    {Format::kChannelsLast, c10::MemoryFormat::ChannelsLast},
    {Format::kChannelsLast3d, c10::MemoryFormat::ChannelsLast3d},
};

class TensorWeightData final : public WeightData {
 public:
  TensorWeightData(at::Tensor tensor, bool is_shared)
      : tensor_(std::move(tensor)), is_shared_(is_shared) {}

  const at::Tensor& tensor() const { return tensor_; }
  bool HandOut() const { return !is_shared_.exchange(true); }

  bool IsOfType(const Type& type) const override {
    return ToDType(tensor_.scalar_type()) == type.dtype() &&
           type.StaticSizes() == tensor_.sizes().vec();
  }

  absl::StatusOr<HostTensor> ToHost() const override {
    if (tensor_.is_meta()) {
      return absl::FailedPreconditionError("a weight on 'meta' has no numbers");
    }
    const c10::NoGradGuard no_grad;
    auto host = std::make_shared<at::Tensor>(
        tensor_.detach().cpu().resolve_conj().resolve_neg());
    WICK_ASSIGN_OR_RETURN(Type type, StaticTypeOf(*host));
    return HostTensor{type.dtype(),
                      host->sizes().vec(),
                      host->strides().vec(),
                      host->storage_offset(),
                      {static_cast<const char*>(host->storage().data()),
                       host->storage().nbytes()},
                      host};
  }

  std::shared_ptr<const WeightData> Snapshot() const override {
    if (!is_shared_) return nullptr;
    const c10::InferenceMode ordinary(false);
    at::Tensor source = tensor_.detach();
    if (source.is_non_overlapping_and_dense() || source.numel() == 0) {
      return std::make_shared<TensorWeightData>(source.clone(), false);
    }
    // A plain clone would close the gaps, and strides can be observed.
    int64_t extent = 1;
    for (int64_t d = 0; d < source.dim(); ++d) {
      extent += (source.size(d) - 1) * source.stride(d);
    }
    at::Tensor copy = source.as_strided({extent}, {1}).clone();
    return std::make_shared<TensorWeightData>(
        copy.as_strided(source.sizes(), source.strides()), false);
  }

 private:
  at::Tensor tensor_;
  mutable std::atomic<bool> is_shared_;
};

// It lies in all of the storage, so that views of one are saved as such.
at::Tensor TensorOn(const HostTensor& host) {
  using Owner = std::shared_ptr<const void>;
  // One that is made under inference mode could never be trained.
  const c10::InferenceMode ordinary(false);
  c10::DataPtr memory(
      const_cast<char*>(host.storage.data()), new Owner(host.owner),
      [](void* owner) { delete static_cast<Owner*>(owner); }, c10::kCPU);
  at::Tensor tensor = at::detail::make_tensor<c10::TensorImpl>(
      c10::Storage(c10::Storage::use_byte_size_t(), host.storage.size(),
                   std::move(memory)),
      c10::DispatchKeySet(c10::DispatchKey::CPU),
      c10::scalarTypeToTypeMeta(ToScalarType(host.dtype)));
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(host.sizes, host.strides,
                                                      host.offset);
  return tensor;
}

const TensorWeightData& TensorDataOf(const WeightData& data) {
  const auto* plain = dynamic_cast<const LiveWeight*>(&data);
  if (plain == nullptr) return dynamic_cast<const TensorWeightData&>(data);
  std::shared_ptr<const WeightData> live = plain->live();
  if (live == nullptr) {
    const absl::StatusOr<HostTensor> host = data.ToHost();
    TORCH_CHECK(host.ok(), host.status().message());
    live = plain->GoLive(std::make_shared<TensorWeightData>(
        TensorOn(*host), /*is_shared=*/false));
  }
  return TensorDataOf(*live);
}

absl::StatusOr<Weight> MakeWeight(const at::Tensor& tensor, bool is_shared) {
  WICK_ASSIGN_OR_RETURN(Type type, StaticTypeOf(tensor));
  return Weight{type, std::make_shared<TensorWeightData>(tensor, is_shared)};
}

absl::Status Unsupported(std::string_view what) {
  return absl::UnimplementedError(absl::StrCat("a program cannot hold ", what));
}

absl::StatusOr<Operand> IntToConstant(int64_t number, c10::TypeKind kind) {
  if (kind == c10::TypeKind::ScalarTypeType) {
    auto type = static_cast<ScalarType>(number);
    if (std::optional<DType> dtype = ToDType(type)) return Operand(*dtype);
    return Unsupported(absl::StrCat("the dtype ", c10::toString(type)));
  }
  if (kind == c10::TypeKind::LayoutType) {
    if (static_cast<c10::Layout>(number) != c10::kStrided) {
      return Unsupported("a sparse layout");
    }
    return Operand(Format::kStrided);
  }
  if (kind == c10::TypeKind::MemoryFormatType) {
    for (const auto& [format, theirs] : kMemoryFormats) {
      if (static_cast<int64_t>(theirs) == number) return Operand(format);
    }
  }
  return Operand(number);
}

}  // namespace

ScalarType ToScalarType(DType dtype) {
  for (const auto& [ours, theirs] : kDTypes) {
    if (ours == dtype) return theirs;
  }
  return ScalarType::Undefined;
}

std::optional<DType> ToDType(ScalarType type) {
  for (const auto& [ours, theirs] : kDTypes) {
    if (theirs == type) return ours;
  }
  return std::nullopt;
}

absl::StatusOr<Type> StaticTypeOf(const at::Tensor& tensor) {
  if (!tensor.defined()) return Unsupported("an undefined tensor");
  if (tensor.is_nested()) return Unsupported("a nested tensor");
  if (tensor.layout() != c10::kStrided) return Unsupported("a sparse tensor");
  std::optional<DType> dtype = ToDType(tensor.scalar_type());
  if (!dtype) {
    return Unsupported(absl::StrCat("a tensor of dtype ",
                                    c10::toString(tensor.scalar_type())));
  }
  return Type::Tensor(*dtype, {tensor.sizes().begin(), tensor.sizes().end()},
                      tensor.device().str());
}

absl::StatusOr<Weight> ShareWeight(const at::Tensor& tensor) {
  return MakeWeight(tensor, /*is_shared=*/true);
}

absl::StatusOr<Weight> AdoptWeight(const at::Tensor& tensor) {
  return MakeWeight(tensor, /*is_shared=*/false);
}

at::Tensor ToTensor(const Weight& weight) {
  TORCH_CHECK(weight.data != nullptr, "a weight has no numbers; bind it first");
  return TensorDataOf(*weight.data).tensor();
}

bool HandOut(const Weight& weight) {
  return TensorDataOf(*weight.data).HandOut();
}

c10::IValue ToIValue(const Operand& constant) {
  if (const auto* flag = constant.As<bool>()) return *flag;
  if (const auto* number = constant.As<int64_t>()) return *number;
  if (const auto* number = constant.As<double>()) return *number;
  if (const auto* number = constant.As<std::complex<double>>()) {
    return c10::complex<double>(*number);
  }
  if (const auto* text = constant.As<std::string>()) return *text;
  if (const auto* dtype = constant.As<DType>()) return ToScalarType(*dtype);
  if (const auto* device = constant.As<Device>()) {
    return c10::Device(device->name);
  }
  if (const auto* format = constant.As<Format>()) {
    for (const auto& [ours, theirs] : kMemoryFormats) {
      if (ours == *format) return theirs;
    }
    return c10::kStrided;
  }
  if (const auto* items = constant.As<Operand::List>()) {
    c10::impl::GenericList list(c10::AnyType::get());
    for (const Operand& item : *items) list.push_back(ToIValue(item));
    return list;
  }
  return {};
}

absl::StatusOr<Operand> ToConstant(const c10::IValue& value,
                                   const c10::Type* type) {
  while (type != nullptr && (type->kind() == c10::TypeKind::OptionalType ||
                             type->kind() == c10::TypeKind::ListType)) {
    type = type->containedType(0).get();
  }
  if (value.isNone()) return Operand();
  if (value.isBool()) return Operand(value.toBool());
  if (value.isInt()) {
    return IntToConstant(value.toInt(),
                         type ? type->kind() : c10::TypeKind::IntType);
  }
  if (value.isDouble()) return Operand(value.toDouble());
  if (value.isComplexDouble()) {
    return Operand(std::complex<double>(value.toComplexDouble()));
  }
  if (value.isString()) return Operand(value.toStringRef());
  if (value.isDevice()) return Operand(Device{value.toDevice().str()});
  if (!value.isList()) {
    return Unsupported(absl::StrCat("a value of kind ", value.tagKind()));
  }
  Operand::List items;
  for (const c10::IValue& item : value.toListRef()) {
    WICK_ASSIGN_OR_RETURN(items.emplace_back(), ToConstant(item, type));
  }
  return Operand(std::move(items));
}

std::string MessageOf(const std::exception& error) {
  const auto* torch_error = dynamic_cast<const c10::Error*>(&error);
  return std::string(absl::StripAsciiWhitespace(
      torch_error ? torch_error->what_without_backtrace() : error.what()));
}

}  // namespace wick::ir
