// The manual's C++. manual_test.py runs this in a folder with the files that it
// reads, whose model maps rows of 8 numbers to rows of 2.

#include <memory>
#include <string>
#include <utility>

#include "ATen/ops/equal.h"
#include "ATen/ops/ones.h"
#include "frontend/parser/parser.h"
#include "frontend/parser/printer.h"
#include "frontend/pt2/load.h"
#include "ir/checkpoint/binding.h"
#include "ir/checkpoint/saving.h"
#include "ir/file.h"
#include "ir/support/testing.h"
#include "passes/analysis/examples.h"
#include "passes/analysis/registry.h"
#include "passes/manager/registry.h"
#include "passes/manager/source_testing.h"
#include "passes/source/builder.h"
#include "passes/source/functions.h"
#include "passes/unflatten.h"
#include "runtime/module.h"

namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

absl::StatusOr<at::Tensor> Classify(const at::Tensor& images) {
  absl::StatusOr<wick::Module> module = wick::Module::Load("model.wick");
  if (!module.ok()) return module.status();
  absl::StatusOr<c10::IValue> logits = module->Call({images});
  if (!logits.ok()) return logits.status();
  return logits->toTensor();
}

TEST(ManualTest, Readme) {
  ASSERT_OK_AND_ASSIGN(const at::Tensor logits, Classify(at::ones({5, 8})));
  EXPECT_THAT(logits.sizes().vec(), ElementsAre(5, 2));
}

absl::StatusOr<wick::Module> LoadExported() {
  absl::StatusOr<wick::ir::Program> program = wick::LoadProgram("model.pt2");
  if (!program.ok()) return program.status();
  return wick::Module::Create(
      std::make_shared<wick::ir::Program>(*std::move(program)));
}

TEST(ManualTest, Pt2) {
  const at::Tensor x = at::ones({5, 8});
  ASSERT_OK_AND_ASSIGN(const wick::Module module, LoadExported());
  ASSERT_OK_AND_ASSIGN(const c10::IValue result, module.Call({x}));
  ASSERT_OK_AND_ASSIGN(const at::Tensor expected, Classify(x));
  EXPECT_TRUE(at::equal(result.toTensor(), expected));
}

TEST(ManualTest, Analysis) {
  const at::Tensor x = at::ones({5, 8});
  ASSERT_OK_AND_ASSIGN(const auto program, wick::ir::Load("model.wick"));
  using wick::analysis::Examples;
  const Examples examples = Examples::Of({Examples::BatchOf({x})});
  const absl::StatusOr<wick::analysis::Report> report =
      wick::analysis::RunAnalysis(program, "cost", {{"depth", 1}}, &examples);
  ASSERT_OK(report);
  EXPECT_THAT(report->ToText(), HasSubstr("head"));
}

TEST(ManualTest, Checkpoints) {
  ASSERT_OK_AND_ASSIGN(auto program, wick::ir::Load("model.wick"));
  const std::string paths[] = {"folder"};
  const auto unused_keys = wick::ir::BindCheckpoint(program, paths);
  const absl::Status saved = wick::ir::SaveWeights(program, "copy");
  ASSERT_OK(unused_keys);
  EXPECT_THAT(*unused_keys, IsEmpty());
  ASSERT_OK(saved);
}

absl::StatusOr<c10::IValue> FeaturesOf(const at::Tensor& images) {
  WICK_ASSIGN_OR_RETURN(const auto program, wick::ir::Load("model.wick"));
  WICK_ASSIGN_OR_RETURN(const auto root, wick::Unflatten(program));
  WICK_ASSIGN_OR_RETURN(const auto head, root.Find("head"));
  WICK_RETURN_IF_ERROR(head.Replace(
      [](const wick::ModuleArguments& call) -> absl::StatusOr<c10::IValue> {
        return call.positional[0];  // The features, in the place of the logits.
      }));
  return root.Call({images});
}

TEST(ManualTest, Unflatten) {
  const at::Tensor x = at::ones({5, 8});
  ASSERT_OK_AND_ASSIGN(const c10::IValue features, FeaturesOf(x));
  EXPECT_THAT(features.toTensor().sizes().vec(), ElementsAre(5, 8));
}

absl::StatusOr<std::string> Negated() {
  using namespace wick;
  WICK_ASSIGN_OR_RETURN(auto tree, parser::Parse("y = x * 2", "net.py"));
  auto* assign = tree.root->body[0]->As<syntax::Assign>();
  assign->value = tree.arena.New<syntax::UnaryOp>(
      assign->value->range, syntax::UnaryOperator::kUSub, assign->value);
  return parser::Print(*tree.root);  // "y = -(x * 2)\n"
}

TEST(ManualTest, PythonParser) {
  ASSERT_OK_AND_ASSIGN(const std::string text, Negated());
  EXPECT_EQ(text, "y = -(x * 2)\n");
}

absl::StatusOr<bool> LowerNot(wick::syntax::Tree& tree) {
  using namespace wick::syntax;
  wick::source::Builder builder(tree);
  const auto lower = [&](Expr& expr) -> Expr* {
    const auto* unary = expr.As<UnaryOp>();
    if (unary == nullptr || unary->op != UnaryOperator::kNot) return nullptr;
    return builder.CallOperator(expr.range, "not_", {unary->operand});
  };
  return wick::source::RewriteExpressions(builder, *tree.root, lower);
}

WICK_REGISTER_SOURCE_PASS("lower_not", LowerNot, "Turns `not` into a call.");

TEST(ManualTest, SourcePasses) {
  wick::ExpectSourceRewrite("lower_not", "def f(a): return not a",
                            "def f(a): return _wick.not_(a)");
}

}  // namespace
