#ifndef WICK_FRONTEND_PT2_COUNTED_LOOP_H_
#define WICK_FRONTEND_PT2_COUNTED_LOOP_H_

#include <vector>

#include "absl/status/statusor.h"
#include "frontend/pt2/builder.h"

namespace wick::pt2 {

// Builds `for index in range(first, end)`. From its start until Close, the
// builder's nodes go into its body.
class CountedLoop {
 public:
  CountedLoop(Builder& builder, int64_t first, const ir::Operand& end);

  ir::Node& node() const { return *loop_; }
  ir::Value* index() const { return loop_->region(0).arguments()[0]; }

  // A variable that keeps its value, unless Update gives one for the next turn.
  ir::Value* Carry(const ir::Operand& start, const ir::Type& type);
  void Update(const ir::Value* variable, const ir::Operand& next);
  // A variable for the list of the tensors that `item` is, turn after turn.
  absl::StatusOr<ir::Value*> Collect(const ir::Operand& item,
                                     const ir::Operand::List& start = {});

  void Close();
  ir::Value* FinalValueOf(const ir::Value* variable) const;

 private:
  size_t IndexOf(const ir::Value* variable) const;

  Builder* builder_;
  ir::Node* loop_;
  ir::Region* outside_;
  std::vector<ir::Operand> starts_;
  std::vector<ir::Operand> nexts_;
};

// `tensor.select(dim, index)`
absl::StatusOr<ir::Value*> Select(Builder& builder, const ir::Operand& tensor,
                                  int64_t dim, const ir::Operand& index);

}  // namespace wick::pt2

#endif  // WICK_FRONTEND_PT2_COUNTED_LOOP_H_
