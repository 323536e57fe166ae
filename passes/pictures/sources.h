#ifndef WICK_PASSES_PICTURES_SOURCES_H_
#define WICK_PASSES_PICTURES_SOURCES_H_

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ir/graph.h"
#include "passes/pictures/diagram.h"

namespace wick::pictures {

// Whether a node gets a box. Weights, arithmetic on numbers, and the packing of
// lists do not.
bool IsDrawn(const ir::Node& node);

// Where an edge starts.
struct Source {
  Box* box;
  std::string shape;
  bool is_number = false;

  friend bool operator==(const Source&, const Source&) = default;
};

// Knows from which boxes each value comes, past the nodes that have none.
class Sources {
 public:
  // The tensors that have been written through a view, and by which boxes.
  using Writes = absl::flat_hash_map<const ir::Value*, std::vector<Source>>;

  // Each source once. A size has none.
  std::vector<Source> Of(const ir::Operand& operand) const;

  void Set(const ir::Value* value, Box& box);
  void Set(const ir::Value* value, std::vector<Source> sources);
  // For a node that has a box.
  void NoteDrawn(const ir::Node& node, Box& box);
  // For a node that has none.
  void NoteHidden(const ir::Node& node);

  // So that neither side of a branch sees the writes of the other.
  const Writes& writes() const { return writes_; }
  Writes ExchangeWrites(Writes writes);
  void MergeWrites(const Writes& other_side);

 private:
  absl::flat_hash_map<const ir::Value*, std::vector<Source>> sources_;
  Writes writes_;
};

}  // namespace wick::pictures

#endif  // WICK_PASSES_PICTURES_SOURCES_H_
