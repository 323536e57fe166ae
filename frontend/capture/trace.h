#ifndef WICK_FRONTEND_CAPTURE_TRACE_H_
#define WICK_FRONTEND_CAPTURE_TRACE_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "ir/facts.h"
#include "ir/graph.h"

namespace wick::capture {

// A number as the graph has it, and as the example has it.
struct Number {
  static Number Constant(const ir::Operand& value) { return {value, value}; }

  ir::Operand operand;
  ir::Operand example;
};

// The function that a recording builds, and all that is known of its numbers.
// It runs beneath the model's Python code, so it reports failure by throwing.
class Trace {
 public:
  using Locate = std::function<std::shared_ptr<const ir::SourceLocation>()>;

  Trace(ir::Function& function, Locate locate)
      : function_(function), locate_(std::move(locate)) {}

  const ir::Facts& facts() const { return facts_; }
  ir::Origin Here() const { return {locate_(), call_}; }
  ir::Node* Append(ir::NodeKind kind, std::string name,
                   std::vector<ir::Operand> operands);

  ir::ModuleCall& EnterModule(const std::string& path);
  ir::ModuleCall& ExitModule();

  // `guess`, if it is known and right for the example, and else a new symbol.
  ir::SizeExpr SizeFor(const ir::SizeExpr& guess, int64_t example);
  ir::Type TypeFor(const ir::Operand& example);
  void Learn(const ir::Type& type) { facts_.AssumeSizesOf(type); }

  Number SizeOf(ir::Value* tensor, int dim, int64_t example);
  // Records a primitive whose answer for the example is known.
  Number Query(ir::Primitive primitive, std::vector<ir::Operand> operands,
               const ir::Operand& example);
  // Arithmetic; `b` is ignored if one operand is enough.
  Number Apply(ir::Primitive primitive, const Number& a, const Number& b);
  // The operand, or the constant that it is known to be.
  ir::Operand Simplest(const Number& number) const;
  // Hands Python the example's value: by proof if possible, and else under a
  // guard.
  ir::Operand Fix(const Number& number);

  // Both keep the first failure, since the model may catch the exception.
  [[noreturn]] void Refuse(std::string_view what, std::string_view why,
                           std::string_view fix);
  void NoteError(std::string_view message);
  // Why the model cannot be captured, whether or not it went on to return.
  const absl::Status& refusal() const { return refusal_; }
  // An error that was the model's own. If it returned, it has caught it.
  const absl::Status& caught_error() const { return caught_error_; }

 private:
  std::optional<int64_t> ExampleOf(const ir::SizeExpr& expression) const;
  Number IntFor(const ir::SizeExpr& expression, ir::Primitive primitive,
                std::vector<ir::Operand> operands, int64_t example);

  ir::Function& function_;
  Locate locate_;
  ir::Facts facts_;
  ir::ModuleCall* call_ = nullptr;
  std::vector<ir::ModuleCall*> outer_calls_;
  absl::flat_hash_map<std::string, int> call_counts_;
  absl::flat_hash_map<std::string, int64_t> symbols_;
  absl::flat_hash_map<std::string, ir::Value*> ints_;  // By their expression.
  absl::Status refusal_;
  absl::Status caught_error_;
};

}  // namespace wick::capture

#endif  // WICK_FRONTEND_CAPTURE_TRACE_H_
