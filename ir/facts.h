#ifndef WICK_IR_FACTS_H_
#define WICK_IR_FACTS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace wick::ir {

// Both ends are included. The limits of int64_t stand for "no bound".
struct Range {
  int64_t low = INT64_MIN;
  int64_t high = INT64_MAX;
};

// What is known of a function's numbers at one point of it, from their types
// and from the guards passed so far. An answer is always right; a question may
// stay open although the facts imply its answer.
class Facts {
 public:
  // Learns that the sizes in `type` are not negative.
  void AssumeSizesOf(const Type& type);
  // Learns that `number` equals the constant `expected`.
  void Assume(const Operand& number, const Operand& expected);

  // The constant that `number` must be, if the facts settle it.
  std::optional<Operand> Decide(const Operand& number) const;
  std::optional<bool> Decide(Primitive comparison, const SizeExpr& a,
                             const SizeExpr& b) const;
  Range RangeOf(const SizeExpr& expression) const;

  // All that is known of one sum of symbols.
  struct Bound {
    bool Allows(int64_t number) const {
      return number >= range.low && number <= range.high &&
             !excluded.contains(number);
    }

    Range range;
    std::set<int64_t> excluded;
    SizeExpr sum;
  };
  // Those that have changed since `mark`.
  std::vector<Bound> BoundsSince(size_t mark) const;

  // Rolling back to a mark forgets all that was learnt since, as on leaving a
  // region.
  size_t Mark() const { return history_.size(); }
  void RollBack(size_t mark);

 private:
  struct Change {
    const Value* value;  // Null if it is a change to `sums_`.
    std::string sum;
    Bound before;
  };

  void Assume(Primitive comparison, const SizeExpr& a, const SizeExpr& b);
  void AssumeResultOfIf(const Value& result, bool holds);
  Range RangeOf(const SizeExpr::Atom& atom) const;
  const Bound& Lookup(const std::string& sum) const;

  // By the text of a sum without an offset, whose first term is positive.
  std::map<std::string, Bound> sums_;
  std::map<const Value*, Operand> values_;
  std::vector<Change> history_;
};

}  // namespace wick::ir

#endif  // WICK_IR_FACTS_H_
