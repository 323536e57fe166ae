#include "passes/analysis/report.h"

#include <cmath>

#include "ir/support/testing.h"
#include "passes/analysis/formula.h"

namespace wick::analysis {
namespace {

using ::testing::HasSubstr;

Report Sample() {
  return {"sample",
          {{"total", 1234567}},
          {{"rows",
            {"module", "count", "note", "unused"},
            {{"", 1000, "a,\"b\"", Cell()},
             {"x\x1b", NAN, Cell::List{1, 2}, Cell()}}},
           {"more", {"n"}, {{1}}, true}},
          {"careful"}};
}

TEST(ReportTest, PrintsAlignedTablesWithoutControlCharacters) {
  EXPECT_EQ(Sample().ToText(), R"(rows:
module   count  note
(model)  1,000  a,"b"
x          nan  [1, 2]

total  1,234,567
note: careful
more tables: more
)");
}

TEST(ReportTest, QuotesCsvAndKeepsJsonValid) {
  EXPECT_EQ(Sample().tables[0].ToCsv(),
            "module,count,note,unused\n,1000,\"a,\"\"b\"\"\",\nx\x1b,nan,\"[1,"
            "2]\",\n");
  EXPECT_THAT(Sample().ToJson(), HasSubstr(R"("count": "nan")"));
  EXPECT_THAT(Sample().ToJson(), HasSubstr(R"("x\u001b")"));
  EXPECT_THAT(Sample().FindTable("row"), FailsWith("did you mean 'rows'"));
}

TEST(FormulaTest, IsPythonAndOutgrowsSizes) {
  const ir::SizeExpr n = ir::SizeExpr::Symbol("n");
  const Formula half = FloorDiv(n + 1, 2);
  EXPECT_EQ((half * half * 3 - n + 1).ToString(), "3*((n + 1)//2)**2 - n + 1");
  EXPECT_EQ((Formula(INT64_MAX) * 4).ToCell(), Cell(std::ldexp(1.0, 65)));
  EXPECT_EQ((half * ir::SizeExpr::Unknown()).ToString(), "?");
}

TEST(FormulaTest, KeepsOnlyWhatMayBeLargest) {
  const Formula n = ir::SizeExpr::Symbol("n"), m = ir::SizeExpr::Symbol("m");
  EXPECT_EQ(Largest({n * 2, n * m + n, n + 1}).ToString(), "m*n + n");
  EXPECT_EQ(Largest({n + m * 3, n * 3 + m}).ToString(),
            "m + max(2*m, 2*n) + n");
}

}  // namespace
}  // namespace wick::analysis
