#ifndef WICK_FRONTEND_CAPTURE_CONTROL_FLOW_H_
#define WICK_FRONTEND_CAPTURE_CONTROL_FLOW_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "frontend/capture/recorder.h"

namespace wick::capture {

using PathPtr = std::shared_ptr<Path>;
// One variable's value on each of several paths, or null where it has none.
using Column = std::vector<std::optional<c10::IValue>>;

// Builds `if`, `loop` and `raise` from paths that the host runs one by one.
// Each path that is begun must be ended, and then joined, finished or
// abandoned.
class ControlFlow {
 public:
  explicit ControlFlow(Recorder& recorder)
      : recorder_(recorder), trace_(recorder.trace()) {}

  // `is_first` marks the run that follows the example.
  PathPtr BeginPath(int tag, bool is_first);
  // Undoes its writes to the examples.
  void EndPath();
  void Abandon(const std::vector<PathPtr>& paths);

  // Puts the paths' nodes on the open path, and returns each column's value
  // there, with the first path's example. If only one of them does not raise,
  // its values stay valid. `reason` explains the guards that remain.
  std::vector<c10::IValue> Join(const std::vector<PathPtr>& paths,
                                const std::vector<PathPtr>& raising,
                                const std::vector<Column>& columns,
                                const std::string& reason);

  // Ends the open path with the exception `name`, a kind of the built-in
  // `base`. A part of its message is text, a leaf, or a list of a number and
  // its format.
  void Raise(const std::string& name, const std::string& base,
             const std::vector<c10::IValue>& parts);
  // Records a run-time check that raises the built-in exception `name`.
  void Require(const Number& condition, const std::string& name,
               const std::string& message);

  // A loop's columns hold samples of what it carries: first the start, from the
  // open path, and then values from `paths`. This spells what they have in
  // common.
  std::vector<std::string> Describe(const std::vector<PathPtr>& paths,
                                    const std::vector<Column>& columns);
  // Begins the head's path, and returns what is carried into it.
  std::vector<c10::IValue> BeginLoop(int tag, const std::vector<PathPtr>& paths,
                                     const std::vector<Column>& columns);
  // Begins the body's path, inside the head's.
  PathPtr BeginBody(const Number& condition);
  // For a loop whose two paths have ended. Returns its results, with `examples`
  // where those are given.
  std::vector<c10::IValue> FinishLoop(const PathPtr& body,
                                      const std::vector<PathPtr>& paths,
                                      const std::vector<Column>& columns,
                                      const Column& examples);

 private:
  std::vector<std::optional<Leaf>> Take(const std::vector<PathPtr>& paths,
                                        const Column& column);
  PathPtr Begin(ir::Region& region, int tag);
  // Learns what the nodes after `start` have checked.
  void Relearn(const ir::Node& start);

  Recorder& recorder_;
  Trace& trace_;
};

}  // namespace wick::capture

#endif  // WICK_FRONTEND_CAPTURE_CONTROL_FLOW_H_
