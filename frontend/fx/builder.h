#ifndef WICK_FRONTEND_FX_BUILDER_H_
#define WICK_FRONTEND_FX_BUILDER_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"

namespace wick::fx {

// The type without the symbols in its sizes.
ir::Type Loosened(const ir::Type& type);
ir::Type TensorOfRank(ir::DType dtype, int rank, std::string device = "cpu");
// The tensor that holds a number of this type exactly. A tensor's is its own.
ir::Type BoxedType(const ir::Type& type);
bool IsTensor(const ir::Operand& operand);

// Adds nodes before one place, each with the origin `origin`. Operators are
// named without their "aten.".
class Builder {
 public:
  using Operands = std::vector<ir::Operand>;

  explicit Builder(ir::Node& place) : Builder(place, place.origin) {}
  Builder(ir::Node& place, ir::Origin origin)
      : origin(std::move(origin)), place_(&place) {}
  static Builder After(ir::Node& node);
  Builder AtStartOf(ir::Region& region) const;
  Builder AtEndOf(ir::Region& region) const;

  ir::Node& Add(ir::NodeKind kind, std::string name, Operands operands) const;
  ir::Value* Op(std::string_view name, Operands operands, ir::Type type) const;
  // For a result of the first operand's type.
  ir::Value* Same(std::string_view name, Operands operands) const;
  // For one of its dtype and device, and of other sizes.
  ir::Value* Reshaped(std::string_view name, Operands operands,
                      int more_dims = 0) const;
  // For a comparison that keeps its sizes.
  ir::Value* Mask(std::string_view name, Operands operands) const;
  ir::Value* All(ir::Value* mask) const;
  ir::Value* Zeros(const Operands& sizes, const ir::Type& type) const;
  ir::Value* Copy(ir::Value* tensor,
                  ir::Format format = ir::Format::kPreserve) const;

  // Arithmetic, which is done now if the numbers are constants.
  ir::Operand Compute(ir::Primitive primitive, const ir::Operand& a,
                      const ir::Operand& b = {}) const;
  ir::Operand Size(ir::Value* tensor, int dim) const;
  // A number as a tensor of rank 0. A tensor stays as it is.
  ir::Value* Box(const ir::Operand& number,
                 std::optional<ir::DType> dtype = std::nullopt) const;
  ir::Value* Item(ir::Value* tensor) const;

  // Fails the call with `message` unless `holds`, a bool or a tensor of one.
  void Assert(const ir::Operand& holds, std::string message) const;
  // The same where eager itself fails, with the line of the model.
  void Require(const ir::Operand& holds, std::string_view why) const;

  ir::Origin origin;
  ir::Mode mode;  // Of the operators.

 private:
  ir::Node* place_;
};

}  // namespace wick::fx

#endif  // WICK_FRONTEND_FX_BUILDER_H_
