#include "ATen/core/jit_type.h"
#include "ATen/ops/ones.h"
#include "ir/parser.h"
#include "ir/printer.h"
#include "ir/support/testing.h"
#include "runtime/module.h"

namespace wick {
namespace {

absl::StatusOr<Module> Make(std::string_view text) {
  WICK_ASSIGN_OR_RETURN(ir::Program program, ir::Parse(text));
  WICK_ASSIGN_OR_RETURN(program, ir::Parse(ir::Print(program)));
  return Module::Create(std::make_shared<ir::Program>(std::move(program)));
}

TEST(ArgumentsTest, ListsHaveAnyLength) {
  ASSERT_OK_AND_ASSIGN(const Module module, Make(R"(
    func @forward(%images: list<f32[?]>) -> list<f32[?]> {
      %rest: list<f32[?]> = prim.slice(%images, 1, none, none)
      return %rest
    }
    method "forward" = @forward("images": list("*": _))
        -> list("*": dict("boxes": _, "kind": "cat")))"));
  const c10::List<at::Tensor> images(
      {at::ones({1}), at::ones({2}), at::ones({3})});
  ASSERT_OK_AND_ASSIGN(const c10::IValue found, module.Call({images}));
  ASSERT_EQ(found.toListRef().size(), 2);
  const c10::impl::GenericDict last = found.toListRef()[1].toGenericDict();
  EXPECT_EQ(last.at("boxes").toTensor().size(0), 3);
  EXPECT_EQ(last.at("kind"), "cat");
  EXPECT_EQ(module.Outputs()->at(0).name, "output.*.boxes");
  images.push_back(at::ones({1, 1}));
  EXPECT_THAT(module.Call({images}), FailsWith("'images.3' must have rank 1"));
}

constexpr std::string_view kCache = R"(
  func @start(%x: f32[n]) -> f32[n] { return %x }
  func @step(%x: f32[n], %keys: f32[m]) -> (int, f32[?]) {
    %longer: f32[?] = aten.cat.default([%keys, %x])
    %length: int = prim.size(%longer, 0)
    return %length, %longer
  }
  method "start" = @start("x": _) -> object<"m:Cache">(
      "layers": list(_), "dtype": f32, "kind": enum<"builtins:type">("m:Layer"))
  method "step" = @step("x": _, "cache": object<"m:Cache">(
      "layers": list(_), "dtype": f32, "kind": enum<"builtins:type">("m:Layer")))
      -> object<"wick:changes">(
          "output": _, "cache.layers": list<"", ["cache.layers", true]>(_)))";

TEST(ArgumentsTest, AResultGoesBackInAndIsChanged) {
  ASSERT_OK_AND_ASSIGN(const Module module, Make(kCache));
  ASSERT_OK_AND_ASSIGN(const c10::IValue cache, module.Call({at::ones({3})}));
  const CallOptions step{.method = "step"};
  ASSERT_OK(module.WarmUp({at::ones({1}), cache}, {}, step));
  EXPECT_EQ(module.Call({at::ones({1}), cache}, {}, step)->toInt(), 4);
  EXPECT_EQ(module.Call({at::ones({2}), cache}, {}, step)->toInt(), 6);
  EXPECT_EQ(module.Outputs("step")->at(1).name, "cache.layers.0");

  cache.toGenericDict().insert_or_assign(
      "layers", c10::ivalue::Tuple::create(at::ones({1})));
  EXPECT_THAT(module.Call({at::ones({1}), cache}, {}, step),
              FailsWith("changes 'cache.layers', so it cannot be a tuple"));
}

}  // namespace
}  // namespace wick
