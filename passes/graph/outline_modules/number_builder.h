#ifndef WICK_PASSES_GRAPH_OUTLINE_MODULES_NUMBER_BUILDER_H_
#define WICK_PASSES_GRAPH_OUTLINE_MODULES_NUMBER_BUILDER_H_

#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ir/graph.h"

namespace wick::outlining {

// Computes a number anew from the values at hand, so that it need not cross a
// module's boundary. Capture reads each size once, wherever it is first needed.
class NumberBuilder {
 public:
  using Known = absl::flat_hash_map<const ir::Value*, ir::Operand>;

  // New nodes go before `place`. `known` has what stands there for the values
  // that `Build` may meet.
  NumberBuilder(ir::Node& place, ir::Origin origin, const Known& known)
      : place_(place), origin_(std::move(origin)), known_(known) {}

  // A tensor whose sizes may be read, or an int. Earlier ones are preferred.
  void AddSource(ir::Value* value);

  // Returns null, and adds no node, if it fails.
  ir::Value* Build(ir::Value& number);

 private:
  struct Source {
    ir::SizeExpr number;
    ir::Value* value;
    int dim;  // For a tensor.
  };
  using Built = std::optional<ir::Operand>;

  Built Rebuild(const ir::Operand& number, int depth);
  Built FromSum(const ir::SizeExpr& sum);
  Built FromAtom(const ir::SizeExpr::Atom& atom);
  Built FromSource(const ir::SizeExpr& number);
  Built Apply(ir::Primitive primitive, const Built& a, const Built& b);
  ir::Operand Emit(ir::Primitive primitive, std::vector<ir::Operand> operands,
                   ir::Type type);

  ir::Node& place_;
  ir::Origin origin_;
  const Known& known_;
  std::vector<Source> sources_;
  std::vector<ir::Node*> made_;
};

}  // namespace wick::outlining

#endif  // WICK_PASSES_GRAPH_OUTLINE_MODULES_NUMBER_BUILDER_H_
