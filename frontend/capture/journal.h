#ifndef WICK_FRONTEND_CAPTURE_JOURNAL_H_
#define WICK_FRONTEND_CAPTURE_JOURNAL_H_

#include "ATen/core/Tensor.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"

namespace wick::capture {

// What one path has written to the examples' memory, so that the next path from
// the same start does not see it.
class Journal {
 public:
  // Memory that the path made needs no copy.
  void NoteNew(const at::Tensor& tensor);
  void BeforeWrite(const at::Tensor& tensor);

  // Undoes the writes, or makes them again.
  void Toggle();
  // Makes the undone writes again, as those of `outer`, which may be null.
  void Commit(Journal* outer);

 private:
  struct Entry {
    c10::Storage storage;
    c10::Storage other;  // The contents that it does not have now.
  };

  absl::flat_hash_map<const c10::StorageImpl*, Entry> entries_;
  absl::flat_hash_set<const c10::StorageImpl*> new_;
};

}  // namespace wick::capture

#endif  // WICK_FRONTEND_CAPTURE_JOURNAL_H_
