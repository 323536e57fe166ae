#ifndef WICK_PASSES_ANALYSIS_EXECUTION_H_
#define WICK_PASSES_ANALYSIS_EXECUTION_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ir/graph.h"
#include "passes/analysis/report.h"

// The nodes that one call runs, with the sizes of their results. It is worked
// out from the program, or recorded in a real run.
namespace wick::analysis {

// What is known of one value at one time.
struct Known {
  ir::Type type;
  // Of a list. For an optional, 1 if it holds something, and 0 if not.
  ir::SizeExpr length = ir::SizeExpr::Unknown();
  // For a bool or a float. An int's number is in its type.
  std::optional<ir::Operand> number;
  // In a real run: the memory that it does not share with its node's operands.
  std::optional<int64_t> new_bytes;
  // It stands for a variable that nothing reads on this path.
  bool is_blank = false;
};

struct Step;

// One way through a region.
struct Passage {
  const ir::Region* region = nullptr;
  std::vector<Known> arguments;
  std::vector<Step> steps;  // For all nodes but weights and the yield.
  ir::SizeExpr times = 1;   // It may stand for several turns of a loop.
};

struct Step {
  const ir::Node* node = nullptr;
  std::vector<Known> results;
  // For a `call`, its function. For an `if`, each side that may run. For a
  // loop, its head and its body by turns, and then its head.
  std::vector<Passage> passages;
};

struct Execution {
  struct Symbol {
    std::string name;
    std::string meaning;
    Cell value;  // None if it is free.
  };

  Passage body;
  std::vector<Symbol> symbols;
  // Why a real call may do less than this. Empty if it does just this.
  std::vector<std::string> doubts;
  bool is_recorded = false;
  // In a real run, if they were asked for: the first numbers of each value.
  std::map<const ir::Value*, Cell> numbers;
};

// The types that the values have at some point of an execution.
class PresentTypes {
 public:
  void Enter(const Passage& passage) {
    Set(passage.region->arguments(), passage.arguments);
  }
  void Finish(const Step& step) { Set(step.node->results(), step.results); }

  bool Has(const ir::Value* value) const { return types_.contains(value); }
  // A weight has the type that it was declared with.
  const ir::Type& operator()(const ir::Value* value) const {
    const auto found = types_.find(value);
    return found != types_.end() ? *found->second : value->type();
  }

 private:
  void Set(const std::vector<ir::Value*>& values,
           const std::vector<Known>& known) {
    for (size_t i = 0; i < known.size(); ++i)
      types_[values[i]] = &known[i].type;
  }

  absl::flat_hash_map<const ir::Value*, const ir::Type*> types_;
};

}  // namespace wick::analysis

#endif  // WICK_PASSES_ANALYSIS_EXECUTION_H_
