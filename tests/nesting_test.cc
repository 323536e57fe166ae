// Nesting up to the limit works in every stage, and past it gives an error.

#include <memory>
#include <string>

#include "absl/strings/str_cat.h"
#include "ir/explain.h"
#include "ir/file.h"
#include "ir/parser.h"
#include "ir/support/testing.h"
#include "ir/verifier.h"
#include "passes/manager/manager.h"
#include "runtime/module.h"

namespace wick {
namespace {

// It gives how many of its branches `n` enters.
std::string NestedBranches(int depth) {
  std::string text = "func @f(%n: int) -> int {\n";
  for (int i = 0; i < depth; ++i) {
    absl::StrAppend(&text, "%c", i, ": bool = prim.gt(%n, ", i, ")\n%y", i,
                    ": int = if %c", i, " {\n");
  }
  absl::StrAppend(&text, "yield ", depth, "\n");
  for (int i = depth - 1; i >= 0; --i) {
    absl::StrAppend(&text, "} else { yield ", i, " }\n",
                    i > 0 ? "yield" : "return", " %y", i, "\n");
  }
  return text + "}";
}

// Each function calls the one before.
std::string NestedCalls(int depth) {
  std::string text = "func @f0(%n: int) -> int { return %n }\n";
  for (int i = 1; i <= depth; ++i) {
    absl::StrAppend(&text, "func @f", i,
                    "(%n: int) -> int {\n%y: int = call @f", i - 1,
                    "(%n)\nreturn %y }\n");
  }
  return absl::StrCat(text, "method \"forward\" = @f", depth,
                      "(\"n\": _) -> _");
}

absl::StatusOr<int64_t> ThroughEveryStage(const std::string& text,
                                          const std::string& pipeline,
                                          int64_t n) {
  const std::string path = testing::TempDir() + "/nested.wick";
  WICK_ASSIGN_OR_RETURN(ir::Program program, ir::Parse(text));
  WICK_ASSIGN_OR_RETURN(const Pipeline steps, Pipeline::Resolve(pipeline));
  WICK_ASSIGN_OR_RETURN(program, RunPipeline(program, steps));
  ir::Explain(program);
  WICK_RETURN_IF_ERROR(ir::Save(program, path));
  WICK_ASSIGN_OR_RETURN(const Module module, Module::Load(path));
  WICK_ASSIGN_OR_RETURN(const c10::IValue result, module.Call({n}));
  return result.toInt();
}

TEST(NestingTest, TakesBranchesUpToTheLimit) {
  for (const char* pipeline : {"none", "optimize"}) {
    EXPECT_EQ(
        ThroughEveryStage(NestedBranches(ir::kMaxNesting - 5), pipeline, 190),
        absl::StatusOr<int64_t>(190));
  }
}

TEST(NestingTest, RefusesMore) {
  constexpr int kDepth = 100'000;
  EXPECT_THAT(ir::Parse(NestedBranches(kDepth)), FailsWith("deep"));
  EXPECT_THAT(ir::Parse("metadata(\"a\": " + std::string(kDepth, '[')),
              FailsWith("deep"));
  EXPECT_THAT(ThroughEveryStage(NestedCalls(kDepth), "none", 1),
              FailsWith("deep"));
}

}  // namespace
}  // namespace wick
