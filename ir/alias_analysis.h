#ifndef WICK_IR_ALIAS_ANALYSIS_H_
#define WICK_IR_ALIAS_ANALYSIS_H_

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "ir/graph.h"

namespace wick::ir {

// Sorts a function's values into groups that may share memory, and knows where
// each group is written. All arguments and states are one group, since a caller
// may pass one tensor twice.
class AliasAnalysis {
 public:
  explicit AliasAnalysis(const Function& function);

  bool IsWritten(const Value* value) const;
  // Whether it may be written after `first` and before `last`.
  bool IsWrittenBetween(const Value* value, const Node& first,
                        const Node& last) const;
  bool IsWrittenAfter(const Value* value, const Node& node) const;
  // Whether it may be written in the regions of `node`.
  bool IsWrittenInside(const Value* value, const Node& node) const;
  // Whether the caller may hold its memory before or after the call.
  bool Escapes(const Value* value) const;
  bool MayBeWeight(const Value* value) const;
  // Whether nothing could tell if these equal tensors became one.
  bool CanShareMemory(const Value* a, const Value* b) const;

  // These keep the analysis true while the function changes.
  void AddNodeAt(const Node& node, const Node& place);
  void Merge(const Value* a, const Value* b);

 private:
  struct Group {
    int parent;
    bool escapes = false;
    bool has_weight = false;
    std::set<int64_t> writes;  // Positions of nodes.
  };

  int NewGroup();
  int Root(int group) const;
  const Group& GroupOf(const Value* value) const;
  void Merge(int a, int b);
  void AddNode(const Node& node, int64_t position);

  mutable std::vector<Group> groups_;
  int outside_;
  absl::flat_hash_map<const Value*, int> group_of_;
  absl::flat_hash_map<std::string, int> group_of_weight_;
  absl::flat_hash_map<const Node*, int64_t> positions_;
};

// Calls `visit(from, to)` for each value that an `if` or a `loop` hands on.
void ForEachHandOver(const Node& node,
                     absl::FunctionRef<void(Value*, Value*)> visit);

}  // namespace wick::ir

#endif  // WICK_IR_ALIAS_ANALYSIS_H_
