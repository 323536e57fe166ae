#ifndef WICK_FRONTEND_CAPTURE_OPERATOR_LOG_H_
#define WICK_FRONTEND_CAPTURE_OPERATOR_LOG_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "c10/core/impl/LocalDispatchKeySet.h"
#include "ir/graph.h"
#include "ir/operators.h"

namespace wick::capture {

// The operators that compute something in one run of a model, in their order.
// If a recording's differ from eager's, Python has told traced values from real
// ones.
class OperatorLog {
 public:
  // The log that this thread's unrecorded operators go to, or null.
  static OperatorLog* Current();
  // Makes it that log, or stops.
  void Start();
  void Stop();

  // `may_be_cached` marks a step that another run could find done already.
  void Add(const ir::OperatorSchema& op, bool may_be_cached = false,
           std::shared_ptr<const ir::SourceLocation> location = nullptr);
  // Rolling back to a mark forgets the steps since.
  size_t Mark() const { return steps_.size(); }
  void RollBack(size_t mark) { steps_.resize(mark); }

  // Says where this recording's run parts from eager's, if it does.
  std::optional<std::string> FindDeparture(const OperatorLog& eager) const;

 private:
  struct Step {
    const ir::OperatorSchema* op;
    bool may_be_cached;
    std::shared_ptr<const ir::SourceLocation> location;
  };

  std::vector<Step> steps_;
  std::unique_ptr<c10::impl::IncludeDispatchKeyGuard> listening_;
};

}  // namespace wick::capture

#endif  // WICK_FRONTEND_CAPTURE_OPERATOR_LOG_H_
