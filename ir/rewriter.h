#ifndef WICK_IR_REWRITER_H_
#define WICK_IR_REWRITER_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "ir/alias_analysis.h"
#include "ir/program.h"

namespace wick::ir {

// Edits one function, and keeps what is known of its memory up to date.
class Rewriter {
 public:
  Rewriter(Program& program, Function& function);

  Program& program() const { return program_; }
  Function& function() const { return function_; }
  const AliasAnalysis& aliases() const { return aliases_; }

  // Each adds a node before `place`, with its origin, mode and metadata.
  Value* Emit(Node& place, std::string_view op, std::vector<Operand> operands,
              Type result);
  Value* EmitParam(Node& place, const std::string& weight);

  // Moves all uses of `value` to `replacement`.
  void Replace(Value* value, const Operand& replacement);
  // The same for a node's only result; then erases the node.
  void ReplaceAndErase(Node& node, const Operand& replacement);

  // The weight that `operand` is, if the function never writes to it.
  const Weight* WeightOf(const Operand& operand) const;
  // Whether it is computed from such weights and constants alone.
  bool IsFixed(const Operand& operand) const;

  // Whether `value` could have other strides than in eager, unnoticed.
  bool CanChangeStrides(const Value* value);
  // Declares that it now does. Finish mends the nodes that depend on it.
  void ChangeStrides(Value* value);
  void Finish();

 private:
  Value* Add(Node& place, NodeKind kind, std::string name,
             std::vector<Operand> operands, Type result);
  void NoteIfFixed(const Node& node);
  bool CanBecomeReshape(const Node& node) const;
  void FindStrideDependence();

  Program& program_;
  Function& function_;
  AliasAnalysis aliases_;
  absl::flat_hash_set<const Value*> fixed_;
  std::optional<absl::flat_hash_set<const Value*>> strides_matter_;
  std::vector<WeakValue> restrided_;
};

// Calls `rewrite` on each node of each function, inner nodes first. It may
// erase its node or earlier ones, and returns whether it changed anything, as
// does this.
bool RewriteNodes(Program& program,
                  absl::FunctionRef<bool(Rewriter&, Node&)> rewrite);

// The same with whole functions.
bool RewriteFunctions(Program& program,
                      absl::FunctionRef<bool(Rewriter&)> rewrite);

}  // namespace wick::ir

#endif  // WICK_IR_REWRITER_H_
