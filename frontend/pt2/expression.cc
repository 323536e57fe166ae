#include "frontend/pt2/expression.h"

#include <algorithm>
#include <limits>
#include <span>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"

namespace wick::pt2 {
namespace {

using Kind = Expression::Kind;
using Spelling = std::pair<std::string_view, std::string_view>;

// Sympy's LessThan and GreaterThan include equality.
constexpr Spelling kOtherNames[] = {
    {"Equality", "eq"},
    {"Unequality", "ne"},
    {"LessThan", "le"},
    {"GreaterThan", "ge"},
    {"StrictLessThan", "lt"},
    {"StrictGreaterThan", "gt"},
    {"PythonMod", "mod"},
    {"CleanDiv", "floordiv"},
    {"IntTrueDiv", "truediv"},
    {"FloatTrueDiv", "truediv"},
    {"Rational", "truediv"},
    {"FloatPow", "pow"},
    {"PowByNatural", "pow"},
    {"ToFloat", "float"},
    {"TruncToInt", "trunc"},
    {"int", "trunc"},
    {"FloorToInt", "floor"},
    {"CeilToInt", "ceil"},
    {"ceiling", "ceil"},
    {"RoundToInt", "round"},
    {"Identity", "pos"},
    {"Where", "ite"},
    {"and_", "bitwise_and"},
    {"or_", "bitwise_or"},
    {"xor", "bitwise_xor"},
    {"not_", "not"},
    {"cast_symbool_to_symint_guardless", "trunc"}};

// From the loosest to the tightest. A longer spelling comes before its start.
constexpr Spelling kComparisons[] = {{"==", "eq"}, {"!=", "ne"}, {"<=", "le"},
                                     {">=", "ge"}, {"<", "lt"},  {">", "gt"}};
constexpr Spelling kOr[] = {{"|", "bitwise_or"}};
constexpr Spelling kXor[] = {{"^", "bitwise_xor"}};
constexpr Spelling kAnd[] = {{"&", "bitwise_and"}};
constexpr Spelling kShifts[] = {{"<<", "lshift"}, {">>", "rshift"}};
constexpr Spelling kSums[] = {{"+", "add"}, {"-", "sub"}};
constexpr Spelling kProducts[] = {
    {"*", "mul"}, {"//", "floordiv"}, {"/", "truediv"}, {"%", "mod"}};
constexpr std::span<const Spelling> kLevels[] = {kOr,     kXor,  kAnd,
                                                 kShifts, kSums, kProducts};

bool IsWordCharacter(char c) { return absl::ascii_isalnum(c) || c == '_'; }

Expression Constant(ir::Operand constant) {
  return {.constant = std::move(constant)};
}

// After a failure it has no text left, so every rule soon returns.
class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) {}

  std::optional<Expression> ParseAll() {
    Expression whole = Nested(&Parser::Conditional);
    SkipSpace();
    if (failed_ || !rest_.empty()) return std::nullopt;
    return whole;
  }

 private:
  using Rule = Expression (Parser::*)();

  // For each rule that can lead back to itself. Python has the same limit.
  Expression Nested(Rule rule) {
    constexpr int kMaxDepth = 200;
    if (depth_ == kMaxDepth) return Fail();
    ++depth_;
    Expression inner = (this->*rule)();
    --depth_;
    return inner;
  }

  void Append(Expression& whole, Expression part) {
    constexpr int kMaxHeight = 1000;
    whole.height = std::max(whole.height, part.height + 1);
    if (whole.height > kMaxHeight) Fail();
    whole.parts.push_back(std::move(part));
  }

  template <typename... Parts>
  Expression Make(Kind kind, std::string_view name, Parts... parts) {
    Expression made{kind, std::string(name)};
    (Append(made, std::move(parts)), ...);
    return made;
  }

  Expression Fail() {
    failed_ = true;
    rest_ = {};
    return {};
  }

  void SkipSpace() { rest_ = absl::StripLeadingAsciiWhitespace(rest_); }

  bool Accept(std::string_view token) {
    SkipSpace();
    if (!rest_.starts_with(token)) return false;
    const std::string_view after = rest_.substr(token.size());
    if (IsWordCharacter(token[0]) && !after.empty() &&
        IsWordCharacter(after[0]))
      return false;
    rest_ = after;
    return true;
  }

  void Expect(std::string_view token) {
    if (!Accept(token)) Fail();
  }

  std::string_view AcceptOneOf(std::span<const Spelling> spellings) {
    for (const auto& [token, name] : spellings) {
      if (Accept(token)) return name;
    }
    return {};
  }

  std::string_view Take(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view Word() {
    SkipSpace();
    const std::string_view word =
        Take(std::ranges::find_if_not(rest_, IsWordCharacter) - rest_.begin());
    if (word.empty()) Fail();
    return word;
  }

  Expression Conditional() {
    Expression then = Chain("or", &Parser::Conjunction);
    if (!Accept("if")) return then;
    Expression condition = Chain("or", &Parser::Conjunction);
    Expect("else");
    return Make(Kind::kCall, "ite", std::move(condition), std::move(then),
                Nested(&Parser::Conditional));
  }

  Expression Conjunction() { return Chain("and", &Parser::Negation); }

  Expression Chain(std::string_view word, Rule part) {
    Expression chain = Make(Kind::kCall, word, (this->*part)());
    while (Accept(word)) Append(chain, (this->*part)());
    return chain.parts.size() == 1 ? std::move(chain.parts[0])
                                   : std::move(chain);
  }

  Expression Negation() {
    if (Accept("not"))
      return Make(Kind::kCall, "not", Nested(&Parser::Negation));
    Expression left = Binary(0);
    const std::string_view name = AcceptOneOf(kComparisons);
    if (name.empty()) return left;
    return Make(Kind::kCall, name, std::move(left), Binary(0));
  }

  Expression Binary(size_t level) {
    if (level == std::size(kLevels)) return Unary();
    Expression left = Binary(level + 1);
    while (true) {
      const std::string_view name = AcceptOneOf(kLevels[level]);
      if (name.empty()) return left;
      left = Make(Kind::kCall, name, std::move(left), Binary(level + 1));
    }
  }

  Expression Unary() {
    if (Accept("-")) {
      Expression operand = Nested(&Parser::Unary);
      if (const auto* number = operand.constant.As<int64_t>())
        return Constant(-*number);
      return Make(Kind::kCall, "neg", std::move(operand));
    }
    Expression base = Postfix();
    if (!Accept("**")) return base;
    return Make(Kind::kCall, "pow", std::move(base), Nested(&Parser::Unary));
  }

  Expression Postfix() {
    Expression object = Atom();
    while (true) {
      if (Accept("[")) {
        object = Make(Kind::kIndex, "", std::move(object),
                      Nested(&Parser::Conditional));
        Expect("]");
      } else if (Accept(".")) {
        object = Make(Kind::kAttribute, Word(), std::move(object));
        if (!Accept("(")) continue;
        object.kind = Kind::kMethod;
        Arguments(object, /*ignores_keywords=*/false);
      } else {
        return object;
      }
    }
  }

  void Arguments(Expression& call, bool ignores_keywords) {
    while (!failed_ && !Accept(")")) {
      Append(call, Nested(&Parser::Conditional));
      if (ignores_keywords && Accept("=")) {
        Nested(&Parser::Conditional);
        call.parts.pop_back();
      }
      if (!Accept(",") && !rest_.starts_with(')')) Fail();
    }
  }

  Expression Atom() {
    if (Accept("(")) {
      Expression inner = Nested(&Parser::Conditional);
      Expect(")");
      return inner;
    }
    if (rest_.starts_with('\'') || rest_.starts_with('"')) return String();
    if (!rest_.empty() && absl::ascii_isdigit(rest_[0])) return Number();
    std::string name(Word());
    if (name == "math" || name == "torch") {
      while (Accept(".")) name = Word();
    }
    if (Accept("(")) return Call(name);
    if (name == "True" || name == "true") return Constant(true);
    if (name == "False" || name == "false") return Constant(false);
    if (name == "inf" || name == "oo" || name == "int_oo") {
      return Constant(std::numeric_limits<double>::infinity());
    }
    return Make(Kind::kName, name);
  }

  Expression Call(const std::string& name) {
    Expression call = Make(Kind::kCall, PlainFunctionName(name));
    Arguments(call, name == "Symbol" || name == "Float");
    if (name == "Integer" && call.parts.size() == 1) return call.parts[0];
    const auto* text = call.parts.empty()
                           ? nullptr
                           : call.parts.back().constant.As<std::string>();
    if (text == nullptr) return call;
    if (name == "Symbol" && !text->empty() && absl::ascii_isalpha((*text)[0]) &&
        std::ranges::all_of(*text, IsWordCharacter)) {
      return Make(Kind::kName, *text);
    }
    if (name == "getattr" && call.parts.size() == 2) {
      return Make(Kind::kAttribute, *text, std::move(call.parts[0]));
    }
    double real = 0;
    return name == "Float" && absl::SimpleAtod(*text, &real) ? Constant(real)
                                                             : Fail();
  }

  Expression String() {
    const char quote = Take(1)[0];
    std::string text;
    while (!rest_.empty() && rest_[0] != quote) {
      if (absl::ConsumePrefix(&rest_, "\\") &&
          (rest_.empty() || IsWordCharacter(rest_[0]))) {
        return Fail();
      }
      text += Take(1);
    }
    return Take(1).empty() ? Fail() : Constant(std::move(text));
  }

  Expression Number() {
    size_t end = 1;
    while (
        end < rest_.size() &&
        (IsWordCharacter(rest_[end]) || rest_[end] == '.' ||
         (rest_[end - 1] == 'e' && (rest_[end] == '+' || rest_[end] == '-')))) {
      ++end;
    }
    const std::string_view digits = Take(end);
    int64_t integer = 0;
    if (absl::SimpleAtoi(digits, &integer)) return Constant(integer);
    double real = 0;
    return absl::SimpleAtod(digits, &real) ? Constant(real) : Fail();
  }

  std::string_view rest_;
  int depth_ = 0;
  bool failed_ = false;
};

}  // namespace

std::optional<Expression> ParseExpression(std::string_view text) {
  return Parser(text).ParseAll();
}

std::string PlainFunctionName(std::string_view name) {
  name.remove_prefix(name.rfind('.') + 1);
  for (const std::string_view prefix :
       {"_sym_", "sym_", "OpaqueUnaryFn_", "BitwiseFn_"}) {
    absl::ConsumePrefix(&name, prefix);
  }
  const auto* found = std::ranges::find(kOtherNames, name, &Spelling::first);
  return found == std::end(kOtherNames) ? absl::AsciiStrToLower(name)
                                        : std::string(found->second);
}

}  // namespace wick::pt2
