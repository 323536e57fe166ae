#include "frontend/capture/traced_number.h"

#include <utility>

#include "ir/tensors.h"

namespace wick::capture {

TracedNumber::TracedNumber(Number number) : number_(std::move(number)) {
  if (number_.operand.is_constant()) return;
  session_ = Session::Current();
  path_ = session_->trace.load()->path();
  ++session_->varying_values;
}

TracedNumber::~TracedNumber() {
  if (session_) --session_->varying_values;
}

c10::intrusive_ptr<TracedNumber> TracedNumber::Make(Number number) {
  return c10::make_intrusive<TracedNumber>(std::move(number));
}

c10::IValue TracedNumber::ToIValue(const Number& number) {
  if (number.operand.is_constant()) return ir::ToIValue(number.example);
  c10::SymNode node = Make(number);
  if (node->is_int()) return c10::SymInt(std::move(node));
  if (node->is_float()) return c10::SymFloat(std::move(node));
  return c10::SymBool(std::move(node));
}

TracedNumber& TracedNumber::Of(const c10::SymNode& node) {
  auto* traced = dynamic_cast<TracedNumber*>(node.get());
  TORCH_CHECK(
      traced,
      "wick.capture cannot work with the symbolic numbers of another tracer");
  return *traced;
}

Number TracedNumber::number(const Path* viewer) const {
  Trace* trace = session_ ? session_->TraceHere() : nullptr;
  if (list) Session::RefuseItemOfList();
  if (trace == nullptr) return Number::Constant(number_.example);
  trace->RequireVisible(*path_, viewer != nullptr ? *viewer : *trace->path());
  return trace->Present(number_);
}

Number TracedNumber::Apply(ir::Primitive primitive, const Number& other) const {
  const Number own = number();
  if (const auto& session = Session::Current()) {
    return session->trace.load()->Apply(primitive, own, other);
  }
  auto result = ir::Evaluate(primitive, own.example, other.example);
  TORCH_CHECK(result.ok(), result.status().message());
  return Number::Constant(*result);
}

ir::Operand TracedNumber::Fix() const {
  Trace* trace = session_ ? session_->TraceHere() : nullptr;
  return trace != nullptr ? trace->Fix(number()) : number().example;
}

std::optional<int64_t> TracedNumber::constant_int() {
  if (!is_constant() || !is_int()) return std::nullopt;
  return *number_.example.As<int64_t>();
}

std::optional<bool> TracedNumber::constant_bool() {
  if (!is_constant() || !is_bool()) return std::nullopt;
  return number_.example == true;
}

}  // namespace wick::capture
