#include "tools/command/list_inputs.h"

#include <algorithm>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "ir/lists.h"
#include "ir/tree_forms.h"

namespace wick::command {
namespace {

// The same for all the parts of one list's items.
std::string ListOfPath(const std::string& path) {
  return path.substr(0, path.find(".*"));
}

}  // namespace

std::optional<ListInputs::Entry> ListInputs::Find(
    const std::string& name) const {
  for (std::string_view step : absl::StrSplit(name, '.')) {
    size_t index = 0;
    if (!absl::SimpleAtoi(step, &index)) continue;
    for (size_t port = 0; port < ports_.size(); ++port) {
      if (ports_[port].type.kind() == ir::Type::Kind::kList &&
          ir::PathOfItem(ports_[port].name, index) == name) {
        return Entry{port, index};
      }
    }
  }
  return std::nullopt;
}

bool ListInputs::Takes(const std::string& name) const {
  return Find(name).has_value();
}

absl::Status ListInputs::Add(const std::string& name,
                             const at::Tensor& tensor) {
  const std::optional<Entry> entry = Find(name);
  if (entry && lists_[entry->port].emplace(entry->index, tensor).second)
    return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("input '", name, "' is given twice"));
}

absl::Status ListInputs::MoveTo(std::vector<c10::IValue>& inputs) {
  std::map<std::string, size_t> last;
  for (const auto& [port, entries] : lists_) {
    size_t& index = last[ListOfPath(ports_[port].name)];
    index = std::max(index, entries.rbegin()->first);
  }
  for (size_t port = 0; port < ports_.size(); ++port) {
    if (ports_[port].type.kind() != ir::Type::Kind::kList) continue;
    const std::string& path = ports_[port].name;
    const std::map<size_t, at::Tensor>& entries = lists_[port];
    if (!inputs[port].isNone()) {
      return absl::InvalidArgumentError(absl::StrCat(
          "input '", path, "' is a list; number its items, as in '",
          ir::PathOfItem(path, 0), "'"));
    }
    std::vector<c10::IValue> items;
    while (items.size() <= last[ListOfPath(path)]) {
      const auto found = entries.find(items.size());
      if (found == entries.end()) {
        return absl::InvalidArgumentError(
            absl::StrCat("input '", ir::PathOfItem(path, items.size()),
                         "' is missing; give it with --input"));
      }
      items.emplace_back(found->second);
    }
    inputs[port] = ir::ListOf(items);
  }
  return absl::OkStatus();
}

}  // namespace wick::command
