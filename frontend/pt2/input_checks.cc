#include "frontend/pt2/input_checks.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "frontend/pt2/arithmetic.h"
#include "frontend/pt2/expression.h"
#include "frontend/pt2/failures.h"
#include "frontend/pt2/input_paths.h"
#include "frontend/pt2/sizes.h"
#include "ir/diagnostic.h"

namespace wick::pt2 {
namespace {

using enum ir::Primitive;
using ir::Operand;
using ir::Type;
using Kind = Expression::Kind;

constexpr std::string_view kOnlyRecorded =
    "torch.export has recorded the model only for such inputs";

// A number, and how the user would write it.
struct Term {
  std::string Bracketed() const {
    return is_infix ? absl::StrCat("(", text, ")") : text;
  }

  Operand operand;
  std::string text;
  bool is_infix = false;
};

// Equal only for one value, or for equal constants.
std::string KeyOf(const Operand& operand) {
  return operand.ToString(
      [](const ir::Value* value) { return absl::StrFormat("%p", value); });
}

// The sizes of a deep network give formulas of many kilobytes.
std::string Abridged(std::string text) {
  constexpr size_t kKept = 100;
  if (text.size() > 3 * kKept)
    text.replace(kKept, text.size() - 2 * kKept, " ... ");
  return text;
}

Term Constant(const Operand& number) { return {number, ir::Describe(number)}; }

// A size of an input tensor, or an input that is an int.
struct Dimension {
  ir::Value* input;
  std::optional<int> index;
  Expression expression;
  ir::SizeExpr size;
};

// The name of a question to the tensor that an example was a view of, such as
// `L['x']._base.size()[1]`. Empty for any other expression.
std::string QuestionToBase(const Expression& expression) {
  std::string name;
  bool has_base = false;
  for (const Expression* part = &expression;
       part->kind >= Kind::kAttribute && part->kind <= Kind::kMethod;
       part = part->parts.data()) {
    has_base |= part->Is(Kind::kAttribute, "_base");
    absl::StrAppend(&name, part->name, part->parts.back().constant.ToString());
  }
  return has_base ? name : "";
}

class Checker {
 public:
  Checker(Builder& builder, const ExportedProgram& exported,
          const ir::Method& method, const std::vector<UserInput>& inputs)
      : builder_(builder),
        exported_(exported),
        sizes_(exported),
        paths_(method, inputs) {
    for (const UserInput& input : inputs) {
      for (size_t d = 0; input.info && d < input.info->sizes.size(); ++d) {
        const std::string& text = input.info->sizes[d];
        std::optional<Expression> expression = ParseExpression(text);
        if (!expression || expression->kind == Kind::kConstant) continue;
        const bool is_tensor = input.info->kind == Type::Kind::kTensor;
        dimensions_.push_back({input.operand.value(),
                               is_tensor ? std::optional<int>(d) : std::nullopt,
                               *std::move(expression), sizes_.Convert(text)});
      }
    }
  }

  absl::Status Run() {
    for (const Dimension& dimension : dimensions_) {
      if (dimension.expression.kind == Kind::kName) {
        sources_.try_emplace(dimension.expression.name, &dimension);
      }
    }
    for (const Dimension& dimension : dimensions_) Solve(dimension);
    for (const Dimension& dimension : dimensions_) CheckDerived(dimension);
    for (const RangeConstraint& range : exported_.ranges) CheckRange(range);
    return CheckGuards();
  }

 private:
  Term Ask(ir::Primitive question, ir::Value* input, std::optional<int> index) {
    const auto [entry, is_new] = answers_.try_emplace({question, input, index});
    if (!is_new) return entry->second;
    // The runtime checks only constants and bare symbols. To state any other
    // size here would make its own guard look redundant.
    ir::SizeExpr size = ir::SizeExpr::Unknown();
    if (question == kSize) size = input->type().sizes()[*index];
    if (!size.constant() && !size.symbol()) size = ir::SizeExpr::Unknown();
    std::vector<Operand> operands = {input};
    if (index) operands.emplace_back(*index);
    return entry->second = {
               size.constant()
                   ? Operand(size.offset())
                   : builder_.Primitive(question, operands, Type::Int(size)),
               absl::StrCat(paths_.NameOf(input), ".", ir::NameOf(question),
                            "(", index ? absl::StrCat(*index) : "", ")")};
  }

  Term Read(const Dimension& dimension) {
    if (dimension.index) return Ask(kSize, dimension.input, dimension.index);
    return {dimension.input, paths_.NameOf(dimension.input)};
  }

  std::optional<Term> Apply(std::string_view name,
                            const std::vector<Term>& terms) {
    const std::optional<ir::Primitive> primitive = ir::PrimitiveNamed(name);
    const std::string_view infix = primitive ? ir::InfixOf(*primitive) : "";
    const bool brackets = !infix.empty() && !ir::IsComparison(*primitive);
    std::vector<Operand> operands;
    std::vector<std::string> texts;
    for (const Term& term : terms) {
      operands.push_back(term.operand);
      texts.push_back(brackets ? term.Bracketed() : term.text);
    }
    const auto [entry, is_new] =
        results_.try_emplace(absl::StrCat(name, KeyOf(operands)));
    if (is_new) entry->second = ApplyFunction(builder_, name, operands);
    if (!entry->second) return std::nullopt;
    return Term{
        *entry->second,
        Abridged(infix.empty()
                     ? absl::StrCat(name, "(", absl::StrJoin(texts, ", "), ")")
                     : absl::StrJoin(texts, absl::StrCat(" ", infix, " "))),
        !infix.empty()};
  }

  // For an input of size `2*s + 1` where no input has the size `s`.
  void Solve(const Dimension& dimension) {
    const ir::SizeExpr& size = dimension.size;
    if (!size.is_known() || size.terms().size() != 1) return;
    const auto& [factor, atoms] = size.terms()[0];
    if (atoms.size() != 1 ||
        atoms[0]->kind != ir::SizeExpr::Atom::Kind::kSymbol ||
        sources_.contains(atoms[0]->text) ||
        defined_.contains(atoms[0]->text)) {
      return;
    }
    Term term = Read(dimension);
    if (size.offset() != 0)
      term = *Apply("sub", {term, Constant(size.offset())});
    if (factor != 1) {
      Require(*Apply("mod", {term, Constant(factor)}), 0, kOnlyRecorded);
      term = *Apply("floordiv", {term, Constant(factor)});
    }
    defined_[atoms[0]->text] = term;
    solved_.insert(&dimension);
  }

  // An equation that cannot be worked out here is also in `guards_code`.
  void CheckDerived(const Dimension& dimension) {
    if (dimension.expression.kind == Kind::kName ||
        solved_.contains(&dimension))
      return;
    if (const std::optional<Term> expected = Evaluate(dimension.expression)) {
      const Term actual = Read(dimension);
      Require(*Apply("sub", {actual, *expected}), 0,
              absl::StrCat("the model was exported for ", actual.text,
                           " == ", expected->text));
    }
  }

  void CheckRange(const RangeConstraint& range) {
    const ir::SizeExpr size = sizes_.Convert(range.expression);
    const auto dimension = std::ranges::find_if(
        dimensions_,
        [&](const Dimension& own) { return own.size.SameAs(size); });
    if (dimension == dimensions_.end()) return;
    // The guard's number is the actual size if that is out of range.
    auto clamp = [&](const char* function, const char* relation,
                     int64_t bound) {
      const Term actual = Read(*dimension);
      const std::vector<Term> terms = {actual, Constant(bound)};
      const Term claim = *Apply(relation, terms);
      Require(*Apply(function, terms), bound,
              "the model was exported for " + claim.text);
      checked_.insert(KeyOf(Operand::List{claim.operand, true}));
    };
    // Export writes 2 for any size that may vary, and yet takes 0 and 1.
    if (range.low > 2) {
      clamp("min", "ge", *range.low);
    } else if (range.low && !dimension->index) {
      clamp("min", "ge", std::min<int64_t>(*range.low, 0));
    }
    if (range.high && *range.high < INT64_MAX - 1)
      clamp("max", "le", *range.high);
  }

  absl::Status CheckGuards() {
    std::vector<Expression> guards;
    for (const std::string& code : exported_.guards) {
      std::optional<Expression> guard = ParseExpression(code);
      if (!guard) return Unreadable(code);
      guards.push_back(*std::move(guard));
    }
    for (const Expression& guard : guards) DefineBase(guard);
    for (size_t i = 0; i < guards.size(); ++i) {
      // A call has no base. Unless an equation ties its size to an input's, it
      // shows only in the example's strides, which no program is held to.
      if (AsksUndefinedBase(guards[i]) && !guards[i].Is(Kind::kCall, "eq"))
        continue;
      if (!CheckGuard(guards[i])) return Unreadable(exported_.guards[i]);
    }
    return absl::OkStatus();
  }

  static absl::Status Unreadable(std::string_view code) {
    constexpr size_t kShown = 300;
    return Refused(
        "its graph is right only where `", code.substr(0, kShown),
        "` holds, which wick cannot check; export the model with "
        "fewer dynamic sizes and with examples that are no views, or "
        "use wick.capture");
  }

  bool AsksUndefinedBase(const Expression& expression) const {
    const std::string question = QuestionToBase(expression);
    if (!question.empty()) return !defined_.contains(question);
    return std::ranges::any_of(expression.parts, [&](const Expression& part) {
      return AsksUndefinedBase(part);
    });
  }

  void DefineBase(const Expression& guard) {
    if (!guard.Is(Kind::kCall, "eq") || guard.parts.size() != 2) return;
    for (size_t side = 0; side < 2; ++side) {
      const std::string question = QuestionToBase(guard.parts[side]);
      if (question.empty() || defined_.contains(question)) continue;
      if (auto term = Evaluate(guard.parts[1 - side]))
        defined_[question] = *term;
    }
  }

  bool CheckGuard(const Expression& guard) {
    std::optional<Term> term;
    if (guard.Is(Kind::kCall, "eq") && guard.parts.size() == 2) {
      const std::optional<Term> left = Evaluate(guard.parts[0]),
                                right = Evaluate(guard.parts[1]);
      if (!left || !right) return false;
      if (ir::IntValueOf(left->operand)
              .SameAs(ir::IntValueOf(right->operand))) {
        return true;
      }
      if (TypeOrNone(left->operand).kind() == Type::Kind::kInt &&
          right->operand.As<int64_t>()) {
        Require(*left, right->operand, kOnlyRecorded);
        return true;
      }
      term = Apply("eq", {*left, *right});
    } else {
      term = Evaluate(guard);
    }
    if (!term) return false;
    Require({TruthOf(builder_, term->operand), term->text}, true,
            kOnlyRecorded);
    return true;
  }

  void Require(const Term& term, const Operand& expected,
               std::string_view reason) {
    if (!checked_.insert(KeyOf(Operand::List{term.operand, expected})).second)
      return;
    builder_.Guard(term.operand, expected, term.text, std::string(reason));
  }

  std::optional<Term> AskTensor(const Expression& method,
                                const Operand& index) {
    const std::optional<Operand> input = paths_.Find(method.parts[0]);
    if (!input || !TypeOrNone(*input).is_tensor()) return std::nullopt;
    if (method.name == "storage_offset" && index.is_none()) {
      return Ask(kStorageOffset, input->value(), std::nullopt);
    }
    const int rank = input->value()->type().rank();
    const int64_t* at = index.As<int64_t>();
    const bool is_size = method.name == "size" || method.name == "shape";
    if ((!is_size && method.name != "stride") || !at || *at < -rank ||
        *at >= rank) {
      return std::nullopt;
    }
    return Ask(is_size ? kSize : kStride, input->value(),
               *at < 0 ? *at + rank : *at);
  }

  // A number from the arguments.
  std::optional<Term> Access(const Expression& path) {
    if (const std::optional<Operand> input = paths_.Find(path)) {
      if (!TypeOrNone(*input).is_number()) return std::nullopt;
      return input->value() ? Term{*input, paths_.NameOf(input->value())}
                            : Constant(*input);
    }
    if (path.kind == Kind::kMethod) {
      return AskTensor(path, path.parts.back().constant);
    }
    const Expression& object = path.parts[0];
    if (path.kind != Kind::kIndex || object.parts.size() != 1)
      return std::nullopt;
    return AskTensor(object, path.parts[1].constant);
  }

  std::optional<Term> Evaluate(const Expression& expression) {
    if (expression.kind == Kind::kConstant) {
      if (!TypeOrNone(expression.constant).is_number()) return std::nullopt;
      return Constant(expression.constant);
    }
    if (expression.kind == Kind::kCall) {
      std::vector<Term> terms;
      for (const Expression& part : expression.parts) {
        std::optional<Term> term = Evaluate(part);
        if (!term) return std::nullopt;
        terms.push_back(*std::move(term));
      }
      return Apply(expression.name, terms);
    }
    const bool is_symbol = expression.kind == Kind::kName;
    const std::string name =
        is_symbol ? expression.name : QuestionToBase(expression);
    if (defined_.contains(name)) return defined_[name];
    if (sources_.contains(name)) return Read(*sources_[name]);
    return is_symbol ? std::nullopt : Access(expression);
  }

  Builder& builder_;
  const ExportedProgram& exported_;
  Sizes sizes_;
  InputPaths paths_;
  std::vector<Dimension> dimensions_;
  std::map<std::string, const Dimension*> sources_;  // Of symbols.
  std::map<std::string, Term>
      defined_;  // Other symbols, and questions to bases.
  std::set<const Dimension*> solved_;
  std::map<std::tuple<ir::Primitive, ir::Value*, std::optional<int>>, Term>
      answers_;
  std::map<std::string, std::optional<Operand>> results_;
  std::set<std::string> checked_;
};

}  // namespace

absl::Status AddInputChecks(Builder& builder, const ExportedProgram& exported,
                            const ir::Method& method,
                            const std::vector<UserInput>& inputs) {
  return Checker(builder, exported, method, inputs).Run();
}

}  // namespace wick::pt2
