#ifndef WICK_IR_TYPE_H_
#define WICK_IR_TYPE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ir/dtype.h"
#include "ir/size_expr.h"

namespace wick::ir {

// What is known of a value before the program runs. A symbol stands for the
// same number wherever it appears in one function.
class Type {
 public:
  enum class Kind {
    kNone,
    kBool,
    kInt,
    kFloat,
    kTensor,
    kAnyTensor,  // For lists whose tensors differ in dtype or rank.
    kOptional,
    kList,
    kTuple,
  };

  Type() = default;
  static Type None() { return Type(Kind::kNone); }
  static Type Bool() { return Type(Kind::kBool); }
  static Type Float() { return Type(Kind::kFloat); }
  static Type Int(SizeExpr value = SizeExpr::Unknown());
  static Type Tensor(DType dtype, std::vector<SizeExpr> sizes,
                     std::string device = "cpu");
  static Type AnyTensor() { return Type(Kind::kAnyTensor); }
  static Type Optional(Type element);
  static Type List(Type element);
  static Type Tuple(std::vector<Type> elements);

  Kind kind() const { return kind_; }
  bool is_tensor() const { return kind_ == Kind::kTensor; }
  bool is_number() const {
    return kind_ == Kind::kBool || kind_ == Kind::kInt || kind_ == Kind::kFloat;
  }
  // Whether a value of this type is, or may contain, a tensor.
  bool holds_tensors() const;

  // For tensors.
  DType dtype() const { return dtype_; }
  const std::string& device() const { return device_; }
  const std::vector<SizeExpr>& sizes() const { return sizes_; }
  int rank() const { return static_cast<int>(sizes_.size()); }
  std::optional<std::vector<int64_t>> StaticSizes() const;
  Type WithSizes(std::vector<SizeExpr> sizes) const;

  // The number that an int holds; unknown for any other type.
  const SizeExpr& int_value() const { return int_value_; }

  // One for an optional or a list, and any number for a tuple.
  const std::vector<Type>& elements() const { return elements_; }

  // Whether a value of type `other` may stand where this type is declared.
  // Sizes that are not both constants are given the benefit of the doubt.
  bool Accepts(const Type& other) const;
  // Whether both are tensors of provably one dtype, device and shape.
  bool SameTensorAs(const Type& other) const;

  std::string ToString() const;

 private:
  explicit Type(Kind kind) : kind_(kind) {}

  Kind kind_ = Kind::kNone;
  DType dtype_ = DType::kF32;
  std::string device_;
  std::vector<SizeExpr> sizes_;
  SizeExpr int_value_ = SizeExpr::Unknown();
  std::vector<Type> elements_;
};

}  // namespace wick::ir

#endif  // WICK_IR_TYPE_H_
