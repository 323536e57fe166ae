#ifndef WICK_PASSES_MANAGER_PIPELINE_H_
#define WICK_PASSES_MANAGER_PIPELINE_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "passes/manager/registry.h"

namespace wick {

// A pipeline whose names and options have been checked. It is one pass, or a
// sequence of pipelines.
struct Pipeline {
  // From protobuf text. An error begins with `source`, the line and the column,
  // and gives the nearest valid name.
  static absl::StatusOr<Pipeline> Parse(std::string_view text,
                                        std::string_view source = "pipeline");
  static absl::StatusOr<Pipeline> Read(const std::string& path);
  // From the name of a built-in pipeline or of a pass, a file's path, or text.
  static absl::StatusOr<Pipeline> Resolve(const std::string& spec);

  std::string pass_name;
  const RegisteredPass* pass = nullptr;
  std::shared_ptr<const RegisteredPass::Options> options;

  std::vector<Pipeline> steps;
  int max_rounds = 0;  // If positive, the steps repeat to a fixed point.
};

// Lists the registered pipelines and passes, with the options and their
// defaults.
std::string DescribePasses();

}  // namespace wick

#endif  // WICK_PASSES_MANAGER_PIPELINE_H_
