#ifndef WICK_FRONTEND_CAPTURE_RECORDER_H_
#define WICK_FRONTEND_CAPTURE_RECORDER_H_

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ATen/core/Tensor.h"
#include "ATen/core/ivalue.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "c10/core/impl/LocalDispatchKeySet.h"
#include "frontend/capture/leaf.h"
#include "frontend/capture/operator_log.h"
#include "frontend/capture/path_merging.h"
#include "frontend/capture/session.h"
#include "ir/program.h"

namespace c10 {
class OperatorHandle;
}

namespace wick::capture {

// What the recorder needs from the language that the model is written in.
class Host {
 public:
  virtual ~Host() = default;

  // The line of the user's source that is running.
  virtual std::shared_ptr<const ir::SourceLocation> Locate() = 0;
  // Picks the answer that the open path goes on with.
  virtual Answer Ask(const Question& question) = 0;
  // Is shown each new traced tensor before the model gets it.
  virtual void Present(const at::Tensor& traced) = 0;
  // The symbolic number that a wrapped-number tensor stands for, or null.
  virtual c10::SymNode NumberBehind(const at::Tensor& wrapped) = 0;
  // The recorder's own node, if the host has put one of its own around it.
  virtual c10::SymNode Unwrap(c10::SymNode node) = 0;
  // One of these tensors from outside the call is about to be written. Returns
  // whether the host will record again, with all of them as state.
  virtual bool RequestState(const std::vector<at::Tensor>& tensors) = 0;
};

// Builds a program from the operators that run on this thread, from its
// construction until Stop. Each operator also runs on the example, for its
// result's dtype and rank. Nothing outside the call is written.
//
// Methods throw where the model cannot be captured; the open path's `refusal`
// says why.
class Recorder {
 public:
  Recorder(Host& host, std::string method, bool refuses_leftovers);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  // The recorder of this thread, or null.
  static Recorder* Current();

  Trace& trace() { return trace_; }
  OperatorLog& log() { return log_; }
  Session& session() { return *session_; }
  // A null alias marks a call on a path that was given up.
  CallAliases& call_aliases() { return call_aliases_; }

  void AddModule(ir::ModuleInfo module);
  void AddWeight(const std::string& key, ir::WeightKey::Kind kind,
                 const at::Tensor& tensor);
  // For a tensor that is a plain attribute, in case the model uses it.
  void NameConstant(std::string name, const at::Tensor& tensor);
  void AddInput(const std::string& path, const c10::IValue& example);
  // Returns the traced tensor or number to pass as that input. On a path of its
  // own, `example` may be another of the same dtype and rank.
  c10::IValue SupplyInput(size_t index, const c10::IValue& example);

  void EnterModule(const std::string& path, ir::Tree arguments,
                   const std::vector<c10::IValue>& leaves);
  void ExitModule(ir::Tree result, const std::vector<c10::IValue>& leaves,
                  ir::Metadata notes);
  // Another traced tensor for the very same one.
  at::Tensor TwinOf(const at::Tensor& tensor);

  // Runs and records the operator whose arguments end `stack`.
  void Record(const c10::OperatorHandle& op, std::vector<c10::IValue>& stack);
  // While it is set, an operator whose count of results varies gives a
  // TracedList.
  bool keeps_lists_whole = false;
  // PyTorch's bindings force a number where a schema has a plain int or float.
  // So the host may pass the example's, and leave here the traced values that
  // they stand for, by the argument's name or index. The operator takes out
  // what it uses.
  struct {
    std::string base_name;
    std::map<std::variant<size_t, std::string>, c10::IValue> values;
  } hidden_arguments;

  // `value` is seen from `viewer`, which may have ended.
  Leaf TakeLeaf(const c10::IValue& value, const Path& viewer);
  // The leaf's type, with a new symbol for each unknown size.
  ir::Type Complete(const Leaf& leaf);
  // The traced value for a leaf on the open path.
  c10::IValue Give(Leaf leaf);

  void Stop();
  // Stops, and returns the program with `method` as its entry point.
  absl::StatusOr<ir::Program> Finish(ir::Method method,
                                     const std::vector<c10::IValue>& results);

 private:
  friend class OperatorRecording;
  friend class StateRecording;

  // A tensor from outside the call. Holding it keeps its address unique.
  struct Outsider {
    at::Tensor tensor;
    std::string weight;
    ir::Value* value = nullptr;
  };

  ir::Type TypeOf(const at::Tensor& example,
                  const std::vector<ir::SizeExpr>& guesses);
  at::Tensor MakeTraced(const at::Tensor& example, ir::Value* value,
                        bool varies);
  // Has any write to the memory of `tensor` refused, under that name.
  void Protect(const at::Tensor& tensor, std::string name);
  // The name under which it is protected, or null.
  const std::string* ProtectedName(const at::Tensor& example) const;
  // Makes it a weight called `name`, unless it is one already.
  Outsider& OutsiderFor(const at::Tensor& tensor, const std::string& name);
  ir::Value* ValueOf(const at::Tensor& tensor, const Path* viewer = nullptr);
  // The same tensor for each literal with these numbers, so that runs match.
  at::Tensor InternLiteral(const at::Tensor& literal);
  // Null unless `value` is a symbolic number.
  std::optional<Number> SymbolicNumberOf(const c10::IValue& value,
                                         const Path* viewer = nullptr);
  void RunPaused(const c10::OperatorHandle& op,
                 std::vector<c10::IValue>& stack);

  Host& host_;
  ir::Program program_;
  Trace trace_;
  OperatorLog log_;
  std::shared_ptr<Session> session_;
  std::optional<c10::impl::IncludeDispatchKeyGuard> recording_;

  absl::flat_hash_map<const c10::TensorImpl*, Outsider> outsiders_;
  absl::flat_hash_map<const c10::TensorImpl*, Outsider> attributes_;
  absl::flat_hash_map<std::string, at::Tensor> literals_;
  CallAliases call_aliases_;
  struct Protected {
    c10::Storage storage;
    std::string name;
  };
  absl::flat_hash_map<const c10::StorageImpl*, Protected> outside_storages_;
  // The memory that only a state may reach, with that state's name.
  absl::flat_hash_map<const c10::StorageImpl*, std::string> taken_over_;
  absl::flat_hash_map<std::string, std::vector<at::Tensor>> weights_in_states_;
};

}  // namespace wick::capture

#endif  // WICK_FRONTEND_CAPTURE_RECORDER_H_
