#ifndef WICK_RUNTIME_MODULE_H_
#define WICK_RUNTIME_MODULE_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ATen/core/Tensor.h"
#include "ATen/core/ivalue.h"
#include "absl/status/statusor.h"
#include "ir/program.h"

namespace wick {

struct ModuleOptions {
  // Where to run, if not where the model was when it was captured.
  std::optional<c10::Device> device;
  // The threads that one call may use; 0 leaves LibTorch's setting alone. It is
  // applied through `at::set_num_threads`, and stays in force after the call.
  int threads = 0;
  // Whether results carry gradients to the parameters, while the caller's grad
  // mode is on. Those to an input that requires them are computed in any case.
  bool gradients = false;
  // For Load; see ir::LoadOptions.
  bool allow_unsafe_operators = false;
};

struct CallOptions {
  // Empty for the program's first method.
  std::string method;
  // Seeds LibTorch's generator first, as `torch.manual_seed` does. All threads
  // share that generator.
  std::optional<uint64_t> seed;
  // These two end a call between two operators, or while it waits for its turn,
  // with kDeadlineExceeded and kCancelled. The module stays usable.
  std::optional<std::chrono::steady_clock::time_point> deadline;
  // The calling thread asks this very often, so it should read a flag.
  std::function<bool()> is_cancelled;
};

// A tensor or a number that a method takes or gives.
struct Port {
  std::string name;  // Its path: "x", "batch.mask", "output.logits".
  ir::Type type;
};

using Keywords = std::vector<std::pair<std::string, c10::IValue>>;

// A program that is ready to run, and its state.
//
// Any number of threads may call a module at once; calls to one with state take
// turns. Nothing here throws. A call that fails a guard has the code kAborted:
// the model may well take it, but this program does not.
class Module {
 public:
  // Reads a .wick file.
  static absl::StatusOr<Module> Load(const std::string& path,
                                     const ModuleOptions& options = {});
  // The program must not change afterwards.
  static absl::StatusOr<Module> Create(
      std::shared_ptr<const ir::Program> program,
      const ModuleOptions& options = {});

  Module(Module&&) noexcept;
  Module& operator=(Module&&) noexcept;
  ~Module();

  // Another module with the program's starting state. The two share weights and
  // kernels.
  absl::StatusOr<Module> NewInstance() const;

  // Each state by name. As with a model's buffers, later calls may write to
  // these tensors, so clone what must last. A name that starts with '#' is the
  // program's own bookkeeping.
  Keywords GetState() const;
  // Takes all that GetState has given, on a module of the same program. The
  // tensors are not copied.
  absl::Status SetState(const Keywords& state);
  // Goes back to the program's starting state.
  absl::Status ResetState();

  // Calls a method as Python would. Arguments and results nest in tuples, lists
  // and dicts: a named tuple is a tuple, a dataclass is a dict, and an enum is
  // its member's name.
  absl::StatusOr<c10::IValue> Call(const std::vector<c10::IValue>& arguments,
                                   const Keywords& keywords = {},
                                   const CallOptions& options = {}) const;
  // The same without nesting, in the order of Inputs and Outputs.
  absl::StatusOr<std::vector<c10::IValue>> CallFlat(
      std::vector<c10::IValue> inputs, const CallOptions& options = {}) const;
  // Packs the weights and builds the kernels for these sizes, so that the first
  // real call is fast. Leaves the arguments, the state and the random generator
  // as they were.
  absl::Status WarmUp(const std::vector<c10::IValue>& arguments,
                      const Keywords& keywords = {},
                      const CallOptions& options = {}) const;

  // For torch::optim, with the option `gradients`; an optimized program has
  // none to give. Tied parameters come once. They are the program's own
  // tensors, so `ir::Save(module.program(), path)` writes what they have
  // become.
  absl::StatusOr<std::vector<at::Tensor>> Parameters() const;
  absl::StatusOr<std::vector<std::pair<std::string, at::Tensor>>>
  NamedParameters() const;

  std::vector<std::string> Methods() const;
  absl::StatusOr<std::vector<Port>> Inputs(std::string_view method = "") const;
  absl::StatusOr<std::vector<Port>> Outputs(std::string_view method = "") const;
  // What was attached to the program under `key`, such as a list of labels.
  absl::StatusOr<c10::IValue> Metadata(const std::string& key) const;
  const ir::Program& program() const;

 private:
  struct Shared;
  struct State;

  explicit Module(std::shared_ptr<const Shared> shared);
  static absl::StatusOr<Module> Instantiate(
      std::shared_ptr<const Shared> shared);

  std::shared_ptr<const Shared> shared_;
  std::unique_ptr<State> state_;
};

}  // namespace wick

#endif  // WICK_RUNTIME_MODULE_H_
