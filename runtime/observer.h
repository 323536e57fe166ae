#ifndef WICK_RUNTIME_OBSERVER_H_
#define WICK_RUNTIME_OBSERVER_H_

#include <span>

#include "ATen/core/ivalue.h"
#include "ir/graph.h"

namespace wick::runtime {

// Is told of each step of a call, on the calling thread. The values are the
// call's own: later nodes may write to them, and the observer must not.
class Observer {
 public:
  using Values = std::span<const c10::IValue>;

  virtual ~Observer() = default;

  // A function's body, a side of an `if`, or a loop's head or body.
  virtual void Enter(const ir::Region& region, Values arguments) = 0;
  // These enclose each node that runs, with its regions or its callee. Weights
  // and yields do not run. An operator gets its defaults too.
  virtual void Begin(const ir::Node& node, Values operands) = 0;
  virtual void End(const ir::Node& node, Values results) = 0;
};

// While this lives, `observer` watches the next call of a module on this
// thread, and no program that the call runs in turn. Calls that nobody watches
// run other code, which has no trace of this.
class ObserveNextCall {
 public:
  explicit ObserveNextCall(Observer* observer);
  ObserveNextCall(const ObserveNextCall&) = delete;
  ObserveNextCall& operator=(const ObserveNextCall&) = delete;
  ~ObserveNextCall();
};

}  // namespace wick::runtime

#endif  // WICK_RUNTIME_OBSERVER_H_
