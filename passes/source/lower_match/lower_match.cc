#include "passes/source/lower_match/lower_match.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "passes/manager/registry.h"
#include "passes/source/builder.h"
#include "passes/source/functions.h"

namespace wick {

using namespace source;
using namespace syntax;

namespace {

// A case that needs statements before its test indents all the later ones.
constexpr int kMaxIndentingCases = 32;

bool IsComparison(const Pattern* pattern) {
  if (const auto* choice = pattern->As<MatchOr>()) {
    return std::ranges::all_of(choice->patterns, IsComparison);
  }
  return pattern->Is<MatchValue>() || pattern->Is<MatchSingleton>();
}

// A pattern without the `as` names around it.
struct Unwrapped {
  explicit Unwrapped(const Pattern* pattern) : core(pattern) {
    while (core != nullptr && core->Is<MatchAs>()) {
      const MatchAs& capture = *core->As<MatchAs>();
      if (!capture.name.empty()) names.push_back(capture.name);
      core = capture.pattern;
    }
  }

  const Pattern* core;  // Null if anything matches.
  std::vector<std::string> names;
};

bool Indents(const MatchCase* arm) {
  const Unwrapped pattern(arm->pattern);
  return !pattern.names.empty() ||
         (pattern.core != nullptr && !IsComparison(pattern.core));
}

bool OnlySetsFlag(const Match& match) {
  const MatchCase& arm = *match.cases[0];
  const auto* assign =
      arm.body.size() == 1 ? arm.body[0]->As<Assign>() : nullptr;
  const auto* flag = assign ? assign->targets[0]->As<Name>() : nullptr;
  return match.cases.size() == 1 && arm.guard == nullptr && flag != nullptr &&
         Builder::IsGeneratedName(flag->id);
}

class Ladder {
 public:
  explicit Ladder(Builder& builder)
      : builder_(builder), subject_(builder.FreshName("subject")) {}

  void Append(const Match& match, Block& out) {
    out.push_back(
        builder_.Assign(match.subject->range, subject_, match.subject));
    Block* rest = &out;
    for (MatchCase* arm : match.cases) rest = &AppendCase(*arm, *rest);
  }

 private:
  Expr* Comparison(const Pattern& pattern) {
    const SourceRange range = pattern.range;
    if (const auto* choice = pattern.As<MatchOr>()) {
      auto* any = builder_.New<BoolOp>(range, BoolOperator::kOr);
      for (const Pattern* one : choice->patterns) {
        any->values.push_back(Comparison(*one));
      }
      return any;
    }
    const auto* value = pattern.As<MatchValue>();
    return builder_.New<Compare>(
        range, builder_.Load(range, subject_),
        std::vector{value ? CompareOperator::kEq : CompareOperator::kIs},
        std::vector{value ? value->value
                          : builder_.Literal(
                                range, pattern.As<MatchSingleton>()->value)});
  }

  // Returns the block for the later cases.
  Block& AppendCase(MatchCase& arm, Block& out) {
    const SourceRange range = arm.pattern->range;
    const Unwrapped pattern(arm.pattern);
    const auto bind_names = [&](Block& block, Block::iterator at) {
      Block bindings;
      bindings.reserve(pattern.names.size());
      for (const std::string& name : pattern.names) {
        bindings.push_back(
            builder_.Assign(range, name, builder_.Load(range, subject_)));
      }
      block.insert(at, bindings.begin(), bindings.end());
    };
    Expr* test = nullptr;
    if (pattern.core == nullptr) {
      bind_names(out, out.end());
    } else if (IsComparison(pattern.core) &&
               (pattern.names.empty() || arm.guard == nullptr)) {
      test = Comparison(*pattern.core);
      bind_names(arm.body, arm.body.begin());
    } else {
      test = AppendMatch(arm, pattern, out);
    }
    if (arm.guard != nullptr) {
      test = test == nullptr
                 ? arm.guard
                 : builder_.New<BoolOp>(arm.guard->range, BoolOperator::kAnd,
                                        std::vector{test, arm.guard});
    }
    if (test == nullptr) {
      out.insert(out.end(), arm.body.begin(), arm.body.end());
      return out;
    }
    auto* rung = builder_.New<If>(range, test, arm.body);
    out.push_back(rung);
    return rung->orelse;
  }

  // Appends statements that bind the pattern's names, and returns their flag.
  Expr* AppendMatch(const MatchCase& arm, const Unwrapped& pattern,
                    Block& out) {
    const SourceRange range = arm.pattern->range;
    const std::string flag = builder_.FreshName("matched");
    Block on_match = {builder_.SetFlag(range, flag, true)};
    out.push_back(builder_.SetFlag(range, flag, false));
    if (IsComparison(pattern.core)) {
      for (const std::string& name : pattern.names) {
        on_match.push_back(
            builder_.Assign(range, name, builder_.Load(range, subject_)));
      }
      out.push_back(
          builder_.New<If>(range, Comparison(*pattern.core), on_match));
    } else {
      out.push_back(
          builder_.New<Match>(range, builder_.Load(range, subject_),
                              std::vector{builder_.New<MatchCase>(
                                  range, arm.pattern, nullptr, on_match)}));
    }
    return builder_.Load(range, flag);
  }

  Builder& builder_;
  const std::string subject_;
};

}  // namespace

absl::StatusOr<bool> LowerMatch(Tree& tree) {
  Builder builder(tree);
  bool changed = false;
  for (FunctionFields* function : RewritableFunctions(*tree.root)) {
    changed |= RewriteStatements(function->body, [&](Stmt& statement,
                                                     Block& out) {
      const auto* match = statement.As<Match>();
      if (match == nullptr || OnlySetsFlag(*match) ||
          std::ranges::count_if(match->cases, Indents) > kMaxIndentingCases) {
        return false;
      }
      Ladder(builder).Append(*match, out);
      return true;
    });
  }
  return changed;
}

WICK_REGISTER_SOURCE_PASS("lower_match", LowerMatch,
                          "Turns `match` into `if`.");

}  // namespace wick
