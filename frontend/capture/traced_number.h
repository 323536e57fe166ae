#ifndef WICK_FRONTEND_CAPTURE_TRACED_NUMBER_H_
#define WICK_FRONTEND_CAPTURE_TRACED_NUMBER_H_

#include <memory>

#include "ATen/core/ivalue.h"
#include "c10/core/SymNodeImpl.h"
#include "frontend/capture/session.h"

namespace wick::capture {

struct TracedList;

// An int, a float or a bool that stands for a value of the graph, in the form
// that LibTorch and its Python bindings pass around.
class TracedNumber final : public c10::SymNodeImpl {
 public:
  static c10::intrusive_ptr<TracedNumber> Make(Number number);
  // A symbolic IValue, or a plain one if the number is a constant.
  static c10::IValue ToIValue(const Number& number);
  // Throws if `node` is of another kind.
  static TracedNumber& Of(const c10::SymNode& node);

  explicit TracedNumber(Number number);
  ~TracedNumber() override;

  // As the current recording sees it, from `viewer` or else from the open path.
  Number number(const Path* viewer = nullptr) const;
  // `other` is ignored if one operand is enough.
  Number Apply(ir::Primitive primitive, const Number& other) const;
  // A plain number, which later calls must then have too.
  ir::Operand Fix() const;

  bool is_int() override { return number_.example.As<int64_t>() != nullptr; }
  bool is_bool() override { return number_.example.As<bool>() != nullptr; }
  bool is_float() override { return number_.example.As<double>() != nullptr; }
  bool is_constant() override { return number_.operand.is_constant(); }
  bool is_symbolic() override { return !is_constant(); }
  std::optional<int64_t> constant_int() override;
  std::optional<bool> constant_bool() override;
  std::optional<int64_t> maybe_as_int() override { return constant_int(); }
  // Without a hint, LibTorch takes its general paths and asks fewer questions.
  bool has_hint() override { return false; }
  std::string str() override { return number_.example.ToString(); }

  c10::SymNode clone() override { return Make(number()); }
  c10::SymNode wrap_int(int64_t value) override {
    return Make(Number::Constant(value));
  }
  c10::SymNode wrap_float(double value) override {
    return Make(Number::Constant(value));
  }
  c10::SymNode wrap_bool(bool value) override {
    return Make(Number::Constant(value));
  }

#define WICK_UNARY(method, primitive)                 \
  c10::SymNode method() override {                    \
    return Make(Apply(ir::Primitive::primitive, {})); \
  }
#define WICK_BINARY(method, primitive)                                \
  c10::SymNode method(const c10::SymNode& other) override {           \
    return Make(Apply(ir::Primitive::primitive, Of(other).number())); \
  }
  WICK_UNARY(neg, kNeg)
  WICK_UNARY(ceil, kCeil)
  WICK_UNARY(floor, kFloor)
  WICK_UNARY(sym_float, kFloat)
  WICK_UNARY(sym_not, kNot)
  WICK_BINARY(add, kAdd)
  WICK_BINARY(sub, kSub)
  WICK_BINARY(mul, kMul)
  WICK_BINARY(truediv, kTrueDiv)
  WICK_BINARY(floordiv, kFloorDiv)
  WICK_BINARY(mod, kMod)
  WICK_BINARY(pow, kPow)
  WICK_BINARY(sym_min, kMin)
  WICK_BINARY(sym_max, kMax)
  WICK_BINARY(eq, kEq)
  WICK_BINARY(ne, kNe)
  WICK_BINARY(lt, kLt)
  WICK_BINARY(le, kLe)
  WICK_BINARY(gt, kGt)
  WICK_BINARY(ge, kGe)
  WICK_BINARY(sym_and, kAnd)
  WICK_BINARY(sym_or, kOr)
#undef WICK_UNARY
#undef WICK_BINARY

  int64_t int_() override { return *Fix().As<int64_t>(); }
  bool bool_() override { return Fix() == true; }
  int64_t guard_int(const char*, int64_t) override { return int_(); }
  bool guard_bool(const char*, int64_t) override { return bool_(); }
  bool guard_size_oblivious(const char*, int64_t) override { return bool_(); }
  double guard_float(const char*, int64_t) override { return *Fix().AsReal(); }
  // LibTorch asks these to find shortcuts, and is right without them.
  bool guard_or_false(const char*, int64_t) override {
    return number().operand == true;
  }
  bool guard_or_true(const char*, int64_t) override {
    return number().operand != false;
  }
  bool statically_known_true(const char*, int64_t) override {
    return number().operand == true;
  }
  // A check of an operator's arguments, which the operator makes again on each
  // run.
  bool expect_true(const char*, int64_t) override {
    return number_.example == true || (path_ && path_->is_supposed);
  }

  std::shared_ptr<const TracedList> list;  // If it only refers to one.

 private:
  Number number_;
  std::shared_ptr<Session> session_;  // Null for a constant.
  std::shared_ptr<Path> path_;
};

}  // namespace wick::capture

#endif  // WICK_FRONTEND_CAPTURE_TRACED_NUMBER_H_
