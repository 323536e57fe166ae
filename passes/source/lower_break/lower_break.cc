#include "passes/source/lower_break/lower_break.h"

#include <string>
#include <type_traits>
#include <utility>

#include "ir/syntax/jumps.h"
#include "passes/manager/registry.h"
#include "passes/source/builder.h"
#include "passes/source/functions.h"
#include "passes/source/jump_lowering.h"
#include "passes/source/thunks.h"

namespace wick {

using namespace source;
using namespace syntax;

namespace {

bool OnlyBreaksOnFlag(const For& loop) {
  const Expr* test = TrailingBreakTest(loop.body);
  const auto* flag = test ? test->As<Name>() : nullptr;
  return flag != nullptr && Builder::IsGeneratedName(flag->id) &&
         !JumpsOf(Block(loop.body.begin(), loop.body.end() - 1)).breaks;
}

// A test with `:=` cannot be a later operand of the operators' `and`.
void MoveTestIntoBody(Builder& builder, While& loop) {
  const SourceRange range = loop.test->range;
  loop.body = {builder.New<If>(loop.range, loop.test, loop.body,
                               Block{builder.New<Break>(range)})};
  loop.test = builder.Literal(range, ConstantKind::kTrue);
}

template <typename Loop>
bool Lower(Builder& builder, Loop& loop, Block& out) {
  constexpr bool kIsFor = std::is_same_v<Loop, For>;
  const bool breaks = JumpsOf(loop.body).breaks;
  if (breaks ? JumpsInFinally(loop.body) : loop.orelse.empty()) return false;
  if constexpr (kIsFor) {
    if (loop.orelse.empty() && OnlyBreaksOnFlag(loop)) return false;
  } else if (loop.orelse.empty() && !CanBeThunk(*loop.test)) {
    MoveTestIntoBody(builder, loop);
  }
  Block after = std::exchange(loop.orelse, {});
  if (breaks) {
    JumpLowering lowering(builder, Kind::kBreak);
    const std::string flag = lowering.Run(loop.body, true);
    if constexpr (kIsFor) {
      lowering.BreakOn(flag, loop, loop.body);
    } else {
      lowering.StopOn(flag, loop);
    }
    out.push_back(builder.SetFlag(loop.range, flag, false));
    if (!after.empty()) after = {lowering.Unless(flag, after)};
  }
  out.push_back(&loop);
  out.insert(out.end(), after.begin(), after.end());
  return true;
}

}  // namespace

absl::StatusOr<bool> LowerBreak(Tree& tree) {
  Builder builder(tree);
  bool changed = false;
  for (FunctionFields* function : RewritableFunctions(*tree.root)) {
    if (RewriteStatements(function->body, [&](Stmt& statement, Block& out) {
          if (auto* loop = statement.As<For>())
            return Lower(builder, *loop, out);
          auto* loop = statement.As<While>();
          return loop != nullptr && Lower(builder, *loop, out);
        })) {
      HoistDeclarations(builder, *function);
      changed = true;
    }
  }
  return changed;
}

WICK_REGISTER_SOURCE_PASS("lower_break", LowerBreak,
                          "Turns `break` and the `else` of loops into flags.");

}  // namespace wick
