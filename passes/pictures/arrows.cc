#include "passes/pictures/arrows.h"

#include <algorithm>
#include <span>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"

namespace wick::pictures {
namespace {

constexpr size_t kMostLines = 6;

// The box that stands for `box`: itself, or the outermost folded one around it.
Box* Shown(Box* box) {
  Box* shown = box;
  for (; box != nullptr; box = box->parent) {
    if (!box->is_open) shown = box;
  }
  return shown;
}

void AddShape(const std::string& shape, Arrow& arrow) {
  if (!shape.empty() &&
      std::ranges::find(arrow.shapes, shape) == arrow.shapes.end()) {
    arrow.shapes.push_back(shape);
  }
}

// The arrows that leave each box, in the order of the edges.
std::vector<std::vector<Arrow>> MergeEdges(const std::vector<Edge>& edges) {
  std::vector<std::vector<Arrow>> fans;
  absl::flat_hash_map<const Box*, size_t> places;
  for (const Edge& edge : edges) {
    Box* from = Shown(edge.from);
    Box* to = Shown(edge.to);
    if (from == to) continue;
    const auto [place, is_new] = places.try_emplace(from, fans.size());
    if (is_new) fans.emplace_back();
    std::vector<Arrow>& fan = fans[place->second];
    auto arrow = std::ranges::find(fan, to, &Arrow::to);
    if (arrow == fan.end())
      arrow = fan.insert(arrow, {edge.kind, from, to, {}});
    if (edge.kind == Edge::Kind::kTensor) arrow->kind = edge.kind;
    AddShape(edge.shape, *arrow);
  }
  return fans;
}

// The outermost box that holds the arrow's end, but not its start.
Box* EnteredBy(const Arrow& arrow) {
  Box* box = arrow.to;
  while (!box->parent->Contains(*arrow.from)) box = box->parent;
  return box;
}

// Has arrows with one start go together as far as a new fork in `around`.
void AddTrunk(std::span<Arrow> fan, Box& around, Diagram& diagram,
              std::vector<Arrow>& arrows) {
  Box& fork = diagram.Add(around, Box::Kind::kFork, "");
  Arrow trunk = {Edge::Kind::kNumber, fan.front().from, &fork, {}};
  for (Arrow& arrow : fan) {
    if (arrow.kind == Edge::Kind::kTensor) trunk.kind = arrow.kind;
    for (const std::string& shape : arrow.shapes) AddShape(shape, trunk);
    arrow.from = &fork;
  }
  arrows.push_back(std::move(trunk));
}

// Appends `fan`, whose arrows have one start, to `arrows`.
void AddFan(std::vector<Arrow> fan, Diagram& diagram,
            std::vector<Arrow>& arrows) {
  absl::flat_hash_set<const Box*> users;
  for (const Arrow& arrow : fan) users.insert(EnteredBy(arrow));
  while (!fan.empty()) {
    const Box* entered = EnteredBy(fan.front());
    const auto others = std::ranges::stable_partition(
        fan, [&](const Arrow& arrow) { return entered->Contains(*arrow.to); });
    // One line passes all users, where each would have a long one of its own.
    if (users.size() > kMostLines && !others.empty() &&
        entered->kind != Box::Kind::kOutput &&
        fan.front().kind != Edge::Kind::kBack) {
      AddTrunk(fan, *entered->parent, diagram, arrows);
    }
    std::vector<Arrow> group(fan.begin(), others.begin());
    fan.erase(fan.begin(), others.begin());
    if (group.size() == 1) {
      arrows.push_back(std::move(group.front()));
      continue;
    }
    Box* around = group.front().to->parent;
    for (const Arrow& arrow : group) {
      while (!around->Contains(*arrow.to)) around = around->parent;
    }
    AddTrunk(group, *around, diagram, arrows);
    AddFan(std::move(group), diagram, arrows);
  }
}

// A shape goes without saying after a box that takes no other, and on all but
// the first edge that leaves a box.
void DropRepeatedShapes(std::vector<Arrow>& arrows) {
  absl::flat_hash_map<const Box*, absl::flat_hash_set<std::string>> known;
  for (const Arrow& arrow : arrows) {
    if (arrow.kind == Edge::Kind::kTensor ||
        arrow.to->kind == Box::Kind::kFork) {
      known[arrow.to].insert(arrow.shapes.begin(), arrow.shapes.end());
    }
  }
  for (auto& [box, shapes] : known) {
    if (shapes.size() > 1 && box->kind != Box::Kind::kFork) shapes.clear();
  }
  for (Arrow& arrow : arrows) {
    if (arrow.to->kind == Box::Kind::kOutput) continue;
    std::erase_if(arrow.shapes, [&](const std::string& shape) {
      return !known[arrow.from].insert(shape).second;
    });
  }
}

}  // namespace

std::vector<Arrow> MakeArrows(Diagram& diagram) {
  std::vector<Arrow> arrows;
  for (std::vector<Arrow>& fan : MergeEdges(diagram.edges)) {
    AddFan(std::move(fan), diagram, arrows);
  }
  DropRepeatedShapes(arrows);
  return arrows;
}

std::vector<const Box*> NodesIn(const Box& box) {
  if (!box.is_open) return {&box};
  std::vector<const Box*> nodes;
  for (const Box* child : box.children) {
    const std::vector<const Box*> inner = NodesIn(*child);
    nodes.insert(nodes.end(), inner.begin(), inner.end());
  }
  return nodes;
}

}  // namespace wick::pictures
