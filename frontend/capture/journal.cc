#include "frontend/capture/journal.h"

#include <utility>

#include "ATen/ops/empty.h"
#include "frontend/capture/made_up_numbers.h"

namespace wick::capture {

void Journal::NoteNew(const at::Tensor& tensor) {
  new_.insert(tensor.storage().unsafeGetStorageImpl());
}

void Journal::BeforeWrite(const at::Tensor& tensor) {
  if (!tensor.has_storage() || IsHollow(tensor)) return;
  const c10::Storage& storage = tensor.storage();
  const c10::StorageImpl* key = storage.unsafeGetStorageImpl();
  if (new_.contains(key) || entries_.contains(key)) return;
  const at::Tensor bytes =
      at::empty({0}, tensor.options().dtype(at::kByte)).set_(storage);
  entries_[key] = {storage, bytes.clone().storage()};
}

void Journal::Toggle() {
  for (auto& [key, entry] : entries_) {
    const size_t size = entry.storage.nbytes();
    entry.storage.set_nbytes(entry.other.nbytes());
    entry.other.set_nbytes(size);
    entry.other.set_data_ptr_noswap(
        entry.storage.set_data_ptr(entry.other.set_data_ptr({})));
  }
}

void Journal::Commit(Journal* outer) {
  Toggle();
  for (auto& [key, entry] : std::exchange(entries_, {})) {
    if (outer != nullptr && !outer->new_.contains(key)) {
      outer->entries_.try_emplace(key, std::move(entry));
    }
  }
  if (outer != nullptr) outer->new_.merge(new_);
}

}  // namespace wick::capture
