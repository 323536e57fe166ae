#include "passes/manager/testing.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "ir/parser.h"
#include "ir/printer.h"
#include "ir/support/testing.h"
#include "passes/manager/manager.h"

namespace wick {
namespace {

void Bind(ir::Weight& weight, const std::vector<float>& numbers) {
  auto owner = std::make_shared<std::vector<float>>(numbers);
  ir::HostTensor tensor;
  tensor.sizes = tensor.strides = *weight.type.StaticSizes();
  int64_t step = 1;
  for (size_t d = tensor.sizes.size(); d-- > 0; step *= tensor.sizes[d]) {
    tensor.strides[d] = step;
  }
  owner->resize(step);
  tensor.storage = {reinterpret_cast<const char*>(owner->data()),
                    step * sizeof(float)};
  tensor.owner = std::move(owner);
  weight.data = ir::MakeWeightData(std::move(tensor));
}

}  // namespace

absl::StatusOr<ir::Program> RunOnText(const std::string& pipeline,
                                      std::string_view text,
                                      const WeightValues& weights) {
  WICK_ASSIGN_OR_RETURN(ir::Program before, ir::Parse(text));
  for (const auto& [name, numbers] : weights)
    Bind(before.weights.at(name), numbers);
  WICK_ASSIGN_OR_RETURN(const Pipeline steps, Pipeline::Resolve(pipeline));
  std::vector<PassReport> reports;
  WICK_ASSIGN_OR_RETURN(ir::Program after,
                        RunPipeline(before, steps, {"", &reports}));
  if (std::ranges::any_of(reports, &PassReport::changed) ==
      (ir::Print(before) == ir::Print(after))) {
    return absl::InternalError(
        "a pass said wrongly whether it changed the program");
  }
  return after;
}

void ExpectRewrite(const std::string& pipeline, const Rewrite& rewrite) {
  auto whole = [&](std::string_view body) {
    return absl::StrCat("func @f", rewrite.signature, " {", body, "\n}");
  };
  ASSERT_OK_AND_ASSIGN(
      const ir::Program actual,
      RunOnText(pipeline, whole(rewrite.before), rewrite.weights));
  ASSERT_OK_AND_ASSIGN(const ir::Program expected,
                       ir::Parse(whole(rewrite.after)));
  const ir::PrintOptions options{.declarations = false, .names = false};
  EXPECT_EQ(ir::Print(actual, options), ir::Print(expected, options));
}

void ExpectFunctions(const std::string& pipeline, std::string_view before,
                     std::string_view after) {
  ASSERT_OK_AND_ASSIGN(const ir::Program actual, RunOnText(pipeline, before));
  ASSERT_OK_AND_ASSIGN(const ir::Program expected, ir::Parse(after));
  const ir::PrintOptions options{.declarations = false, .names = false};
  EXPECT_EQ(ir::Print(actual, options), ir::Print(expected, options));
}

void ExpectUnchanged(const std::string& pipeline, const std::string& signature,
                     const std::string& body, const WeightValues& weights) {
  ExpectRewrite(pipeline, {signature, body, body, weights});
}

}  // namespace wick
