#ifndef WICK_FRONTEND_CAPTURE_TRACE_H_
#define WICK_FRONTEND_CAPTURE_TRACE_H_

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "frontend/capture/path.h"
#include "frontend/capture/symbol_values.h"
#include "ir/facts.h"
#include "ir/graph.h"

namespace wick::capture {

// A number as the graph has it, and as the example has it.
struct Number {
  static Number Constant(const ir::Operand& value) { return {value, value}; }

  ir::Operand operand;
  ir::Operand example;
};

// Python needs a plain number, and the facts do not settle it.
struct Question {
  ir::Operand example;
  // The tag of the innermost loop on whose turns it may differ.
  std::optional<int> varies_in_loop;
  bool is_count = false;  // Of the pieces that an operator has given.
};

struct Answer {
  ir::Operand value;  // A bool may be the opposite of the example's.
  std::string
      reason;  // Why no other answer will be recorded, if that is known.
};

// The function that a recording builds, and all that is known of its numbers.
// It runs beneath the model's Python code, so it reports failure by throwing.
class Trace {
 public:
  using Locate = std::function<std::shared_ptr<const ir::SourceLocation>()>;
  using Ask = std::function<Answer(const Question&)>;

  Trace(ir::Function& function, Locate locate, Ask ask);

  ir::Function& function() const { return function_; }
  const ir::Facts& facts() const { return facts_; }
  SymbolValues& symbols() { return symbols_; }

  ir::Origin Here() const { return {locate_(), call_}; }
  ir::Node* Append(ir::NodeKind kind, std::string name,
                   std::vector<ir::Operand> operands);
  // Puts it in the function's body, where every later path sees it.
  ir::Node* AppendParam(std::string weight);

  ir::ModuleCall& EnterModule(const std::string& path);
  ir::ModuleCall& ExitModule();
  // The module that is running has looked at a size or at a traced number.
  void NoteNumberUse() const;

  // The innermost open path.
  const std::shared_ptr<Path>& path() const { return path_; }
  // Sends nodes to `region`, which the last node of the present path owns.
  const std::shared_ptr<Path>& BeginPath(ir::Region& region, int tag);
  // Forgets what was learnt on the innermost path.
  void EndPath();
  // Refuses a value from `origin`, unless `viewer` sees it.
  void RequireVisible(const Path& origin, const Path& viewer);
  // The tags of the paths whose values were used after their end.
  const std::set<int>& escapes() const { return escapes_; }

  // `guess`, if it is known and right for the example, and else a new symbol.
  ir::SizeExpr SizeFor(const ir::SizeExpr& guess, int64_t example);
  ir::Type TypeFor(const ir::Operand& example);
  void Learn(const ir::Type& type) { facts_.AssumeSizesOf(type); }
  void Learn(const ir::Operand& number, const ir::Operand& value);
  void LearnAtLeast(const ir::SizeExpr& number, int64_t low);

  // With the example that it has on this path.
  Number Present(const Number& number) const;
  Number SizeOf(ir::Value* tensor, int dim, int64_t example);
  // Records a primitive whose answer for the example is known.
  Number Query(ir::Primitive primitive, std::vector<ir::Operand> operands,
               const ir::Operand& example);
  // Arithmetic; `b` is ignored if one operand is enough.
  Number Apply(ir::Primitive primitive, const Number& a, const Number& b);
  // The operand, or the constant that it is known to be.
  ir::Operand Simplest(const Number& number) const;
  // Hands Python a plain number: by proof if possible, and else under a guard.
  ir::Operand Fix(const Number& number);
  // Tells the host that a list's length is needed, which `check` pins, if
  // given.
  void NoteCountCheck(ir::Node* check, int64_t count);

  // Both keep the first failure on the path, since the model may catch the
  // exception.
  [[noreturn]] void Refuse(std::string_view what, std::string_view why,
                           std::string_view fix);
  void NoteError(std::string_view message);

 private:
  Number IntFor(const ir::SizeExpr& expression, ir::Primitive primitive,
                std::vector<ir::Operand> operands, int64_t example);
  ir::Operand Guard(const Number& number, const Answer& answer);
  std::optional<int> LoopThatVaries(const ir::Value& value) const;

  ir::Function& function_;
  Locate locate_;
  Ask ask_;
  ir::Facts facts_;
  SymbolValues symbols_;
  std::shared_ptr<Path> path_;
  ir::ModuleCall* call_ = nullptr;
  mutable const ir::ModuleCall* noted_call_ = nullptr;
  std::vector<ir::ModuleCall*> outer_calls_;
  absl::flat_hash_map<std::string, ir::Value*> ints_;  // By their expression.
  std::set<int> escapes_;
};

}  // namespace wick::capture

#endif  // WICK_FRONTEND_CAPTURE_TRACE_H_
