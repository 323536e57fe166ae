#include "ir/checkpoint/stored_forms.h"

#include <algorithm>
#include <span>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "ir/checkpoint/numbers.h"
#include "ir/support/status_macros.h"

namespace wick::ir {
namespace {

absl::Status Malformed() {
  return absl::DataLossError(
      "the program's notes on the names in checkpoints are malformed");
}

std::span<const Operand> ItemsOf(const Operand& operand) {
  const auto* items = operand.As<Operand::List>();
  return items != nullptr ? *items : std::span<const Operand>();
}

std::span<const Operand> EntriesOf(const Program& program, const char* key) {
  const auto found = program.metadata.find(key);
  if (found == program.metadata.end()) return {};
  return ItemsOf(found->second);
}

}  // namespace

absl::Status CheckFit(const std::string& name, DType given_dtype,
                      const std::vector<int64_t>& given_sizes, DType dtype,
                      const std::vector<int64_t>& sizes) {
  if (given_sizes != sizes) {
    return absl::InvalidArgumentError(absl::StrCat(
        "'", name, "' has the shape [", absl::StrJoin(given_sizes, ", "),
        "], where the program needs [", absl::StrJoin(sizes, ", "),
        "]; capture a model with the configuration of these weights"));
  }
  if (CanConvert(given_dtype, dtype)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("'", name, "' is ", TorchNameOf(given_dtype),
                   ", where the program needs ", TorchNameOf(dtype),
                   "; only floats of 16 bits or more are converted"));
}

absl::StatusOr<StoredForms> StoredForms::Of(const Program& program) {
  StoredForms forms;
  for (const WeightKey& key : program.keys) forms.keys_.insert(key.key);
  for (const Operand& entry : EntriesOf(program, kStoredForms)) {
    if (!forms.AddForm(entry)) return Malformed();
  }
  for (const Operand& entry : EntriesOf(program, kStoredPrefixes)) {
    if (!forms.AddPrefixes(entry)) return Malformed();
  }
  return forms;
}

bool StoredForms::AddForm(const Operand& entry) {
  const std::span<const Operand> items = ItemsOf(entry);
  if (items.empty() || !items[0].As<std::string>()) return false;
  const std::string& key = *items[0].As<std::string>();
  if (items.size() == 1) {
    misread_.insert(key);
    return true;
  }
  Form& form = forms_[key].emplace_back();
  for (const Operand& item : items.subspan(1)) {
    if (const auto* name = item.As<std::string>()) {
      form.push_back({*name});
      continue;
    }
    const std::span<const Operand> view = ItemsOf(item);
    if (view.size() != 4 || !view[0].As<std::string>() ||
        !view[1].As<int64_t>() || !view[2].AsInts() || !view[3].AsInts()) {
      return false;
    }
    form.push_back({*view[0].As<std::string>(), false, *view[1].As<int64_t>(),
                    *view[2].AsInts(), *view[3].AsInts()});
  }
  return true;
}

bool StoredForms::AddPrefixes(const Operand& entry) {
  const std::span<const Operand> pair = ItemsOf(entry);
  if (pair.size() != 2 || !pair[0].As<std::string>() ||
      !pair[1].As<std::string>()) {
    return false;
  }
  prefixes_.emplace_back(*pair[0].As<std::string>(),
                         *pair[1].As<std::string>());
  return true;
}

const Checkpoint::value_type* StoredForms::Look(const Checkpoint& checkpoint,
                                                const std::string& name) const {
  auto found = checkpoint.find(name);
  for (const auto& [ours, theirs] : prefixes_) {
    if (found != checkpoint.end() || !name.starts_with(ours)) continue;
    const std::string other = theirs + name.substr(ours.size());
    if (!keys_.contains(other)) found = checkpoint.find(other);
  }
  return found == checkpoint.end() ? nullptr : &*found;
}

absl::StatusOr<std::vector<WeightPart>> StoredForms::Fit(
    const Checkpoint& checkpoint, const Form& form, const Type& type,
    std::set<std::string>& taken) const {
  auto is_there = [&](const Part& part) {
    return Look(checkpoint, part.name) != nullptr;
  };
  std::vector<WeightPart> parts;
  if (!std::ranges::all_of(form, is_there)) return parts;
  const std::vector<int64_t> sizes = type.StaticSizes().value();
  const int64_t size = ByteCountOf(type.dtype(), sizes);
  int64_t filled = 0;
  parts.reserve(form.size());
  for (Part part : form) {
    if (part.is_whole) {
      part.sizes = sizes;
      part.strides = DenseStrides(sizes);
    }
    const auto& [name, tensor] = *Look(checkpoint, part.name);
    WICK_RETURN_IF_ERROR(
        CheckFit(name, tensor.dtype, tensor.sizes, type.dtype(), part.sizes));
    // Only the length of the storage is looked at.
    const HostTensor place{type.dtype(), part.sizes, part.strides, part.offset,
                           std::string_view(tensor.storage.data(), size)};
    if (!place.Extent().ok()) return Malformed();
    filled += ByteCountOf(type.dtype(), part.sizes);
    taken.insert(name);
    parts.push_back({tensor, part.offset, std::move(part.strides)});
  }
  if (filled != size) return Malformed();
  return parts;
}

absl::StatusOr<std::vector<WeightPart>> StoredForms::Find(
    const Checkpoint& checkpoint, const std::string& key, const Type& type,
    std::set<std::string>& taken) const {
  std::vector<Form> forms;
  if (!IsMisread(key)) forms.push_back({Part{key}});
  if (const auto own = forms_.find(key); own != forms_.end())
    forms.insert(forms.end(), own->second.begin(), own->second.end());
  absl::Status misfit;
  for (const Form& form : forms) {
    auto parts = Fit(checkpoint, form, type, taken);
    if (parts.ok() && !parts->empty()) return parts;
    misfit.Update(parts.status());
  }
  WICK_RETURN_IF_ERROR(misfit);
  return std::vector<WeightPart>();
}

}  // namespace wick::ir
