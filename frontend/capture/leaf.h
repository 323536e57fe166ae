#ifndef WICK_FRONTEND_CAPTURE_LEAF_H_
#define WICK_FRONTEND_CAPTURE_LEAF_H_

#include <memory>
#include <optional>
#include <span>

#include "ATen/core/ivalue.h"
#include "frontend/capture/session.h"
#include "ir/type.h"

namespace wick::capture {

// A tensor, a number, a list of either, or None, apart from the model's Python.
struct Leaf {
  ir::Operand operand;
  ir::Type type;  // An empty list is a list of None.
  c10::IValue example;
  // Whether it may share memory that outlives the call.
  bool is_protected = false;
};

// The narrowest type that holds both. It is an optional, or any tensor, if
// nothing narrower does. Throws if none does.
ir::Type CommonType(const ir::Type& a, const ir::Type& b);

// Without the sizes and numbers that only one path or one recording knows.
ir::Type WithConstantsOnly(const ir::Type& type);

// What the leaves have in common, with the first one's operand and example. At
// least one must be present.
Leaf CommonLeaf(std::span<const std::optional<Leaf>> leaves);

// A list whose length is known only at run time. It travels through PyTorch as
// a list of one item: a tensor or an int that refers to this, and refuses any
// use.
struct TracedList {
  // Null for any other list.
  static const TracedList* Behind(const c10::IValue& list);
  static c10::IValue ToIValue(Leaf leaf);

  Leaf leaf;
  std::shared_ptr<Session> session;
  std::shared_ptr<Path> path;
};

// With the example in the place of each traced value.
c10::IValue ExampleOf(const c10::IValue& value);

}  // namespace wick::capture

#endif  // WICK_FRONTEND_CAPTURE_LEAF_H_
