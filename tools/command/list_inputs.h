#ifndef WICK_TOOLS_COMMAND_LIST_INPUTS_H_
#define WICK_TOOLS_COMMAND_LIST_INPUTS_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "runtime/module.h"

namespace wick::command {

// Gathers the inputs that are lists from tensors with numbered names, such as
// "images.0" or "targets.1.boxes".
class ListInputs {
 public:
  // `ports` must outlive it.
  explicit ListInputs(const std::vector<Port>& ports) : ports_(ports) {}

  // Whether `name` is that of an entry of a list.
  bool Takes(const std::string& name) const;
  absl::Status Add(const std::string& name, const at::Tensor& tensor);
  // Sets each list, once all are added. Fails if an entry is missing.
  absl::Status MoveTo(std::vector<c10::IValue>& inputs);

 private:
  struct Entry {
    size_t port = 0;
    size_t index = 0;
  };
  std::optional<Entry> Find(const std::string& name) const;

  const std::vector<Port>& ports_;
  std::map<size_t, std::map<size_t, at::Tensor>> lists_;  // By port and index.
};

}  // namespace wick::command

#endif  // WICK_TOOLS_COMMAND_LIST_INPUTS_H_
