#include "gtest/gtest.h"
#include "passes/manager/testing.h"

namespace {

constexpr const char* kSignature = "(%x: f32[n]) -> f32[n]";
constexpr const char* kExact = R"(
    %y: f32[n] = aten.gelu.default(%x)  at self.head "net.py":7:16
    return %y)";

TEST(ApproximateGeluTest, GoesThroughTanh) {
  wick::ExpectRewrite("approximate_gelu", {kSignature, kExact, R"(
    %y: f32[n] = aten.gelu.default(%x, "tanh")  at self.head "net.py":7:16
    return %y)"});
}

TEST(ApproximateGeluTest, LeavesSkippedModulesExact) {
  wick::ExpectUnchanged(R"(steps {
    pass: "approximate_gelu"
    options { [acme.approximate_gelu] { skip: "head" } }
  })",
                        kSignature, kExact);
}

}  // namespace
