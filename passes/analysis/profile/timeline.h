#ifndef WICK_PASSES_ANALYSIS_PROFILE_TIMELINE_H_
#define WICK_PASSES_ANALYSIS_PROFILE_TIMELINE_H_

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "passes/analysis/places.h"
#include "passes/analysis/report.h"

namespace wick::analysis {

// Collects when operators ran, and works out when module calls did. Times are
// in nanoseconds.
class Timeline {
 public:
  explicit Timeline(const ModuleIndex& modules);

  void AddOperator(const ir::Node& node, int64_t start, int64_t end);
  void EnterFunction(const ir::Node& call);
  void LeaveFunction();
  // The calls inside a loop's turn end with it.
  void BeginTurn(const ir::Node& loop);
  void EndCall();
  // The trace forgets all that came before. The sums do not.
  void RestartTrace() { spans_.clear(); }

  // In the Trace Event Format, with operators nested in their modules' calls.
  std::string ToChromeTrace() const;
  // By module, by operator and by node, in means over `runs`.
  std::vector<Table> ToTables(std::span<const int> chosen, int64_t runs) const;
  double MeanMilliseconds(int64_t runs) const;

 private:
  struct Span {
    const ir::Node* node = nullptr;  // Null for a module call.
    const ir::ModuleCall* call = nullptr;
    int64_t start = 0;
    int64_t end = 0;
  };
  struct Sum {
    int64_t count = 0;
    int64_t time = 0;
    int64_t own_time = 0;  // Of a module, without that of those it calls.
  };
  struct Frame {
    std::vector<const ir::ModuleCall*> calls;
    std::vector<int> modules;
  };

  std::vector<const ir::ModuleCall*> CallsAround(const ir::Node& node) const;
  void CloseAllBut(const std::vector<const ir::ModuleCall*>& calls);

  const ModuleIndex& modules_;
  std::vector<Frame> frames_ = {{}};
  std::vector<Span> spans_;
  std::vector<size_t> open_;  // Indices of spans.
  std::vector<Sum> module_sums_;
  std::vector<const ir::Node*> nodes_;  // As they first ran.
  absl::flat_hash_map<const ir::Node*, Sum> node_sums_;
};

}  // namespace wick::analysis

#endif  // WICK_PASSES_ANALYSIS_PROFILE_TIMELINE_H_
