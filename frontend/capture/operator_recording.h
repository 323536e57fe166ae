#ifndef WICK_FRONTEND_CAPTURE_OPERATOR_RECORDING_H_
#define WICK_FRONTEND_CAPTURE_OPERATOR_RECORDING_H_

#include <vector>

#include "ATen/core/function_schema.h"
#include "ATen/core/ivalue.h"
#include "frontend/capture/recorder.h"
#include "frontend/capture/shape_rules.h"
#include "ir/operators.h"

namespace wick::capture {

// Turns one call of an operator into a node, runs it on the example, and makes
// traced values of its results.
class OperatorRecording {
 public:
  OperatorRecording(Recorder& recorder, const c10::OperatorHandle& op);

  // Replaces the arguments at the end of `stack` with the results.
  void Run(std::vector<c10::IValue>& stack);

 private:
  struct TensorArgument {
    at::Tensor given;  // Undefined for an item of a traced list.
    at::Tensor example;
    ir::Value* value;
  };

  // Returns the operand, and puts the example in the place of `argument`.
  ir::Operand TakeArgument(c10::IValue& argument, const c10::TypePtr& type);
  void RevealArguments(std::vector<c10::IValue>& arguments);
  void AppendNode(std::vector<c10::IValue>& arguments);
  ir::Operand TakeList(c10::IValue& argument);
  // Refuses those that outlive the call, and has the path remember the others.
  void PrepareWrites(std::vector<c10::IValue>& arguments);
  void Compute(std::vector<c10::IValue>& values);
  c10::IValue TraceList(const c10::IValue& example);
  void FixRank();
  c10::IValue TraceResult(const c10::Argument& declared,
                          const c10::IValue& example);
  c10::IValue TraceItem(ir::Node& producer, const c10::IValue& example,
                        ResultPlace place, bool is_written);

  Recorder& recorder_;
  Trace& trace_;
  const ir::OperatorSchema* schema_;
  std::vector<TensorArgument> tensors_;
  ir::Node* node_ = nullptr;
  bool varies_ = false;
  bool has_true_sizes_ =
      true;  // If not, the results cannot check the shape rule.
  bool borrows_memory_ =
      false;  // As `from_numpy` does, though the node copies.
};

// Runs an operator unrecorded, with the examples in the place of traced values.
void RunOnExamples(const c10::OperatorHandle& op,
                   std::vector<c10::IValue>& stack);

}  // namespace wick::capture

#endif  // WICK_FRONTEND_CAPTURE_OPERATOR_RECORDING_H_
