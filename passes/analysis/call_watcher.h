#ifndef WICK_PASSES_ANALYSIS_CALL_WATCHER_H_
#define WICK_PASSES_ANALYSIS_CALL_WATCHER_H_

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "passes/analysis/call_values.h"
#include "runtime/observer.h"

namespace wick::analysis {

using NamedTensors = std::vector<std::pair<std::string, at::Tensor>>;

// Adds the tensor that `value` is, or with numbers those in a list.
void AppendTensors(const std::string& name, const c10::IValue& value,
                   NamedTensors& tensors);

// Shows the tensors that module calls take and give, before anything writes to
// them. It keeps none alive for longer than their module's call.
class CallWatcher : public runtime::Observer {
 public:
  using Callback = std::function<void(const CallValues&, const NamedTensors&)>;

  CallWatcher(std::vector<CallValues> watched, Callback callback);

  void Enter(const ir::Region& region, Values arguments) override;
  void Begin(const ir::Node& node, Values operands) override;
  void End(const ir::Node& node, Values results) override;

 private:
  using WeakTensor =
      c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;
  struct Held {
    bool is_output = false;
    c10::IValue strong;  // The program drops an output that nothing uses.
    std::vector<std::pair<std::string, WeakTensor>> tensors;  // By suffix.
  };

  void Hold(const std::vector<ir::Value*>& values, Values contents);
  void Show(const ir::Node& node, bool are_outputs);

  absl::flat_hash_map<const ir::Node*, std::vector<CallValues>> watched_;
  absl::flat_hash_map<const ir::Value*, Held> held_;
  Callback callback_;
};

}  // namespace wick::analysis

#endif  // WICK_PASSES_ANALYSIS_CALL_WATCHER_H_
