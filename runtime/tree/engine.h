#ifndef WICK_RUNTIME_TREE_ENGINE_H_
#define WICK_RUNTIME_TREE_ENGINE_H_

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "runtime/arguments.h"
#include "runtime/module.h"
#include "runtime/tree/layout.h"

namespace wick::tree {

class Invocation;

// Stands in for a module at each of its sites. It returns the module's result
// as the only positional argument.
using Interceptor =
    std::function<absl::StatusOr<runtime::Arguments>(Invocation&)>;
// By module. A null one is none.
using Interceptors = std::map<int, Interceptor>;

// One call of a module at a site. It lasts while its interceptor runs.
class Invocation {
 public:
  virtual ~Invocation() = default;

  virtual const Site& site() const = 0;
  // The leaves of the site's arguments.
  virtual runtime::Stack inputs() const = 0;
  // Fails unless the containers that were made of `inputs` still hold them. The
  // caller's graph would not see a change.
  virtual absl::Status CheckUnchanged(
      const runtime::Arguments& arguments) const = 0;
  // Runs the site's own graph, and gives the leaves of its result. `more` take
  // the place of the interceptors of their modules meanwhile.
  virtual absl::StatusOr<runtime::Stack> Proceed(
      const runtime::Arguments& arguments, const Interceptors& more) = 0;
};

// Runs the modules of an unflattened program, and holds their attributes. Any
// number of threads may use it; calls take turns if it has state.
class Engine {
 public:
  static absl::StatusOr<std::unique_ptr<Engine>> Create(
      std::shared_ptr<const ir::Program> program, const ModuleOptions& options);
  // Shares the graphs. Each tensor among the attributes becomes `copy` of it.
  std::unique_ptr<Engine> Clone(
      absl::FunctionRef<at::Tensor(const at::Tensor&)> copy) const;
  ~Engine();

  const Layout& layout() const;
  const runtime::DeviceMap& devices() const;

  c10::IValue Get(int attribute) const;
  absl::Status Set(int attribute, const c10::IValue& value);

  absl::Status CheckHook(int module) const;
  absl::Status CheckReplacement(int module) const;

  absl::StatusOr<const ir::Method*> FindMethod(std::string_view name) const;
  // `method` is one of the program's.
  absl::StatusOr<runtime::Stack> CallModel(const ir::Method& method,
                                           runtime::Stack inputs,
                                           const Interceptors& interceptors,
                                           const CallOptions& options,
                                           bool checks_inputs = true);
  // Finds the site of a module whose graph holds for these arguments.
  absl::StatusOr<const Site*> Choose(int module,
                                     const runtime::Arguments& arguments) const;
  // Runs that graph, and gives the leaves of the site's result.
  absl::StatusOr<runtime::Stack> CallAlone(const Site& site,
                                           const runtime::Arguments& arguments,
                                           const Interceptors& interceptors,
                                           const CallOptions& options);

 private:
  friend class Run;
  struct Shared;

  explicit Engine(std::shared_ptr<const Shared> shared);
  absl::Status Refuse(int module, std::string_view what,
                      const Obstacle& obstacle) const;

  std::shared_ptr<const Shared> shared_;
  mutable std::mutex weights_mutex_;
  runtime::Stack weights_;  // By attribute.
  // An interceptor may come back here on the thread of its call.
  mutable std::recursive_timed_mutex turn_;
  runtime::Stack states_;
};

}  // namespace wick::tree

#endif  // WICK_RUNTIME_TREE_ENGINE_H_
