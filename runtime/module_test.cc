#include "runtime/module.h"

#include <thread>

#include "ATen/core/jit_type.h"
#include "ATen/ops/ones.h"
#include "c10/core/GradMode.h"
#include "ir/parser.h"
#include "ir/support/testing.h"
#include "ir/tensors.h"

namespace wick {
namespace {

absl::StatusOr<Module> Make(std::string_view text,
                            const ModuleOptions& options = {}) {
  WICK_ASSIGN_OR_RETURN(ir::Program program, ir::Parse(text));
  for (auto& [name, weight] : program.weights) {
    weight = *ir::AdoptWeight(at::ones(*weight.type.StaticSizes()));
  }
  return Module::Create(std::make_shared<ir::Program>(std::move(program)),
                        options);
}

double Sum(const absl::StatusOr<c10::IValue>& result) {
  EXPECT_TRUE(result.ok()) << result.status();
  return result.ok() ? result->toTensor().sum().item<double>() : -1;
}

TEST(ModuleTest, RunsBranchesLoopsAndCalls) {
  ASSERT_OK_AND_ASSIGN(const Module module, Make(R"(
    func @f(%x: f32[n], %flip: bool, %turns: int) -> f32[?] {
      %start: f32[n] = if %flip {
        %negated: f32[n] = aten.neg.default(%x)
        yield %negated
      } else { yield %x }
      %0: f32[n], %all: list<f32[n]>, %1: int = loop (
          %y: f32[n] = %start, %seen: list<f32[n]> = [%start], %i: int = 0) {
        %next: int = prim.add(%i, 1)
        %more: bool = prim.le(%next, %turns)
        continue_if %more
      } do {
        %z: f32[n] = call @step(%y, %start)
        %longer: list<f32[n]> = prim.concat(%seen, [%z])
        yield %z, %longer, %next
      }
      %joined: f32[?] = aten.cat.default(%all)
      return %joined
    }
    func @step(%a: f32[n], %b: f32[n]) -> f32[n] {
      %sum: f32[n] = aten.add.Tensor(%a, %b)
      return %sum
    })"));
  EXPECT_EQ(Sum(module.Call({at::ones({2}), false, 3})), 2 * (1 + 2 + 3 + 4));
  EXPECT_EQ(Sum(module.Call({at::ones({5}), true, 0})), -5);
  EXPECT_EQ(
      Sum(module.Call({at::ones({1}), at::ones({1})}, {}, {.method = "step"})),
      2);
  EXPECT_THAT(module.Call({}, {}, {.method = "stop"}),
              FailsWith("did you mean 'step'"));
}

TEST(ModuleTest, CarriedValuesMoveAllAtOnce) {
  ASSERT_OK_AND_ASSIGN(const Module module, Make(R"(
    func @fibonacci(%n: int) -> int {
      %result: int, %0: int, %1: int = loop (%a: int = 0, %b: int = 1, %left: int = %n) {
        %more: bool = prim.gt(%left, 0)
        continue_if %more
      } do {
        %sum: int = prim.add(%a, %b)
        %less: int = prim.sub(%left, 1)
        yield %b, %sum, %less
      }
      return %result
    })"));
  EXPECT_EQ(module.Call({10})->toInt(), 55);
  EXPECT_THAT(module.Call({100}), FailsWith("out of range"));
}

constexpr std::string_view kCounter = R"(
  state "total": f32[2] = param "start"
  state "last": optional<f32[2]> = none
  weight "start": f32[2]
  func @f(%x: f32[2]) -> f32[2] {
    %total: f32[2] = read "total"
    %last: optional<f32[2]> = read "last"
    %is_first: bool = prim.is_none(%last)
    if %is_first { yield } else {
      %previous: f32[2] = prim.unwrap(%last)
      %0: f32[2] = aten.add_.Tensor(%total, %previous)
      yield
    }
    write "last"(%x)
    %copy: f32[2] = aten.clone.default(%total)
    return %copy
  })";

TEST(ModuleTest, StateLastsAndBelongsToOneModule) {
  ASSERT_OK_AND_ASSIGN(const Module module, Make(kCounter));
  ASSERT_OK(module.WarmUp({at::ones({2})}));
  EXPECT_EQ(Sum(module.Call({at::ones({2})})), 2);
  EXPECT_EQ(Sum(module.Call({at::ones({2})})), 4);
  ASSERT_OK_AND_ASSIGN(const Module other, module.NewInstance());
  EXPECT_EQ(Sum(other.Call({at::ones({2})})), 2);
  EXPECT_EQ(Sum(module.Call({at::ones({2})})), 6);
}

TEST(ModuleTest, CallsWithStateTakeTurns) {
  ASSERT_OK_AND_ASSIGN(const Module module, Make(kCounter));
  {
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int i = 0; i < 500; ++i) Sum(module.Call({at::ones({2})}));
      });
    }
  }
  EXPECT_EQ(Sum(module.Call({at::ones({2})})), 2 * 2001);
}

constexpr std::string_view kNested = R"(
  func @forward(%a: f32[n, 2], %b: f32[n, 2], %scale: float) -> (f32[n, 2], int) {
    %sum: f32[n, 2] = aten.add.Tensor(%a, %b, %scale)
    %n: int = prim.size(%a, 0)
    return %sum, %n
  }
  method "forward" = @forward("batch": dict("a": _, "rest": tuple(_, "fast")),
                              keyword "scale": _ = 2.0, "mask": none = none)
      -> dict<"net:Output">("sum": _, "rows": _)
  metadata("labels": ["cat", "dog"]))";

c10::IValue Batch(const c10::IValue& a, const c10::IValue& b,
                  const char* mode = "fast") {
  c10::impl::GenericDict batch(c10::StringType::get(), c10::AnyType::get());
  batch.insert("rest", c10::ivalue::Tuple::create(b, mode));
  batch.insert("a", a);
  return batch;
}

TEST(ModuleTest, TakesKeywordsNestingAndDefaults) {
  ASSERT_OK_AND_ASSIGN(const Module module, Make(kNested, {.threads = 1}));
  const c10::IValue batch = Batch(at::ones({3, 2}), at::ones({3, 2}));
  ASSERT_OK_AND_ASSIGN(c10::IValue result, module.Call({batch}));
  EXPECT_EQ(Sum(result.toGenericDict().at("sum")), 18);
  EXPECT_EQ(result.toGenericDict().at("rows").toInt(), 3);
  ASSERT_OK_AND_ASSIGN(
      result,
      module.Call({}, {{"scale", 0.5}, {"batch", batch}, {"mask", {}}}));
  EXPECT_EQ(Sum(result.toGenericDict().at("sum")), 9);

  EXPECT_EQ(module.Inputs()->at(1).name, "batch.rest.0");
  EXPECT_EQ(module.Outputs()->at(0).name, "output.sum");
  EXPECT_EQ(module.Outputs()->at(0).type.ToString(), "f32[n, 2]");
  EXPECT_EQ(module.Metadata("labels")->toListRef()[1].toStringRef(), "dog");
  EXPECT_THAT(module.Metadata("label"), FailsWith("did you mean 'labels'"));
}

TEST(ModuleTest, NamesWhatIsWrongWithACall) {
  ASSERT_OK_AND_ASSIGN(const Module module, Make(kNested));
  const at::Tensor good = at::ones({3, 2});
  auto call = [&](const c10::IValue& a, const Keywords& keywords = {}) {
    return module.Call({Batch(a, good)}, keywords);
  };
  EXPECT_THAT(module.Call({}), FailsWith("missing the argument 'batch'"));
  EXPECT_THAT(module.Call({good}),
              FailsWith("'batch' must be a dict with [\"a\", \"rest\"]"));
  EXPECT_THAT(module.Call({Batch(good, good, "slow")}),
              FailsWith("'batch.rest.1' must be \"fast\""));
  EXPECT_THAT(call(good.to(c10::kLong)),
              FailsWith("must have dtype float32, but has int64"));
  EXPECT_THAT(call(at::ones({2})), FailsWith("'batch.a' must have rank 2"));
  EXPECT_THAT(call(at::ones({3, 5})),
              FailsWith("must have size(1) 2, but has 5"));
  EXPECT_THAT(call(at::ones({1, 2})),
              FailsWith("must have size(0) 1, but has 3"));
  EXPECT_THAT(call(1), FailsWith("must be a tensor, but is 1"));
  EXPECT_THAT(call(good, {{"scale", 1}}), FailsWith("'scale' must be a float"));
  EXPECT_THAT(call(good, {{"scales", 1.0}}), FailsWith("did you mean 'scale'"));
  EXPECT_THAT(call(good, {{"batch", 1.0}}), FailsWith("'batch' twice"));
  EXPECT_THAT(call(good, {{"mask", good}}), FailsWith("'mask' must be None"));
}

TEST(ModuleTest, FailuresNameTheSourceLine) {
  ASSERT_OK_AND_ASSIGN(const Module module, Make(R"(
    func @f(%x: f32[n]) -> f32[] {
      %n: int = prim.size(%x, 0)
      %short: bool = prim.lt(%n, 5)
      guard %short == true  at "net.py":1:1
      %is_three: bool = prim.eq(%n, 3)
      if %is_three {
        raise "ValueError"("bad length ", %n)  at "net.py":2:1
        yield
      } else { yield }
      %0: f32[] = aten.select.int(%x, 0, 0)  at self.head "net.py":3:1
      %y: f32[] = aten.squeeze.default(%x)  at "net.py":4:1
      return %y
    })"));
  EXPECT_EQ(Sum(module.Call({at::ones({1})})), 1);
  EXPECT_TRUE(absl::IsAborted(module.Call({at::ones({5})}).status()));
  EXPECT_THAT(
      module.Call({at::ones({5})}),
      FailsWith(
          "net.py:1:1\n  why:  `x.size(0) < 5` was True for the example"));
  EXPECT_THAT(module.Call({at::ones({3})}),
              FailsWith("ValueError: bad length 3\n  net.py:2:1"));
  EXPECT_THAT(module.Call({at::ones({0})}),
              FailsWith("net.py:3:1, in self.head"));
  EXPECT_THAT(module.Call({at::ones({2})}),
              FailsWith("gave f32[2] where the program has f32[]"));
}

TEST(ModuleTest, RefusesNodesThatItCannotRun) {
  EXPECT_THAT(Make("func @f() -> () { my.op.default() return }"),
              FailsWith("my.op.default is not registered"));
  EXPECT_THAT(
      Make("func @f() -> () { %y: f32[] = aten.cat.default(3) return }"),
      FailsWith("as 'tensors' it takes Tensor[]"));
  EXPECT_THAT(Make("func @f() -> () { %y: f32[] = aten.neg.default() return }"),
              FailsWith("'self' is missing"));
  EXPECT_THAT(Make("func @f() -> () { call @f() return }")->Call({}),
              FailsWith("nest more than"));
  auto unbound = std::make_shared<ir::Program>(
      *ir::Parse("func @f() -> f32[] { %w: f32[] = param \"w\" return %w }"));
  EXPECT_THAT(Module::Create(unbound), FailsWith("weight 'w' has no numbers"));
}

TEST(ModuleTest, ASeedFixesRandomNumbers) {
  ASSERT_OK_AND_ASSIGN(const Module module, Make(R"(
    func @f() -> f32[4] { %r: f32[4] = aten.rand.default([4]) return %r })"));
  const double first = Sum(module.Call({}, {}, {.seed = 3}));
  const double second = Sum(module.Call({}));
  EXPECT_NE(first, second);
  EXPECT_EQ(Sum(module.Call({}, {}, {.seed = 3})), first);
  ASSERT_OK(module.WarmUp({}));
  EXPECT_EQ(Sum(module.Call({})), second);
}

TEST(ModuleTest, MovesWeightsAndNewTensorsToTheDevice) {
  ASSERT_OK_AND_ASSIGN(const Module module, Make(R"(
    func @f(%x: f32[n, 2]) -> f32[n, 3] {
      %w: f32[3, 2] = param "w"
      %ones: f32[3] = aten.ones.default([3])
      %y: f32[n, 3] = wick.linear.default(%x, %w, none, %ones, "relu")
      return %y
    })",
                                                 {.device = c10::kMeta}));
  ASSERT_OK_AND_ASSIGN(c10::IValue result,
                       module.Call({at::ones({5, 2}).to(c10::kMeta)}));
  EXPECT_TRUE(result.toTensor().is_meta());
  EXPECT_EQ(result.toTensor().sizes(), c10::IntArrayRef({5, 3}));
  EXPECT_THAT(module.Call({at::ones({5, 2})}),
              FailsWith("must be on meta, but is on cpu"));
}

constexpr std::string_view kScales = R"(
  func @f(%x: f32[2]) -> f32[2] {
    %w: f32[2] = param "w"
    %b: f32[2] = param "b"
    %fixed: f32[2] = aten.add.Tensor(%w, %b) no_grad
    %scaled: f32[2] = aten.mul.Tensor(%x, %w)
    %y: f32[2] = aten.mul.Tensor(%scaled, %fixed)
    return %y
  }
  parameter "w"
  parameter "tied" = "w"
  fixed_parameter "b"
)";

TEST(ModuleTest, BuildsAGraphOnlyForAnInputUnlessAsked) {
  ASSERT_OK_AND_ASSIGN(const Module module, Make(kScales));
  EXPECT_FALSE(module.Call({at::ones({2})})->toTensor().requires_grad());
  EXPECT_THAT(module.Parameters(), FailsWith(".gradients = true"));
  const at::Tensor x = at::ones({2}).requires_grad_();
  module.Call({x})->toTensor().sum().backward();
  EXPECT_EQ(Sum(x.grad()), 4);
}

TEST(ModuleTest, GivesGradientsToItsParameters) {
  ASSERT_OK_AND_ASSIGN(const Module module, Make(kScales, {.gradients = true}));
  ASSERT_OK_AND_ASSIGN(const auto named, module.NamedParameters());
  ASSERT_EQ(named.size(), 2);
  module.Call({at::ones({2}) * 3})->toTensor().sum().backward();
  EXPECT_EQ(named[0].first, "w");
  EXPECT_EQ(Sum(named[0].second.grad()), 12);
  EXPECT_FALSE(named[1].second.requires_grad());
  const c10::NoGradGuard no_grad;
  EXPECT_FALSE(module.Call({at::ones({2})})->toTensor().requires_grad());
}

TEST(ModuleTest, TrainsItsParametersOnAnotherDevice) {
  ASSERT_OK_AND_ASSIGN(const Module module, Make(kScales, {.device = c10::kMeta,
                                                           .gradients = true}));
  module.Call({at::ones({2}, c10::kMeta)})->toTensor().sum().backward();
  EXPECT_TRUE(module.Parameters()->at(0).grad().is_meta());
}

TEST(ModuleTest, RefusesTheGradientOfAnUnknownCustomBackward) {
  ASSERT_OK_AND_ASSIGN(const Module module, Make(R"(
    func @f(%x: f32[2]) -> f32[2] {
      %y: f32[2] = aten.round.default(%x) custom_backward at "net.py":7:3
      return %y
    })"));
  const at::Tensor y =
      module.Call({at::ones({2}).requires_grad_()})->toTensor();
  EXPECT_THAT([&] { y.sum().backward(); },
              testing::ThrowsMessage<std::runtime_error>(
                  testing::HasSubstr("net.py:7")));
}

}  // namespace
}  // namespace wick
