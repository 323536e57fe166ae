#include "passes/source/lower_logic/lower_logic.h"

#include <algorithm>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "ir/syntax/walk.h"
#include "passes/manager/registry.h"
#include "passes/source/builder.h"
#include "passes/source/functions.h"
#include "passes/source/thunks.h"

namespace wick {

using namespace source;
using namespace syntax;

namespace {

// Each link of a chain opens three brackets, of which CPython takes 200.
constexpr size_t kMaxLinks = 16;

bool CanBeThunks(std::span<Expr* const> operands) {
  return std::ranges::all_of(
      operands, [](const Expr* operand) { return CanBeThunk(*operand); });
}

class Lowering {
 public:
  explicit Lowering(Builder& builder) : builder_(builder) {
    FindTests(builder.root());
  }

  Expr* Rewrite(Expr& expr) {
    if (const auto* logic = expr.As<BoolOp>()) return Rewrite(*logic);
    if (const auto* chain = expr.As<Compare>()) {
      const std::span<Expr* const> operands = chain->comparators;
      if (operands.size() == 1 || operands.size() > kMaxLinks ||
          !CanBeThunks(operands.subspan(1))) {
        return nullptr;
      }
      return Chain(*chain, 0, chain->left);
    }
    const auto* unary = expr.As<UnaryOp>();
    if (unary == nullptr || unary->op != UnaryOperator::kNot) return nullptr;
    return builder_.CallOperator(expr.range, "not_", {unary->operand});
  }

 private:
  void MarkTest(const Expr* test) {
    if (test == nullptr) return;
    tests_.insert(test);
    if (const auto* logic = test->As<BoolOp>()) {
      for (const Expr* operand : logic->values) MarkTest(operand);
    } else if (const auto* choice = test->As<IfExp>()) {
      MarkTest(choice->body);
      MarkTest(choice->orelse);
    }
  }

  void FindTests(const Node& node) {
    Dispatch(node, [this]<typename T>(const T& typed) {
      if constexpr (requires { typed.test; }) {
        MarkTest(typed.test);
      } else if constexpr (std::is_same_v<T, MatchCase>) {
        MarkTest(typed.guard);
      } else if constexpr (std::is_same_v<T, Comprehension>) {
        for (const Expr* test : typed.ifs) MarkTest(test);
      } else if constexpr (std::is_same_v<T, UnaryOp>) {
        if (typed.op == UnaryOperator::kNot) MarkTest(typed.operand);
      } else if constexpr (std::is_same_v<T, Call>) {
        const std::string_view name = builder_.OperatorCalledBy(typed);
        const bool tests =
            name == "if_" || name == "while_" || name == "if_exp";
        if (tests && !typed.args.empty() &&
            typed.args[0]->template Is<Lambda>()) {
          MarkTest(typed.args[0]->template As<Lambda>()->body);
        }
      }
    });
    ForEachChild(node, [this](const Node& child) { FindTests(child); });
  }

  Expr* Join(const Expr& whole, BoolOperator op, std::vector<Expr*> operands) {
    const bool is_and = op == BoolOperator::kAnd;
    const std::string_view name = tests_.contains(&whole)
                                      ? (is_and ? "both" : "either")
                                      : (is_and ? "and_" : "or_");
    for (Expr*& operand : operands) operand = builder_.Thunk(operand);
    return builder_.CallOperator(whole.range, name, std::move(operands));
  }

  Expr* Rewrite(const BoolOp& logic) {
    if (!CanBeThunks(std::span(logic.values).subspan(1))) return nullptr;
    return WithMovable(builder_, logic.values[0], [&](Expr* first) {
      std::vector<Expr*> operands = logic.values;
      operands[0] = first;
      return Join(logic, logic.op, std::move(operands));
    });
  }

  // The comparisons from `index` on. `left` is evaluated once, and first.
  Expr* Chain(const Compare& chain, size_t index, Expr* left) {
    const auto link = [&](Expr* from, Expr* to) {
      return builder_.New<Compare>(
          chain.range, from, std::vector{chain.ops[index]}, std::vector{to});
    };
    Expr* right = chain.comparators[index];
    if (index + 1 == chain.ops.size()) return link(left, right);
    std::vector<std::string> parameters;
    std::vector<Expr*> arguments;
    const auto hold = [&](Expr* value) {
      arguments.push_back(value);
      return parameters.emplace_back(builder_.FreshName("value"));
    };
    if (index == 0 && !left->Is<Constant>()) {
      left = builder_.Load(left->range, hold(left));
    }
    const std::string middle = hold(right);
    Expr* both =
        Join(chain, BoolOperator::kAnd,
             {link(left, builder_.Load(right->range, middle)),
              Chain(chain, index + 1, builder_.Load(right->range, middle))});
    return builder_.New<Call>(chain.range, builder_.Thunk(both, parameters),
                              std::move(arguments));
  }

  Builder& builder_;
  std::set<const Expr*> tests_;  // Those of which only the truth is used.
};

}  // namespace

absl::StatusOr<bool> LowerLogic(Tree& tree) {
  Builder builder(tree);
  Lowering lowering(builder);
  return RewriteExpressions(builder, *tree.root,
                            [&](Expr& expr) { return lowering.Rewrite(expr); });
}

WICK_REGISTER_SOURCE_PASS(
    "lower_logic", LowerLogic,
    "Turns `and`, `or`, `not` and chained comparisons into calls.");

}  // namespace wick
