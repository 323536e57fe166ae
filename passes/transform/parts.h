#ifndef WICK_PASSES_TRANSFORM_PARTS_H_
#define WICK_PASSES_TRANSFORM_PARTS_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"

// The nodes that quantization, pruning and LoRA add, and find again.
namespace wick::transform {

// The first three take the place of their first operand.
enum class Part {
  kQuantizer,
  kWeightMask,  // Its second operand is the mask, a weight of bools.
  kInputMask,
  kAdapterSum,  // A layer's result plus its adapter's.
  kStep,        // Any other node that serves one of these.
};

// Null for no node, and for one of the model's own.
std::optional<Part> PartOf(const ir::Node* node);
// Null for a constant and for an argument.
ir::Node* MakerOf(const ir::Operand& operand);

// Adds nodes before `place`, as if the model's line for `owner` had made them.
class Inserter {
 public:
  Inserter(ir::Node& place, const ir::Node& owner)
      : place_(place), owner_(owner) {}
  explicit Inserter(ir::Node& owner) : Inserter(owner, owner) {}

  ir::Value* Op(std::string_view name, std::vector<ir::Operand> operands,
                ir::Type type, Part part = Part::kStep) const;
  // For a result of the first operand's type.
  ir::Value* Same(std::string_view name, std::vector<ir::Operand> operands,
                  Part part = Part::kStep) const;
  ir::Value* Number(std::string_view primitive,
                    std::vector<ir::Operand> operands, ir::Type type) const;
  // As capture does, it reads the weight outside all branches and loops.
  ir::Value* Param(const std::string& weight, const ir::Type& type) const;
  // Does to `input` what `original` does to its first operand.
  ir::Value* Repeat(const ir::Node& original, ir::Value* input) const;

 private:
  ir::Node& Add(ir::NodeKind kind, std::string_view name,
                std::vector<ir::Operand> operands) const;

  ir::Node& place_;
  const ir::Node& owner_;
};

// Erases `node`, whose results must be unused, with the parts and the reads of
// weights that served only it.
void EraseWithParts(ir::Node& node);

}  // namespace wick::transform

#endif  // WICK_PASSES_TRANSFORM_PARTS_H_
