#include "passes/analysis/size_flow.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "ir/diagnostic.h"
#include "ir/operators.h"
#include "ir/support/status_macros.h"
#include "passes/analysis/builtin_rules.h"
#include "passes/analysis/formula.h"
#include "passes/analysis/known_values.h"
#include "passes/analysis/loop_trends.h"
#include "passes/analysis/places.h"
#include "passes/analysis/recording.h"
#include "passes/analysis/size_rules.h"

namespace wick::analysis {
namespace {

using ir::Node;
using ir::NodeKind;
using ir::Operand;
using ir::Primitive;
using ir::SizeExpr;
using ir::Type;
using ir::Value;
using Kind = Type::Kind;
using Values = std::vector<Known>;

// Past this many steps, loops are summed up although their turns are known.
constexpr int64_t kMaxSteps = 200'000;

// A loop's head, and its body unless the head has ended the loop.
struct Turn {
  std::vector<Passage> passages;
  std::optional<bool> goes_on;
  Condition condition;
  Values next;
};

// A rough measure of work, to tell which of two turns is the larger.
Formula ElementsMadeIn(const std::vector<Passage>& passages) {
  Formula elements;
  for (const Passage& passage : passages) {
    for (const Step& step : passage.steps) {
      Formula own = ElementsMadeIn(step.passages);
      for (const Known& result : step.results) {
        if (step.node->kind() == NodeKind::kOperator &&
            result.type.is_tensor()) {
          own += Formula::ProductOf(result.type.sizes());
        }
      }
      elements += own * passage.times;
    }
  }
  return elements;
}

void AddUsedSymbols(const Passage& passage, std::set<std::string>& symbols) {
  ir::AddSymbols(passage.times, symbols);
  for (const Step& step : passage.steps) {
    for (const Known& result : step.results) {
      if (result.type.holds_tensors()) ir::AddSymbols(result.type, symbols);
    }
    for (const Passage& inner : step.passages) AddUsedSymbols(inner, symbols);
  }
}

std::optional<Operand> ConstantOf(const Known& known) {
  if (const auto number = known.type.int_value().constant()) return *number;
  return known.number;
}

std::string LoopAt(const Node& loop) {
  const Cell source = SourceOf(loop);
  return source.is_none() ? "a loop in " + ir::SelfPath(ModuleOf(loop))
                          : "the loop at " + *source.As<std::string>();
}

class Flow {
 public:
  Flow(const ir::Program& program, const GivenSizes& sizes,
       const SizeAlgebra::Ties& ties)
      : program_(program), names_(program, sizes), ties_(ties) {}

  absl::StatusOr<Execution> Run(const ir::Method& method,
                                std::span<const Known> example) {
    const ir::Region& body = program_.FindFunction(method.function)->body();
    const std::vector<std::string> paths = method.InputPaths();
    Values inputs;
    inputs.reserve(paths.size());
    for (size_t i = 0; i < paths.size(); ++i) {
      inputs.push_back(Input(paths[i], body.arguments()[i]->type(),
                             example.empty() ? Known() : example[i]));
    }
    const size_t input_symbols = names_.symbols().size();
    Execution execution = {Walk(body, inputs)};
    WICK_RETURN_IF_ERROR(refusal_);
    WICK_RETURN_IF_ERROR(failure_);
    std::set<std::string> used;
    AddUsedSymbols(execution.body, used);
    for (size_t i = 0; i < names_.symbols().size(); ++i) {
      Execution::Symbol symbol = names_.symbols()[i];
      const auto value = values_.find(symbol.name);
      if (value != values_.end() &&
          !value->second.SameAs(SizeExpr::Symbol(symbol.name))) {
        symbol.value = Formula(value->second).ToCell();
      }
      if (i < input_symbols || used.contains(symbol.name) ||
          !symbol.value.is_none()) {
        execution.symbols.push_back(std::move(symbol));
      }
    }
    execution.doubts.assign(doubts_.begin(), doubts_.end());
    return execution;
  }

  const SizeAlgebra::Ties& new_ties() const { return algebra_.ties(); }
  const SizeNames& names() const { return names_; }

 private:
  // The size that a symbol of an input stands for. `found` is the example's.
  SizeExpr InputSize(const std::string& name, const SizeExpr& declared,
                     const SizeExpr& found, bool is_size) {
    const std::optional<int64_t> given = names_.Given(name);
    const SizeExpr wanted = given ? *given : found;
    SizeExpr size = algebra_.Substitute(declared, bindings_);
    if (!size.is_known()) size = found.is_known() ? found : wanted;
    if (!size.is_known() && ties_.contains(name)) {
      size = algebra_.Substitute(ties_.at(name), values_);
    }
    if (!size.is_known()) {
      size = is_size ? algebra_.AddInput(name) : SizeExpr::Symbol(name);
    }
    if (wanted.is_known()) algebra_.Equate(size, wanted);
    if (algebra_.conflict || (is_size && given && *given < 0)) {
      algebra_.conflict.reset();
      failure_.Update(absl::InvalidArgumentError(absl::StrCat(
          "the size '", name, "' cannot be ", wanted.ToString(),
          size.SameAs(wanted) ? "" : ", since it is " + size.ToString())));
    }
    Bind(declared, size);
    return values_[name] = size;
  }

  Known Input(const std::string& path, const Type& declared,
              const Known& example) {
    Known input = Conform(
        declared, example,
        [&](const SizeExpr& own, const SizeExpr& found, SizePlace place) {
          return InputSize(names_.OfInput(path, place.dim), own, found,
                           place.dim >= 0);
        });
    if (declared.kind() == Kind::kList) {
      input.length = InputSize(names_.OfLength(path), SizeExpr::Unknown(),
                               example.length, true);
    } else if (declared.kind() == Kind::kBool && !input.number) {
      const std::string name = names_.OfInput(path, -1);
      if (const std::optional<int64_t> given = names_.Given(name)) {
        input.number = *given != 0;
        values_[name] = *given;
      }
    }
    return input;
  }

  // Learns what `declared` stands for, or the one factor in it. A function that
  // a pass has cut out may never see the symbols inside that factor.
  void Bind(const SizeExpr& declared, const SizeExpr& size) {
    if (!size.is_known() || declared.terms().empty()) return;
    const SizeExpr::Term& term = declared.terms()[0];
    const bool is_linear =
        declared.terms().size() == 1 && term.factors.size() == 1;
    const std::string name =
        is_linear ? term.factors[0]->text : declared.ToString();
    const SizeExpr value =
        is_linear ? FloorDiv(size - declared.offset(), term.coefficient) : size;
    if (bindings_.emplace(name, value).second) bound_.push_back(name);
  }

  // A region's symbols mean something else each time that it runs.
  void Unbind(size_t mark) {
    for (; bound_.size() > mark; bound_.pop_back())
      bindings_.erase(bound_.back());
  }

  const Node* site() const { return sites_.empty() ? nullptr : sites_.back(); }

  SizeExpr NewSymbol(const std::string& name, bool is_size) {
    if (const std::optional<int64_t> given = names_.Given(name)) {
      return values_[name] = *given;
    }
    if (loop_depth_ > 0) varying_.insert(name);
    return is_size ? algebra_.AddSize(name) : SizeExpr::Symbol(name);
  }

  // Whether it may be another number on each turn, under the same name.
  bool Varies(const SizeExpr& size) const {
    if (varying_.empty()) return false;
    std::set<std::string> symbols;
    ir::AddSymbols(size, symbols);
    return std::ranges::any_of(symbols, [&](const std::string& name) {
      return varying_.contains(name);
    });
  }

  // The declared type holds wherever its symbols are known. `found` tells the
  // others.
  Known Define(const Value& value, const Known& found) {
    const Known known = Conform(
        value.type(), found,
        [&](const SizeExpr& declared, const SizeExpr& own, SizePlace place) {
          SizeExpr size = algebra_.Substitute(declared, bindings_);
          if (size.is_known()) return size;
          if (found.is_blank) return SizeExpr(0);
          size = own;
          if (!size.is_known() && !place.is_nested) {
            size = NewSymbol(names_.OfValue(value, place.dim, site()),
                             place.dim >= 0);
          }
          Bind(declared, size);
          return size;
        });
    return known_[&value] = known;
  }

  Known Of(const Operand& operand) const {
    if (const Value* value = operand.value()) {
      const auto found = known_.find(value);
      return found != known_.end() ? found->second : Known{value->type()};
    }
    if (const auto* items = operand.As<Operand::List>()) {
      return ListOf(Of(*items));
    }
    if (const auto* number = operand.As<int64_t>()) return {Type::Int(*number)};
    Known known = {ir::TypeOf(operand).value_or(Type())};
    if (known.type.is_number()) known.number = operand;
    return known;
  }

  Values Of(const std::vector<Operand>& operands) const {
    Values values;
    values.reserve(operands.size());
    for (const Operand& operand : operands) values.push_back(Of(operand));
    return values;
  }

  // What a region yields, in the form of `targets`.
  Values Yielded(const ir::Region& region,
                 const std::vector<Value*>& targets) const {
    Values values = Of(region.yield().operands());
    values.resize(targets.size());
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = Conform(targets[i]->type(), values[i]);
    }
    return values;
  }

  std::optional<bool> TruthOf(const Operand& operand) const {
    const std::optional<Operand> number = Of(operand).number;
    if (!number || !number->As<bool>()) return std::nullopt;
    return *number->As<bool>();
  }

  Condition ConditionOf(const Operand& operand) const {
    const auto found = conditions_.find(operand.value());
    if (found != conditions_.end() && !found->second.positive.empty()) {
      return found->second;
    }
    return {{}, TruthOf(operand) == true};
  }

  void Fail(const Node& node, std::string_view why) {
    failure_ = absl::InvalidArgumentError(
        ir::Diagnostic("the program does not take these sizes", node.origin,
                       why, "give sizes that the model takes"));
  }

  // Ends early if it fails.
  Passage Walk(const ir::Region& region, const Values& arguments) {
    Passage passage = {&region};
    for (size_t i = 0; i < arguments.size(); ++i) {
      passage.arguments.push_back(Define(*region.arguments()[i], arguments[i]));
    }
    for (const Node* node : region.nodes()) {
      if (!failure_.ok() || node->kind() == NodeKind::kYield) break;
      if (node->kind() == NodeKind::kParam) continue;
      ++step_count_;
      Step& step = passage.steps.emplace_back(Step{node});
      Values found = Visit(*node, step);
      if (const auto conflict = std::exchange(algebra_.conflict, std::nullopt);
          conflict && !is_bounded_) {
        Fail(*node, absl::StrCat(node->name(),
                                 " needs two sizes to be equal, "
                                 "which are ",
                                 conflict->first, " and ", conflict->second));
      }
      found.resize(node->results().size());
      for (size_t i = 0; i < found.size(); ++i) {
        step.results.push_back(Define(*node->result(i), found[i]));
      }
    }
    return passage;
  }

  Values Visit(const Node& node, Step& step) {
    switch (node.kind()) {
      case NodeKind::kOperator:
        return Operator(node);
      case NodeKind::kPrimitive:
        return ir::IsArithmetic(*node.primitive())
                   ? Values{Arithmetic(node)}
                   : InferBuiltin(node, Of(node.operands()), algebra_);
      case NodeKind::kIf:
        return Branch(node, step);
      case NodeKind::kLoop:
        return Loop(node, step);
      case NodeKind::kCall:
        return Call(node, step);
      case NodeKind::kGuard:
        Guard(node);
        return {};
      case NodeKind::kRaise:
        Fail(node, absl::StrCat("the model raises ", node.name()));
        return {};
      case NodeKind::kReadState:
        return {Known{ir::MapSizes(node.result()->type(), [](const SizeExpr&) {
          return SizeExpr::Unknown();
        })}};
      default:
        return {};
    }
  }

  Values Operator(const Node& node) {
    const auto known = [&](const Operand& operand) { return Of(operand); };
    Values results(node.results().size());
    bool is_open = false;
    for (size_t i = 0; i < results.size(); ++i) {
      const Type& type = node.result(i)->type();
      if (type.is_tensor()) {
        results[i].type = type.WithSizes(InferSizes(node, i, known, algebra_));
        for (int d = 0; d < type.rank(); ++d) {
          is_open |=
              !results[i].type.sizes()[d].is_known() &&
              !algebra_.Substitute(type.sizes()[d], bindings_).is_known();
        }
      } else if (type.kind() == Kind::kList) {
        results[i] = InferPieces(node, known);
        is_open = true;
      }
    }
    if (!is_open) return results;
    Values inputs;
    node.ForEachInput([&](Value* input) { inputs.push_back(Of(input)); });
    return RunOnSizes(node, inputs).value_or(results);
  }

  Known Arithmetic(const Node& node) {
    const Primitive primitive = *node.primitive();
    const Operand &left = node.operand(0), &right = node.operands().back();
    const Known a = Of(left), b = Of(right);
    const SizeExpr &x = a.type.int_value(), &y = b.type.int_value();
    const bool is_steady =
        x.is_known() && y.is_known() && !Varies(x) && !Varies(y);
    Condition condition;
    if (primitive == Primitive::kNot) {
      condition = ConditionOf(left).Negated();
    } else if (primitive == Primitive::kAnd) {
      condition = ConditionOf(left).And(ConditionOf(right));
    } else if (is_steady && primitive >= Primitive::kLt &&
               primitive <= Primitive::kGe) {
      const bool is_less = primitive <= Primitive::kLe;
      const bool is_strict =
          primitive == Primitive::kLt || primitive == Primitive::kGt;
      condition = {{(is_less ? y - x : x - y) + (is_strict ? 0 : 1)}, true};
    }
    conditions_[node.result()] = std::move(condition);

    if (const auto first = ConstantOf(a), second = ConstantOf(b);
        first && second) {
      const absl::StatusOr<Operand> result =
          ir::Evaluate(primitive, *first, *second);
      return result.ok() ? Of(*result) : Known();
    }
    if (primitive == Primitive::kAnd || primitive == Primitive::kOr) {
      const bool decisive = primitive == Primitive::kOr;
      const bool is_decided =
          TruthOf(left) == decisive || TruthOf(right) == decisive;
      return is_decided ? Of(Operand(decisive)) : Known();
    }
    if (ir::IsComparison(primitive)) {
      const auto answer =
          is_steady ? algebra_.Decide(primitive, x, y) : std::nullopt;
      return answer ? Of(Operand(*answer)) : Known();
    }
    if (primitive == Primitive::kMin)
      return {Type::Int(algebra_.Smaller(x, y))};
    if (primitive == Primitive::kMax) return {Type::Int(algebra_.Larger(x, y))};
    return {Type::Int(ir::Evaluate(primitive, std::vector{x, y}))};
  }

  void Guard(const Node& node) {
    const Operand &number = node.operand(0), &expected = node.operand(1);
    const std::optional<Operand> found = ConstantOf(Of(number));
    if (found && *found != expected && !is_bounded_) {
      return Fail(node, absl::StrCat("it was captured only for `", node.name(),
                                     "` being ", ir::Describe(expected)));
    }
    const Node* maker = number.value() ? number.value()->node() : nullptr;
    const bool is_equation = maker != nullptr && expected == Operand(true) &&
                             maker->primitive() == Primitive::kEq;
    algebra_.Equate(
        Of(is_equation ? maker->operand(0) : number).type.int_value(),
        Of(is_equation ? maker->operand(1) : expected).type.int_value());
  }

  Values Branch(const Node& node, Step& step) {
    const std::optional<bool> answer = TruthOf(node.operand(0));
    const bool was_certain = algebra_.is_certain;
    algebra_.is_certain &= answer.has_value();
    std::optional<Values> results;
    // For each result, one for each side on which it may be true.
    std::vector<std::vector<Condition>> ways(node.results().size());
    absl::Status failure;
    for (const bool side : {true, false}) {
      if (answer == !side) continue;
      const ir::Region& region = node.region(side ? 0 : 1);
      const size_t mark = bound_.size();
      Passage passage = Walk(region, {});
      Unbind(mark);
      if (!failure_.ok()) {
        failure = std::exchange(failure_, absl::OkStatus());
        continue;
      }
      step.passages.push_back(std::move(passage));
      Values own = Yielded(region, node.results());
      const Condition test = ConditionOf(node.operand(0));
      const Condition taken = side     ? test
                              : answer ? Condition{{}, true}
                                       : test.Negated();
      for (size_t i = 0; i < own.size(); ++i) {
        if (own[i].type.kind() == Kind::kBool &&
            own[i].number != Operand(false)) {
          ways[i].push_back(taken.And(ConditionOf(region.yield().operand(i))));
        }
        if (results) own[i] = Join((*results)[i], own[i]);
      }
      results = std::move(own);
    }
    algebra_.is_certain = was_certain;
    if (!results) failure_ = std::move(failure);
    for (size_t i = 0; i < ways.size(); ++i) {
      conditions_[node.result(i)] =
          ways[i].size() == 1 ? ways[i][0] : Condition();
    }
    if (step.passages.size() > 1 && !ElementsMadeIn(step.passages).is_zero()) {
      doubts_.insert(
          "where the sizes do not decide a branch, each figure is that of the "
          "larger side");
    }
    return std::move(results).value_or(Values());
  }

  Values Call(const Node& node, Step& step) {
    if (std::ranges::count(sites_, &node) > 0) {
      failure_ = refusal_ = absl::UnimplementedError(ir::Diagnostic(
          "this function calls itself, so sizes cannot be followed through it",
          node.origin, "", "give an example, with the option `run`"));
      return {};
    }
    const ir::Region& body = program_.FindFunction(node.name())->body();
    const Values arguments = Of(node.operands());
    SizeAlgebra::Ties outer = std::exchange(bindings_, {});
    const size_t mark = bound_.size();
    sites_.push_back(&node);
    step.passages.push_back(Walk(body, arguments));
    sites_.pop_back();
    bound_.resize(mark);
    bindings_ = std::move(outer);
    return Yielded(body, node.results());
  }

  Turn TakeTurn(const Node& loop, const Values& carried, bool is_last = false) {
    const ir::Region &head = loop.region(0), &body = loop.region(1);
    const size_t mark = bound_.size();
    ++loop_depth_;
    Turn turn;
    turn.passages.push_back(Walk(head, carried));
    if (failure_.ok()) {
      turn.goes_on = is_last ? false : TruthOf(head.yield().operand(0));
      turn.condition = ConditionOf(head.yield().operand(0));
    }
    if (failure_.ok() && turn.goes_on != false) {
      turn.passages.push_back(Walk(body, {}));
      turn.next = Yielded(body, head.arguments());
    }
    --loop_depth_;
    Unbind(mark);
    return turn;
  }

  // Goes turn by turn: while the head says so, or at most `limit` times. Gives
  // up if the head is undecided and there is no limit, or if it takes too long.
  bool Unroll(const Node& loop, Values carried, std::optional<int64_t> limit,
              Step& step) {
    const int64_t steps_before = step_count_;
    const std::set<std::string> doubts_before = doubts_;
    for (int64_t done = 0;; ++done) {
      Turn turn = TakeTurn(loop, carried, done >= limit.value_or(INT64_MAX));
      if ((!turn.goes_on && !limit && turn.passages.size() > 1) ||
          (++step_count_ > kMaxSteps && done > 2)) {
        break;
      }
      std::ranges::move(turn.passages, std::back_inserter(step.passages));
      if (turn.goes_on == false || !failure_.ok()) return true;
      carried = std::move(turn.next);
    }
    step.passages.clear();
    step_count_ = steps_before;
    doubts_ = doubts_before;
    failure_ = absl::OkStatus();
    return false;
  }

  // The first turn, one for all those between, and the last.
  void SumUp(const Node& loop, Turn first, const Turn& later,
             const SizeExpr& index, const SizeExpr& turns, Step& step) {
    const auto turn_at = [&](const SizeExpr& value) {
      std::vector<Passage> passages = later.passages;
      for (Passage& passage : passages) {
        MapSizes(passage, [&](const SizeExpr& size) {
          return Replaced(size, index, value);
        });
      }
      return passages;
    };
    std::vector<Passage> second = turn_at(0), last = turn_at(turns - 2);
    const Formula early = ElementsMadeIn(second), late = ElementsMadeIn(last);
    if (early != late) {
      doubts_.insert(absl::StrCat("the turns of ", LoopAt(loop),
                                  " differ in size, and count as the largest"));
      // With many turns, it shows whether they grow or shrink.
      const Formula change = ElementsMadeIn(turn_at(1)) - early;
      if (!Formula(0).Covers(change) || change.is_zero()) second = last;
    }
    for (Passage& passage : second) passage.times = turns - 2;
    for (auto* part : {&first.passages, &second, &last}) {
      std::ranges::move(*part, std::back_inserter(step.passages));
    }
  }

  void Extrapolate(const Node& loop, const Values& start, Step& step) {
    const std::set<std::string> doubts_before = doubts_;
    const auto ends = [&](const Turn& turn) {
      return !std::exchange(failure_, absl::OkStatus()).ok() ||
             turn.goes_on == false;
    };
    Turn first = TakeTurn(loop, start);
    const bool ends_at_once = ends(first);
    const Turn second = ends_at_once ? Turn() : TakeTurn(loop, first.next);
    if (ends_at_once || ends(second)) {
      doubts_.insert(
          absl::StrCat(LoopAt(loop), " may end earlier than is counted"));
      Unroll(loop, start, ends_at_once ? 0 : 1, step);
      return;
    }
    Trend trend = {first.next};
    for (size_t i = 0; i < start.size(); ++i) {
      std::vector<SizeExpr> sizes = SizesIn(second.next[i]);
      std::ranges::transform(sizes, SizesIn(first.next[i]), sizes.begin(),
                             std::minus());
      trend.growth.push_back(std::move(sizes));
    }
    // The guess from two turns is proved by induction, or given up.
    const SizeExpr index = algebra_.AddSize(absl::StrCat("#", loop_depth_));
    Turn later;
    int64_t steps_before = 0;
    do {
      steps_before = step_count_;
      later = TakeTurn(loop, trend.After(index));
    } while (failure_.ok() && later.goes_on != false &&
             trend.Weaken(trend.After(index + 1), later.next));
    if (!failure_.ok()) return;

    bool is_exact = false;
    std::optional<SizeExpr> turns =
        CountTurns(algebra_, first.condition, later.condition, index, is_exact);
    const bool is_bound = turns && !is_exact;
    if (!turns) turns = NewSymbol(names_.OfTurns(loop, site()), true);
    const std::set<std::string> doubts_of_turns =
        std::exchange(doubts_, doubts_before);
    is_bounded_ |= is_bound;
    const int64_t affordable = kMaxSteps / (step_count_ - steps_before + 1) + 2;
    if (turns->constant().value_or(INT64_MAX) > affordable ||
        !Unroll(loop, start, turns->constant(), step)) {
      doubts_ = doubts_of_turns;
      SumUp(loop, std::move(first), later, index, *turns, step);
      step.passages.push_back(
          std::move(TakeTurn(loop, trend.After(*turns - 1), true).passages[0]));
    }
    if (is_bound) {
      doubts_.insert(
          absl::StrCat(LoopAt(loop), " may end earlier than is counted"));
    }
  }

  Values Loop(const Node& loop, Step& step) {
    Values start = Of(loop.operands());
    for (size_t i = 0; i < start.size(); ++i) {
      start[i] = Conform(loop.region(0).arguments()[i]->type(), start[i]);
    }
    if (!Unroll(loop, start, std::nullopt, step))
      Extrapolate(loop, start, step);
    return failure_.ok() ? step.passages.back().arguments : Values();
  }

  const ir::Program& program_;
  SizeNames names_;
  const SizeAlgebra::Ties& ties_;
  SizeAlgebra algebra_;
  SizeAlgebra::Ties values_;    // Of the symbols of formulas.
  SizeAlgebra::Ties bindings_;  // Of the present function's own symbols.
  std::vector<std::string> bound_;
  std::set<std::string> varying_;
  absl::flat_hash_map<const Value*, Known> known_;
  absl::flat_hash_map<const Value*, Condition> conditions_;
  std::vector<const Node*> sites_;
  std::set<std::string> doubts_;
  absl::Status failure_;  // Of the present path.
  absl::Status refusal_;
  // Sizes may be larger than in a real call, so they prove no failure.
  bool is_bounded_ = false;
  int loop_depth_ = 0;
  int64_t step_count_ = 0;
};

}  // namespace

absl::StatusOr<Execution> FollowSizes(const ir::Program& program,
                                      const ir::Method& method,
                                      const GivenSizes& sizes,
                                      std::span<const Known> inputs) {
  // Each round has fewer free symbols than the one before.
  for (SizeAlgebra::Ties ties;;) {
    Flow flow(program, sizes, ties);
    WICK_ASSIGN_OR_RETURN(Execution execution, flow.Run(method, inputs));
    const size_t count = ties.size();
    ties.insert(flow.new_ties().begin(), flow.new_ties().end());
    if (ties.size() > count) continue;
    WICK_RETURN_IF_ERROR(flow.names().CheckGiven());
    return execution;
  }
}

}  // namespace wick::analysis
