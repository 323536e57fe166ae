#include "passes/unflatten.h"

#include "ATen/ops/ones.h"
#include "ir/parser.h"
#include "ir/support/testing.h"
#include "ir/tensors.h"

namespace wick {
namespace {

using ::testing::HasSubstr;
using Result = absl::StatusOr<c10::IValue>;

// y = scale(scale(x), shift=x) + 1, where scale(x, shift=None) is
// x * weight + shift.
absl::StatusOr<InterpreterModule> MakeTree() {
  WICK_ASSIGN_OR_RETURN(ir::Program program, ir::Parse(R"(
    func @forward(%x: f32[n]) -> f32[n] {
      %w: f32[1] = param "body.scale.weight"
      %a: f32[n] = aten.mul.Tensor(%x, %w)  at self.body.scale
      %b: f32[n] = aten.mul.Tensor(%a, %w)  at self.body.scale@1
      %c: f32[n] = aten.add.Tensor(%b, %x)  at self.body.scale@1
      %y: f32[n] = aten.add.Tensor(%c, 1)  at self
      return %y
    } calls {
      self: tuple(tuple(_), dict()) -> _ = [%x, %y]
      self.body.scale in self: tuple(tuple(_), dict()) -> _ = [%x, %a]
      self.body.scale@1 in self: tuple(tuple(_), dict("shift": _)) -> _ = [%a, %x, %c]
    }
    module "": "net:Net"
    module "body": "net:Body"
    module "body.scale": "net:Scale" with metadata("parameters": [["x"], ["shift", none]])
    parameter "body.scale.weight")"));
  program.weights.at("body.scale.weight") =
      *ir::AdoptWeight(at::ones({1}).mul(2));
  return Unflatten(program);
}

double Sum(const Result& result) {
  EXPECT_TRUE(result.ok()) << result.status();
  return result.ok() ? result->toTensor().sum().item<double>() : -1;
}

TEST(UnflattenTest, LooksModulesUpAndCallsThemAlone) {
  ASSERT_OK_AND_ASSIGN(const InterpreterModule root, MakeTree());
  ASSERT_OK_AND_ASSIGN(const InterpreterModule scale, root.Find("body.scale"));
  const at::Tensor x = at::ones({3});
  EXPECT_EQ(Sum(root.Call({x})), 18);
  EXPECT_EQ(Sum(scale.Call({x})), 6);
  EXPECT_EQ(Sum(scale.Call({x, x.mul(5)})), 21);
  EXPECT_EQ(Sum(scale.Call({}, {{"x", x}})), 6);
  EXPECT_THAT(scale.Call({x, at::ones({1})}), FailsWith("does not hold"));
  EXPECT_EQ(scale.type_name(), "net.Scale");
  EXPECT_EQ(root.Children().at(0).second.path(), "body");
  EXPECT_THAT(root.Find("body.scal"), FailsWith("scale"));
}

TEST(UnflattenTest, ReplacesAModuleAndPutsItBack) {
  ASSERT_OK_AND_ASSIGN(const InterpreterModule root, MakeTree());
  ASSERT_OK_AND_ASSIGN(const InterpreterModule scale, root.Find("body.scale"));
  std::vector<size_t> keyword_counts;
  ASSERT_OK(scale.Replace([&](const ModuleArguments& arguments) -> Result {
    keyword_counts.push_back(arguments.keywords.size());
    return arguments.positional[0].toTensor().mul(3);
  }));
  EXPECT_EQ(Sum(root.Call({at::ones({1})})), 10);
  EXPECT_THAT(keyword_counts, ::testing::ElementsAre(0, 1));
  EXPECT_THAT(root.Print(), HasSubstr("# replaced"));

  ASSERT_OK(scale.Replace(
      [](const ModuleArguments&) -> Result { return at::ones({7}); }));
  EXPECT_THAT(root.Call({at::ones({1})}), FailsWith("f32[7]"));
  ASSERT_OK(scale.Replace(nullptr));
  EXPECT_EQ(Sum(root.Call({at::ones({1})})), 6);
  EXPECT_THAT(root.Find("body")->Replace(
                  [](const ModuleArguments&) -> Result { return 0; }),
              FailsWith("calls self.body.scale"));
}

TEST(UnflattenTest, HooksChangeArgumentsAndResults) {
  ASSERT_OK_AND_ASSIGN(const InterpreterModule root, MakeTree());
  ASSERT_OK_AND_ASSIGN(const InterpreterModule scale, root.Find("body.scale"));
  ASSERT_OK(scale.AddPreHook([](ModuleArguments& arguments) {
    arguments.positional[0] = arguments.positional[0].toTensor().add(1);
    return absl::OkStatus();
  }));
  ASSERT_OK_AND_ASSIGN(
      const int64_t negates,
      scale.AddHook([](const ModuleArguments&, c10::IValue& result) {
        result = result.toTensor().neg();
        return absl::OkStatus();
      }));
  EXPECT_EQ(Sum(root.Call({at::ones({1})})), 6);
  EXPECT_EQ(Sum(scale.Call({at::ones({1})})), -4);
  scale.RemoveHook(negates);
  EXPECT_EQ(Sum(root.Call({at::ones({1})})), 12);
  ASSERT_OK(scale.AddPreHook(
      [](ModuleArguments&) { return absl::CancelledError("enough"); }));
  EXPECT_THAT(root.Call({at::ones({1})}), FailsWith("enough"));
}

TEST(UnflattenTest, SetsAWeightAndPrints) {
  ASSERT_OK_AND_ASSIGN(const InterpreterModule root, MakeTree());
  ASSERT_OK_AND_ASSIGN(const InterpreterModule scale, root.Find("body.scale"));
  ASSERT_OK(scale.SetAttribute("weight", at::ones({1}).mul(4)));
  EXPECT_EQ(Sum(scale.Attributes().at(0).second), 4);
  EXPECT_EQ(Sum(root.Call({at::ones({1})})), 18);
  EXPECT_THAT(scale.SetAttribute("weight", at::ones({2})), FailsWith("f32[2]"));
  EXPECT_THAT(scale.SetAttribute("wieght", 0), FailsWith("weight"));
  EXPECT_EQ(scale.Print(), R"(class Scale:  # self.body.scale
    def forward(self, x: "f32[n]"):
        a: "f32[n]" = torch.ops.aten.mul.Tensor(x, self.weight)
        return a

    def forward_1(self, x: "f32[n]", shift: "f32[n]"):
        b: "f32[n]" = torch.ops.aten.mul.Tensor(x, self.weight)
        c: "f32[n]" = torch.ops.aten.add.Tensor(b, shift)
        return c
)");
}

TEST(UnflattenTest, ATreeNeedsAnUnflattenedProgram) {
  ASSERT_OK_AND_ASSIGN(ir::Program flat,
                       ir::Parse("func @f() -> () { return  at self.m }"));
  EXPECT_THAT(
      InterpreterModule::Create(std::make_shared<ir::Program>(std::move(flat))),
      FailsWith("'unflatten'"));
}

}  // namespace
}  // namespace wick
