#ifndef WICK_IR_SYNTAX_PATTERNS_H_
#define WICK_IR_SYNTAX_PATTERNS_H_

#include <string>
#include <tuple>
#include <vector>

#include "ir/syntax/expressions.h"
#include "ir/syntax/node.h"

namespace wick::syntax {

struct MatchValue : Pattern {
  static constexpr Kind kKind = Kind::kMatchValue;
  Expr* value = nullptr;
  auto fields() { return std::tie(value); }
};

struct MatchSingleton : Pattern {
  static constexpr Kind kKind = Kind::kMatchSingleton;
  ConstantKind value = {};  // kNone, kTrue or kFalse.
  auto fields() { return std::tie(value); }
};

struct MatchSequence : Pattern {
  static constexpr Kind kKind = Kind::kMatchSequence;
  std::vector<Pattern*> patterns;
  auto fields() { return std::tie(patterns); }
};

struct MatchMapping : Pattern {
  static constexpr Kind kKind = Kind::kMatchMapping;
  std::vector<Expr*> keys;
  std::vector<Pattern*> patterns;
  std::string rest;  // The name after `**`, if any.
  auto fields() { return std::tie(keys, patterns, rest); }
};

struct MatchClass : Pattern {
  static constexpr Kind kKind = Kind::kMatchClass;
  Expr* cls = nullptr;
  std::vector<Pattern*> patterns;
  std::vector<std::string> kwd_attrs;
  std::vector<Pattern*> kwd_patterns;
  auto fields() { return std::tie(cls, patterns, kwd_attrs, kwd_patterns); }
};

struct MatchStar : Pattern {
  static constexpr Kind kKind = Kind::kMatchStar;
  std::string name;  // Empty for `*_`.
  auto fields() { return std::tie(name); }
};

struct MatchAs : Pattern {
  static constexpr Kind kKind = Kind::kMatchAs;
  Pattern* pattern = nullptr;  // Null for a bare name.
  std::string name;            // Empty for `_`.
  auto fields() { return std::tie(pattern, name); }
};

struct MatchOr : Pattern {
  static constexpr Kind kKind = Kind::kMatchOr;
  std::vector<Pattern*> patterns;
  auto fields() { return std::tie(patterns); }
};

}  // namespace wick::syntax

#endif  // WICK_IR_SYNTAX_PATTERNS_H_
