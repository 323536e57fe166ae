#include "passes/pictures/focus.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "ir/diagnostic.h"
#include "ir/module_calls.h"

namespace wick::pictures {
namespace {

bool IsUnder(const Box& box, const std::string& path) {
  return box.kind == Box::Kind::kModule && ir::IsUnder(box.path, path);
}

// Wraps the calls from `first` to the last one beside it under `path`.
Box& WrapItems(Diagram& diagram, Box& first, const std::string& path) {
  Box& container = diagram.New(Box::Kind::kModule, path);
  container.path = path;
  container.details.emplace_back("Module", ir::SelfPath(path));
  const std::vector<Box*>& siblings = first.parent->children;
  const auto last = std::ranges::find_if(
      siblings.rbegin(), siblings.rend(), [&](Box* sibling) {
        return std::ranges::any_of(PreOrder(*sibling), [&](const Box* box) {
          return IsUnder(*box, path);
        });
      });
  for (auto item = std::ranges::find(siblings, &first); item != last.base();
       ++item) {
    container.Adopt(**item);
  }
  return container;
}

Box* FindSubject(Diagram& diagram, const std::set<std::string>& paths) {
  const std::vector<Box*> boxes = PreOrder(*diagram.subject);
  for (Box* box : boxes) {
    if (box->kind == Box::Kind::kModule && paths.contains(box->path)) {
      return box;
    }
  }
  for (Box* box : boxes) {
    for (const std::string& path : paths) {
      if (IsUnder(*box, path)) return &WrapItems(diagram, *box, path);
    }
  }
  return nullptr;
}

}  // namespace

bool Focus(Diagram& diagram, const std::set<std::string>& paths) {
  Box* subject = FindSubject(diagram, paths);
  if (subject == nullptr) return false;
  if (subject == diagram.subject) return true;
  Box& top = diagram.New(Box::Kind::kModule, "");
  std::vector<Box*> outputs;
  // For each end of an edge that lies outside, the box that stands for it.
  std::map<std::pair<const Box*, std::string>, Box*> ends;
  std::vector<Edge> edges;
  for (Edge edge : diagram.edges) {
    const bool starts_inside = subject->Contains(*edge.from);
    const bool ends_inside = subject->Contains(*edge.to);
    if (starts_inside != ends_inside) {
      Box*& end = ends[{edge.from, edge.shape}];
      if (ends_inside) {
        if (end == nullptr) {
          end = &diagram.Add(top, Box::Kind::kInput,
                             edge.from->kind == Box::Kind::kInput
                                 ? edge.from->title
                                 : "from " + edge.from->title);
          end->location = edge.from->location;
        }
        edge.from = end;
      } else {
        if (end != nullptr) continue;
        edge.to = end =
            outputs.emplace_back(&diagram.New(Box::Kind::kOutput, "output"));
      }
    }
    if (starts_inside || ends_inside) edges.push_back(std::move(edge));
  }
  subject->title = subject->path;
  top.Adopt(*subject);
  for (Box* output : outputs) top.Adopt(*output);
  diagram.top = &top;
  diagram.subject = subject;
  diagram.edges = std::move(edges);
  return true;
}

}  // namespace wick::pictures
