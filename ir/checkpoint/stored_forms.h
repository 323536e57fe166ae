#ifndef WICK_IR_CHECKPOINT_STORED_FORMS_H_
#define WICK_IR_CHECKPOINT_STORED_FORMS_H_

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/checkpoint/assembled_weight.h"
#include "ir/checkpoint/checkpoint.h"
#include "ir/program.h"

// A model's library may store a weight under another name than its key, or in
// parts. Capture notes that in the program's metadata.
namespace wick::ir {

// A list of [key, part...], each one way to store that key. A part is a name,
// or [name, offset, sizes, strides] for a view of the dense weight. An entry
// with no part says that the key, as a name, stands for other numbers.
inline constexpr const char* kStoredForms = "wick.stored_forms";
// A list of [start of a name, what a checkpoint may have in its place].
inline constexpr const char* kStoredPrefixes = "wick.stored_prefixes";

class StoredForms {
 public:
  static absl::StatusOr<StoredForms> Of(const Program& program);

  // The parts of the weight of `type` that a model holds as `key`; none if the
  // checkpoint lacks it. Their names are added to `taken`.
  absl::StatusOr<std::vector<WeightPart>> Find(
      const Checkpoint& checkpoint, const std::string& key, const Type& type,
      std::set<std::string>& taken) const;

  // Whether the model's library would load that name into other places.
  bool IsMisread(const std::string& key) const {
    return misread_.contains(key);
  }

 private:
  struct Part {
    std::string name;
    bool is_whole = true;
    int64_t offset = 0;
    std::vector<int64_t> sizes;
    std::vector<int64_t> strides;
  };
  using Form = std::vector<Part>;

  bool AddForm(const Operand& entry);
  bool AddPrefixes(const Operand& entry);
  const Checkpoint::value_type* Look(const Checkpoint& checkpoint,
                                     const std::string& name) const;
  absl::StatusOr<std::vector<WeightPart>> Fit(
      const Checkpoint& checkpoint, const Form& form, const Type& type,
      std::set<std::string>& taken) const;

  std::map<std::string, std::vector<Form>> forms_;
  std::set<std::string> misread_;
  std::set<std::string> keys_;
  std::vector<std::pair<std::string, std::string>> prefixes_;
};

// Fails unless a tensor called `name` can be a weight of that shape and dtype.
absl::Status CheckFit(const std::string& name, DType given_dtype,
                      const std::vector<int64_t>& given_sizes, DType dtype,
                      const std::vector<int64_t>& sizes);

}  // namespace wick::ir

#endif  // WICK_IR_CHECKPOINT_STORED_FORMS_H_
