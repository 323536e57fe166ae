#ifndef WICK_FRONTEND_FX_SHARING_H_
#define WICK_FRONTEND_FX_SHARING_H_

#include <cstdint>
#include <optional>
#include <set>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ir/effects.h"
#include "ir/graph.h"

namespace wick::fx {

// As ir::EffectsOf, but a custom operator is taken at its schema's word, as
// PyTorch's graphs take it.
ir::Effects DeclaredEffectsOf(const ir::Node& node);

// Tells where a copy of a tensor would go unnoticed. Unlike ir::AliasAnalysis
// it follows memory in the order of execution, so a write to what one turn of a
// loop has made does not count against what the turn before has made.
//
// It knows only the nodes and values that the function had when it was made.
class Sharing {
 public:
  // Whether the caller is taken to pass one of the module's buffers at times.
  enum class Buffers { kMayBePassed, kArePrivate };

  explicit Sharing(const ir::Function& function,
                   Buffers buffers = Buffers::kMayBePassed);

  // Two arguments or buffers may, since a caller can pass any tensor.
  bool MayShare(const ir::Value* a, const ir::Value* b) const;
  // The same if the caller passes separate tensors.
  bool HaveCommonSource(const ir::Value* a, const ir::Value* b) const;

  // Whether the memory that `value` has as `place` begins may be written later.
  bool IsWrittenFrom(const ir::Value* value, const ir::Node& place) const;
  // Whether it may be written through `value` or what is made from it.
  bool IsWrittenThrough(const ir::Value* value) const;
  // The same in the regions of `node`.
  bool IsWrittenInside(const ir::Value* value, const ir::Node& node) const;

  // Whether `place` may be given a copy as that operand.
  bool CanCopyOperand(const ir::Node& place, size_t index) const;
  // Whether all its users may be given one copy of a node's result.
  bool CanCopyResult(const ir::Value* result) const;

 private:
  struct Use {
    const ir::Node* user;
    const ir::Value* heir;  // It may share the memory. May be null.
    bool writes;
  };
  struct Span {
    int64_t begin = 0;
    int64_t end = 0;  // Of all that the node holds.
  };

  void AddRegion(const ir::Region& region);
  void AddNode(const ir::Node& node);
  void AddSource(const ir::Value* value, const ir::Value* source);
  bool IsFromOutside(const ir::Value* value,
                     Buffers buffers = Buffers::kMayBePassed) const;
  bool IsInside(const ir::Node& inner, const ir::Node& outer) const;
  bool IsPending(const ir::Value* value, const Use& use,
                 const ir::Node& place) const;
  std::vector<const ir::Value*> LiveAliases(const ir::Value* value,
                                            const ir::Node& place) const;
  bool LeadsToWrite(std::vector<Use> uses, const ir::Node* within) const;
  const std::vector<Use>& UsesOf(const ir::Value* value) const;

  Buffers buffers_;
  int64_t position_ = 0;
  std::vector<const ir::Value*> values_;
  absl::flat_hash_map<const ir::Node*, Span> spans_;
  absl::flat_hash_map<const ir::Value*, std::vector<Use>> uses_;
  // The values that may have brought its memory into the function.
  absl::flat_hash_map<const ir::Value*, std::set<const ir::Value*>> sources_;
  bool has_writes_ = false;
};

}  // namespace wick::fx

#endif  // WICK_FRONTEND_FX_SHARING_H_
