#include "passes/pictures/diagram.h"

namespace wick::pictures {

bool Box::Contains(const Box& other) const {
  const Box* box = &other;
  while (box != nullptr && box != this) box = box->parent;
  return box == this;
}

void Box::Adopt(Box& child) {
  child.parent = this;
  children.push_back(&child);
}

Box& Diagram::New(Box::Kind kind, std::string title, std::string subtitle) {
  Box& box = boxes_.emplace_back();
  box.kind = kind;
  box.title = std::move(title);
  box.subtitle = std::move(subtitle);
  return box;
}

Box& Diagram::Add(Box& parent, Box::Kind kind, std::string title,
                  std::string subtitle) {
  Box& box = New(kind, std::move(title), std::move(subtitle));
  parent.Adopt(box);
  return box;
}

std::vector<Box*> PreOrder(Box& box) {
  std::vector<Box*> order;
  std::vector<Box*> pending = {&box};
  while (!pending.empty()) {
    Box* next = order.emplace_back(pending.back());
    pending.pop_back();
    pending.insert(pending.end(), next->children.rbegin(),
                   next->children.rend());
  }
  return order;
}

const char* NameOf(Box::Kind kind) {
  constexpr const char* kNames[] = {
      "input", "output",  "operation", "python", "state",  "check",
      "test",  "carried", "junction",  "fork",   "module", "branch",
      "loop",  "side",    "run",       "repeat"};
  static_assert(std::size(kNames) == static_cast<int>(Box::Kind::kRepeat) + 1);
  return kNames[static_cast<int>(kind)];
}

}  // namespace wick::pictures
