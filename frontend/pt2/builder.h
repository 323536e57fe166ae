#ifndef WICK_FRONTEND_PT2_BUILDER_H_
#define WICK_FRONTEND_PT2_BUILDER_H_

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ir/graph.h"

namespace wick::pt2 {

// The file's `nn_module_stack` for each node that has one.
using ModuleStacks = absl::flat_hash_map<const ir::Node*, std::string_view>;

// What each new node is marked with.
struct Surroundings {
  std::shared_ptr<const ir::SourceLocation> location;
  std::string_view module_stack;
  bool ignores_module_stacks = false;  // Those of the nodes inside are stale.
  ir::Mode::Grad grad = ir::Mode::Grad::kInherit;
  std::map<std::string, ir::DType> autocast;  // By the type of device.
  ir::Metadata metadata;
};

// Appends nodes to a function. It checks nothing: the verifier does, at the
// end.
class Builder {
 public:
  explicit Builder(ir::Function& function) : region_(&function.body()) {}

  // Makes `region` the place for new nodes. Returns the place until now.
  ir::Region& Enter(ir::Region& region);

  ir::Node& Add(ir::NodeKind kind, std::string name,
                std::vector<ir::Operand> operands,
                const std::vector<ir::Type>& results = {});
  ir::Value* Operator(std::string name, std::vector<ir::Operand> operands,
                      const ir::Type& result);
  ir::Value* Primitive(ir::Primitive primitive,
                       std::vector<ir::Operand> operands,
                       const ir::Type& result);
  // Gives a constant where it can. `b` is ignored if one operand is enough.
  ir::Operand Arithmetic(ir::Primitive primitive, const ir::Operand& a,
                         const ir::Operand& b = {});
  // Adds nothing if `number` is that constant.
  void Guard(const ir::Operand& number, const ir::Operand& expected,
             std::string question, std::string reason);

  const ModuleStacks& module_stacks() const { return module_stacks_; }

  Surroundings surroundings;

 private:
  ir::Region* region_;
  ModuleStacks module_stacks_;
};

// None for what has no type, such as a string.
ir::Type TypeOrNone(const ir::Operand& operand);
// The type with each size or number unknown.
ir::Type WithoutSizes(const ir::Type& type);

}  // namespace wick::pt2

#endif  // WICK_FRONTEND_PT2_BUILDER_H_
