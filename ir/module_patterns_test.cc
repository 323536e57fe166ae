#include "ir/module_patterns.h"

#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace wick::ir {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

absl::StatusOr<std::set<std::string>> Select(const std::string& pattern,
                                             bool may_miss = false) {
  const std::string linear = "torch.nn.modules.linear:Linear";
  Program program;
  program.modules = {
      {.path = "", .class_name = "net:Net"},
      {.path = "blocks.0", .class_name = "net:make.<locals>.Block"},
      {.path = "blocks.0.up", .class_name = linear},
      {.path = "blocks.10.up", .class_name = linear},
      {.path = "head",
       .class_name = "net:Head",
       .metadata = {{kBaseClasses, Operand::List{linear}}}},
      {.path = "again", .class_name = "net:Head", .same_as = "head"}};
  return SelectModules(program, std::vector{pattern}, may_miss);
}

TEST(ModulePatternsTest, MatchesClassesAndTheirBases) {
  for (const char* pattern :
       {"Linear", "torch.nn.Linear", "torch.nn.modules.linear:Linear"}) {
    EXPECT_THAT(*Select(pattern),
                ElementsAre("blocks.0.up", "blocks.10.up", "head"));
  }
  EXPECT_THAT(*Select("Block"), ElementsAre("blocks.0"));
  EXPECT_THAT(*Select("other.Linear", /*may_miss=*/true), IsEmpty());
}

TEST(ModulePatternsTest, MatchesWholePaths) {
  EXPECT_THAT(*Select("blocks.0"), ElementsAre("blocks.0"));
  EXPECT_THAT(*Select("b*.1*p"), ElementsAre("blocks.10.up"));
  EXPECT_THAT(*Select(R"(re:blocks\.\d)"), ElementsAre("blocks.0"));
  EXPECT_THAT(*Select("again"), ElementsAre("head"));
}

TEST(ModulePatternsTest, RefusesWhatNamesNothing) {
  EXPECT_THAT(Select("Blok").status().message(),
              HasSubstr("did you mean 'Block'?"));
  EXPECT_THAT(Select("re:(").status().message(),
              HasSubstr("is no regular expression"));
}

}  // namespace
}  // namespace wick::ir
