#ifndef WICK_IR_SYNTAX_ARENA_H_
#define WICK_IR_SYNTAX_ARENA_H_

#include <cstddef>
#include <memory>
#include <tuple>
#include <utility>
#include <vector>

#include "ir/syntax/node.h"

namespace wick::syntax {

// Owns nodes. They keep their addresses until the arena is destroyed, even if
// it is moved or they leave the tree. Destruction does not recurse.
class Arena {
 public:
  // Makes a node whose first fields are `values`; the rest keep their defaults.
  //
  //   arena.New<BinOp>(old->range, left, BinaryOperator::kAdd, right)
  template <typename T, typename... Values>
  T* New(const SourceRange& range, Values&&... values) {
    Owner owner(new T, [](Node* node) { delete static_cast<T*>(node); });
    T* node = static_cast<T*>(owner.get());
    nodes_.push_back(std::move(owner));
    node->kind = T::kKind;
    node->range = range;
    Fill(node->fields(), std::index_sequence_for<Values...>(),
         std::forward<Values>(values)...);
    return node;
  }

 private:
  using Owner = std::unique_ptr<Node, void (*)(Node*)>;

  template <typename Fields, size_t... kIndex, typename... Values>
  static void Fill(const Fields& fields, std::index_sequence<kIndex...>,
                   Values&&... values) {
    ((std::get<kIndex>(fields) = std::forward<Values>(values)), ...);
  }

  std::vector<Owner> nodes_;
};

}  // namespace wick::syntax

#endif  // WICK_IR_SYNTAX_ARENA_H_
