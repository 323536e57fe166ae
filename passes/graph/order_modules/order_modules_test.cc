#include "ir/support/testing.h"
#include "passes/manager/testing.h"

namespace wick {
namespace {

using ::testing::ElementsAre;

TEST(OrderModulesTest, FollowsTheDeclarationsAndFillsTheirGaps) {
  ASSERT_OK_AND_ASSIGN(const ir::Program program, RunOnText("order_modules", R"(
    func @f() -> () {
      call @late()
      call @again()
      call @early()
      call @unknown()
      return
    }
    func @late() -> () { return } calls { self.b: opaque -> opaque = [] }
    func @again() -> () { return } calls { self.b: opaque -> opaque = [] }
    func @early() -> () { return } calls { self.a.0: opaque -> opaque = [] }
    func @unknown() -> () { return } calls { self.a.1: opaque -> opaque = [] }
    method "f" = @f() -> none
    module "": "net:Net"
    module "a.0": "net:A"
    module "b": "net:B")"));
  std::vector<std::string> paths, functions, callees;
  for (const ir::ModuleInfo& module : program.modules)
    paths.push_back(module.path);
  for (const auto& function : program.functions)
    functions.push_back(function->name());
  for (const ir::Node* node : program.functions[0]->body().nodes())
    callees.push_back(node->name());
  EXPECT_THAT(paths, ElementsAre("", "a", "a.0", "a.1", "b"));
  EXPECT_THAT(functions,
              ElementsAre("f", "self.a.0", "self.a.1", "self.b", "self.b@1"));
  EXPECT_THAT(callees,
              ElementsAre("self.b", "self.b@1", "self.a.0", "self.a.1", ""));
}

}  // namespace
}  // namespace wick
