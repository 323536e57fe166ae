#include "ir/syntax/walk.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/syntax/tree.h"

namespace wick::syntax {
namespace {

using ::testing::ElementsAre;

// "Call(f Keyword(x))": a name's id, or a node's kind and children.
std::string Outline(const Node& node) {
  if (const auto* name = node.As<Name>()) return name->id;
  std::string children;
  ForEachChild(node, [&](const Node& child) {
    absl::StrAppend(&children, children.empty() ? "" : " ", Outline(child));
  });
  return absl::StrCat(KindName(node.kind), "(", children, ")");
}

class WalkTest : public testing::Test {
 protected:
  template <typename T, typename... Values>
  T* New(Values&&... values) {
    return arena_.New<T>({}, std::forward<Values>(values)...);
  }

  // Wraps each expression that it is offered, and returns their outlines.
  std::vector<std::string> AwaitChildren(Node& node) {
    std::vector<std::string> offered;
    RewriteChildren(
        node,
        [&](Expr& expr) {
          offered.push_back(Outline(expr));
          return New<Await>(&expr);
        },
        [&](Block& block) { block.push_back(New<Break>()); });
    return offered;
  }

 private:
  Arena arena_;
};

TEST(ArenaTest, FillsFieldsInOrderAndKeepsNodesWhenMoved) {
  Arena first;
  const SourceRange range = {1, 2, 3, 4};
  Expr* value = first.New<Name>({}, "x");
  const Node* node = first.New<Attribute>(range, value, "shape");
  const Arena second = std::move(first);

  EXPECT_EQ(node->As<Name>(), nullptr);
  const auto* attribute = node->As<Attribute>();
  ASSERT_NE(attribute, nullptr);
  EXPECT_EQ(attribute->range, range);
  EXPECT_EQ(attribute->value, value);
  EXPECT_EQ(attribute->attr, "shape");
  EXPECT_EQ(attribute->ctx, Context::kLoad);
}

TEST_F(WalkTest, VisitsChildrenInFieldOrderAndSkipsNulls) {
  Expr* slice = New<Slice>(nullptr, New<Name>("b"));
  Expr* dict = New<Dict>(std::vector<Expr*>{nullptr, New<Name>("k")},
                         std::vector<Expr*>{New<Name>("a"), slice});
  EXPECT_EQ(Outline(*dict), "Dict(k a Slice(b))");
}

TEST_F(WalkTest, RewritesOneLevelOfExpressionsThroughKeywords) {
  Expr* negated = New<UnaryOp>(UnaryOperator::kUSub, New<Name>("a"));
  Expr* call = New<Call>(New<Name>("f"), std::vector{negated},
                         std::vector{New<Keyword>("k", New<Name>("b"))});
  EXPECT_THAT(AwaitChildren(*call), ElementsAre("f", "UnaryOp(a)", "b"));
  EXPECT_EQ(Outline(*call),
            "Call(Await(f) Await(UnaryOp(a)) Keyword(Await(b)))");
}

TEST_F(WalkTest, RewritesEveryBlockThroughHandlers) {
  Stmt* node = New<Try>(Block{New<Return>(New<Name>("a"))},
                        std::vector{New<ExceptHandler>(New<Name>("E"))});
  EXPECT_THAT(AwaitChildren(*node), ElementsAre("E"));
  EXPECT_EQ(Outline(*node),
            "Try(Return(a) Break() ExceptHandler(Await(E) Break()) Break() "
            "Break())");
}

TEST_F(WalkTest, OffersOnlyTheExpressionsOfAnFString) {
  auto* spec =
      New<JoinedStr>(std::vector<Expr*>{New<FormattedValue>(New<Name>("w"))});
  Expr* node = New<JoinedStr>(
      std::vector<Expr*>{New<Constant>(ConstantKind::kFStringText, "text"),
                         New<FormattedValue>(New<Name>("x"), 'r', spec)},
      "f'");
  EXPECT_THAT(AwaitChildren(*node), ElementsAre("x", "w"));
}

}  // namespace
}  // namespace wick::syntax
