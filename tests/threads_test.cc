// Many threads on one module. Run it with --config=tsan too.

#include <atomic>
#include <chrono>
#include <memory>
#include <thread>
#include <vector>

#include "ATen/Context.h"
#include "ATen/ops/equal.h"
#include "ATen/ops/full.h"
#include "ATen/ops/randn.h"
#include "ir/parser.h"
#include "ir/support/testing.h"
#include "ir/tensors.h"
#include "passes/manager/manager.h"
#include "runtime/module.h"

namespace wick {
namespace {

constexpr int kThreads = 8;

constexpr std::string_view kLayers = R"(
  func @forward(%x: f32[n, 8, h, w]) -> f32[?, ?, ?] {
    %filter: f32[16, 8, 3, 3] = param "filter"
    %0: f32[n, 16, h, w] = aten.conv2d.default(%x, %filter, none, [1, 1], [1, 1])
    %1: f32[n, 16, h, w] = aten.relu.default(%0)
    %2: f32[n, 16, ?] = aten.flatten.using_ints(%1, 2)
    %3: f32[n, ?, 16] = aten.transpose.int(%2, 1, 2)
    %y: f32[n, ?, 16] = loop (%4: f32[n, ?, 16] = %3) {
      %5: f32[] = aten.max.default(%4)
      %6: bool[] = aten.gt.Scalar(%5, 1.0)
      %7: bool = aten.is_nonzero.default(%6)
      continue_if %7
    } do {
      %weight: f32[16, 16] = param "weight"
      %8: f32[n, ?, 16] = aten.linear.default(%4, %weight)
      %9: f32[n, ?, 16] = aten.softmax.int(%8, -1)
      yield %9
    }
    return %y
  })";

// It never ends on infinity.
constexpr std::string_view kCounting = R"(
  func @forward(%x: f32[]) -> int {
    %y: f32[] = loop (%0: f32[] = %x) {
      %1: bool[] = aten.gt.Scalar(%0, 1.0)
      %2: bool = aten.is_nonzero.default(%1)
      continue_if %2
    } do {
      %3: f32[] = aten.div.Scalar(%0, 2.0)
      yield %3
    }
    %old: int = read "calls"
    %new: int = prim.add(%old, 1)
    write "calls"(%new)
    return %new
  }
  state "calls": int = 0)";

absl::StatusOr<Module> Make(std::string_view text,
                            const std::string& pipeline) {
  at::manual_seed(0);
  WICK_ASSIGN_OR_RETURN(ir::Program program, ir::Parse(text));
  for (auto& [name, weight] : program.weights) {
    WICK_ASSIGN_OR_RETURN(
        weight, ir::AdoptWeight(at::randn(weight.type.StaticSizes().value_or(
                    std::vector<int64_t>()))));
  }
  WICK_ASSIGN_OR_RETURN(const Pipeline steps, Pipeline::Resolve(pipeline));
  WICK_ASSIGN_OR_RETURN(program, RunPipeline(program, steps));
  // TSan cannot see OpenMP's own locks.
  return Module::Create(std::make_shared<ir::Program>(std::move(program)),
                        {.threads = 1});
}

template <typename Work>
void OnEachThread(Work work) {
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int index = 0; index < kThreads; ++index)
    threads.emplace_back(work, index);
}

class ChangingShapesTest : public testing::TestWithParam<const char*> {};

TEST_P(ChangingShapesTest, EqualsASerialRun) {
  ASSERT_OK_AND_ASSIGN(const Module serial, Make(kLayers, GetParam()));
  ASSERT_OK_AND_ASSIGN(const Module shared, Make(kLayers, GetParam()));
  // More shapes than a module keeps plans for.
  std::vector<at::Tensor> inputs, expected;
  for (int i = 0; i < 45; ++i) {
    inputs.push_back(at::randn({1 + i % 3, 8, 2 + i % 5 * 3, 2 + i / 5}));
    ASSERT_OK_AND_ASSIGN(const c10::IValue result, serial.Call({inputs[i]}));
    expected.push_back(result.toTensor());
  }
  OnEachThread([&](int thread) {
    for (size_t call = 0; call < 100; ++call) {
      const size_t i = (call * (thread + 1) + thread) % inputs.size();
      ASSERT_OK_AND_ASSIGN(const c10::IValue result, shared.Call({inputs[i]}));
      ASSERT_TRUE(at::equal(result.toTensor(), expected[i]));
    }
  });
}

INSTANTIATE_TEST_SUITE_P(Pipelines, ChangingShapesTest,
                         testing::Values("none", "optimize", "int8"));

at::Tensor Number(float value) { return at::full({}, value, at::kFloat); }

TEST(StateTest, CallsTakeTurns) {
  ASSERT_OK_AND_ASSIGN(const Module module, Make(kCounting, "optimize"));
  OnEachThread([&](int) {
    for (int call = 0; call < 100; ++call) ASSERT_OK(module.Call({Number(9)}));
  });
  EXPECT_EQ(module.GetState().at(0).second.toInt(), kThreads * 100);
}

TEST(StoppingTest, EndsBothARunningCallAndAWaitingOne) {
  ASSERT_OK_AND_ASSIGN(const Module module, Make(kCounting, "none"));
  std::atomic<bool> has_begun = false, is_cancelled = false;
  std::jthread endless([&] {
    const auto ask = [&] {
      has_begun = true;
      return is_cancelled.load();
    };
    EXPECT_TRUE(absl::IsCancelled(
        module.Call({Number(INFINITY)}, {}, {.is_cancelled = ask}).status()));
  });
  while (!has_begun) std::this_thread::yield();
  const auto soon =
      std::chrono::steady_clock::now() + std::chrono::milliseconds(20);
  EXPECT_TRUE(absl::IsDeadlineExceeded(
      module.Call({Number(0)}, {}, {.deadline = soon}).status()));
  is_cancelled = true;
  ASSERT_OK_AND_ASSIGN(const c10::IValue calls, module.Call({Number(9)}));
  EXPECT_EQ(calls.toInt(), 1);
}

}  // namespace
}  // namespace wick
