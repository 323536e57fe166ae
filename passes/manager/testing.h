#ifndef WICK_PASSES_MANAGER_TESTING_H_
#define WICK_PASSES_MANAGER_TESTING_H_

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/program.h"

namespace wick {

// The numbers of fp32 weights, by name.
using WeightValues = std::map<std::string, std::vector<float>>;

// Parses `text`, binds `weights`, and runs a pipeline, which may be a pass's
// name. Fails if the passes say wrongly whether they changed the program.
absl::StatusOr<ir::Program> RunOnText(const std::string& pipeline,
                                      std::string_view text,
                                      const WeightValues& weights = {});

// The body of one function, before and after. Values may be named freely.
struct Rewrite {
  std::string signature;
  std::string before;
  std::string after;
  WeightValues weights = {};
};
void ExpectRewrite(const std::string& pipeline, const Rewrite& rewrite);
// For whole programs. It compares their functions, with each node's origin.
void ExpectFunctions(const std::string& pipeline, std::string_view before,
                     std::string_view after);
void ExpectUnchanged(const std::string& pipeline, const std::string& signature,
                     const std::string& body, const WeightValues& weights = {});

}  // namespace wick

#endif  // WICK_PASSES_MANAGER_TESTING_H_
