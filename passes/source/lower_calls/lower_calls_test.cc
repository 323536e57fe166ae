#include "passes/source/lower_calls/lower_calls.h"

#include "gtest/gtest.h"
#include "passes/manager/source_testing.h"

namespace wick {
namespace {

constexpr char kPass[] = "lower_calls";

TEST(LowerCallsTest, WrapsCallsAndComputedIndices) {
  ExpectSourceRewrite(kPass, R"py(
    lambda: a.g(len(x))[i][:n])py",
                      R"py(
    lambda: _wick.indexable(_wick.indexable(
        _wick.callee(a.g)(_wick.callee(len)(x)))[i])[:n])py");
}

TEST(LowerCallsTest, AddsUpWhatADisplayUnpacks) {
  ExpectSourceRewrite(kPass, R"py(
    lambda: [a, b, *c, (*d,)])py",
                      R"py(
    lambda: [a, b] + _wick.unpacked(c, False) + [_wick.unpacked(d, True)])py");
}

TEST(LowerCallsTest, HandsOverWhatZipAndChainSpread) {
  ExpectSourceRewrite(kPass, R"py(
    lambda: (zip(*a, strict=True), it.chain(*a), zip(a, *b), f(*a)))py",
                      R"py(
    lambda: (_wick.starred(zip, a, strict=True), _wick.starred(it.chain, a),
             _wick.callee(zip)(a, *b), _wick.callee(f)(*a)))py");
}

TEST(LowerCallsTest, LeavesSuperLiteralsStoresAndAnnotations) {
  ExpectSourceUnchanged(kPass, R"py(
    def f(x: T[i] = g()):
      x[i] = super().y[-1][1:, None]
      y: T[i] = x)py");
}

}  // namespace
}  // namespace wick
