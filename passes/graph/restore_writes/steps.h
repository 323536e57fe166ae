#ifndef WICK_PASSES_GRAPH_RESTORE_WRITES_STEPS_H_
#define WICK_PASSES_GRAPH_RESTORE_WRITES_STEPS_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ir/graph.h"

namespace wick::restoring {

// An index of a function's steps: the nodes of its body, each with all that is
// inside it. It spares following each state through steps that cannot concern
// it. Any change to the function outdates it.
class Steps {
 public:
  using Numbers = std::vector<size_t>;  // Of steps, in rising order.

  explicit Steps(const ir::Function& function);

  ir::Node& at(size_t step) const { return *nodes_[step]; }
  size_t StepOf(const ir::Node& node) const;
  // The values that it uses, or passes to a call that begins in it.
  const std::vector<const ir::Value*>& Mentions(size_t step) const {
    return mentions_[step];
  }

  const Numbers& Mentioning(const ir::Value* value) const;
  const Numbers& InModule(std::string_view path) const;
  // The reads and writes of a state, in their order.
  const std::vector<ir::Node*>& Accesses(std::string_view state) const;
  // Those that call a function, or may never end.
  const Numbers& concerning_all() const { return concerning_all_; }

 private:
  void Add(ir::Node& node, const ir::ModuleCall* previous);
  void Mention(const ir::Value* value);

  std::vector<ir::Node*> nodes_;
  std::vector<std::vector<const ir::Value*>> mentions_;
  absl::flat_hash_map<const ir::Node*, size_t> numbers_;
  absl::flat_hash_map<const ir::Value*, Numbers> mentioning_;
  absl::flat_hash_map<std::string, Numbers> in_module_;
  absl::flat_hash_map<std::string, std::vector<ir::Node*>> accesses_;
  Numbers concerning_all_;
};

}  // namespace wick::restoring

#endif  // WICK_PASSES_GRAPH_RESTORE_WRITES_STEPS_H_
