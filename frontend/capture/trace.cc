#include "frontend/capture/trace.h"

#include <stdexcept>
#include <utility>

#include "absl/strings/str_cat.h"
#include "frontend/capture/candidates.h"
#include "ir/diagnostic.h"
#include "ir/module_calls.h"

namespace wick::capture {

using ir::Operand;
using ir::Primitive;
using ir::SizeExpr;

namespace {

bool IsInside(const ir::Value& value, const ir::Node* node) {
  const ir::Node* owner = value.region().owner();
  while (owner != nullptr && owner != node) owner = owner->parent().owner();
  return owner != nullptr;
}

// The same type of number, for which any arithmetic is defined.
Operand OneLike(const Operand& number) {
  return number.As<double>() ? Operand(1.0) : Operand(1);
}

}  // namespace

Trace::Trace(ir::Function& function, Locate locate, Ask ask)
    : function_(function),
      locate_(std::move(locate)),
      ask_(std::move(ask)),
      path_(std::make_shared<Path>()) {
  path_->region = &function.body();
}

ir::Node* Trace::Append(ir::NodeKind kind, std::string name,
                        std::vector<Operand> operands) {
  ir::Node* node =
      path_->region->Append(kind, std::move(name), std::move(operands));
  node->origin = Here();
  return node;
}

ir::Node* Trace::AppendParam(std::string weight) {
  ir::Node* node = Append(ir::NodeKind::kParam, std::move(weight), {});
  while (ir::Node* owner = node->parent().owner()) node->MoveBefore(*owner);
  return node;
}

ir::ModuleCall& Trace::EnterModule(const std::string& path) {
  ir::ModuleCall& call = function_.calls.emplace_back();
  call.path = path;
  call.parent = call_;
  call.metadata[ir::call_note::kAnySizes] = true;
  outer_calls_.push_back(std::exchange(call_, &call));
  return call;
}

ir::ModuleCall& Trace::ExitModule() {
  ir::ModuleCall& call = *std::exchange(call_, outer_calls_.back());
  outer_calls_.pop_back();
  return call;
}

void Trace::NoteNumberUse() const {
  if (call_ != nullptr && std::exchange(noted_call_, call_) != call_)
    call_->metadata.erase(ir::call_note::kAnySizes);
}

const std::shared_ptr<Path>& Trace::BeginPath(ir::Region& region, int tag) {
  auto path = std::make_shared<Path>();
  path->region = &region;
  path->tag = tag;
  path->is_logged = path_->is_logged;
  path->is_supposed = path_->is_supposed;
  path->facts_mark = facts_.Mark();
  path->symbols_mark = symbols_.Mark();
  path->first_symbol = symbols_.count();
  path->first_call = function_.calls.size();
  path->outer = std::exchange(path_, path);
  return path_;
}

void Trace::EndPath() {
  facts_.RollBack(path_->facts_mark);
  symbols_.RollBack(path_->symbols_mark);
  for (const std::string& key : path_->cached_ints) ints_.erase(key);
  path_->end_call = function_.calls.size();
  path_->state = Path::State::kClosed;
  path_ = std::shared_ptr(path_->outer);
}

void Trace::RequireVisible(const Path& origin, const Path& viewer) {
  if (origin.Owner().state == Path::State::kOpen || viewer.Sees(origin)) return;
  escapes_.insert(origin.Owner().tag);
  Refuse("a value from a branch or a loop is used outside it",
         "it was kept where capture cannot follow, as in a library's cache",
         "hand it on through a variable or an attribute");
}

SizeExpr Trace::SizeFor(const SizeExpr& guess, int64_t example) {
  return symbols_.Evaluate(guess) == example ? guess
                                             : symbols_.AddSymbol(example);
}

ir::Type Trace::TypeFor(const Operand& example) {
  if (const auto* number = example.As<int64_t>()) {
    return ir::Type::Int(symbols_.AddSymbol(*number));
  }
  return *ir::TypeOf(example);
}

void Trace::Learn(const Operand& number, const Operand& value) {
  const size_t mark = facts_.Mark();
  facts_.Assume(number, value);
  if (path_->is_supposed) symbols_.Satisfy(facts_, mark);
}

void Trace::LearnAtLeast(const SizeExpr& number, int64_t low) {
  Learn(ir::Type::Tensor({}, {number - low}));
}

Number Trace::Present(const Number& number) const {
  if (!path_->is_supposed) return number;
  const std::optional<int64_t> value =
      symbols_.Evaluate(IntValueOf(number.operand));
  return {number.operand, value ? *value : number.example};
}

Number Trace::IntFor(const SizeExpr& expression, Primitive primitive,
                     std::vector<Operand> operands, int64_t example) {
  if (expression.constant()) return Number::Constant(expression.offset());
  const std::string key = expression.ToString();
  ir::Value*& value = ints_[key];
  if (value == nullptr) {
    value = Append(ir::NodeKind::kPrimitive, std::string(NameOf(primitive)),
                   std::move(operands))
                ->AddResult(ir::Type::Int(expression));
    path_->cached_ints.push_back(key);
  }
  return Present({value, example});
}

Number Trace::SizeOf(ir::Value* tensor, int dim, int64_t example) {
  NoteNumberUse();
  return IntFor(tensor->type().sizes()[dim], Primitive::kSize, {tensor, dim},
                example);
}

Number Trace::Query(Primitive primitive, std::vector<Operand> operands,
                    const Operand& example) {
  ir::Node* node = Append(ir::NodeKind::kPrimitive,
                          std::string(NameOf(primitive)), std::move(operands));
  return {node->AddResult(TypeFor(example)), example};
}

Number Trace::Apply(Primitive primitive, const Number& a, const Number& b) {
  NoteNumberUse();
  std::vector<Operand> operands = {a.operand};
  if (ir::ArityOf(primitive) == 2) operands.push_back(b.operand);
  const bool is_constant = Operand(operands).is_constant();
  absl::StatusOr<Operand> example =
      ir::Evaluate(primitive, a.example, b.example);
  if (!example.ok() && path_->is_supposed && !is_constant) {
    example = ir::Evaluate(primitive, OneLike(a.example), OneLike(b.example));
  }
  if (!example.ok()) {
    NoteError(example.status().message());
    throw std::domain_error(std::string(example.status().message()));
  }
  if (is_constant) return Number::Constant(*example);
  const SizeExpr values[] = {IntValueOf(operands.front()),
                             IntValueOf(operands.back())};
  if (const auto* number = example->As<int64_t>()) {
    return IntFor(SizeFor(ir::Evaluate(primitive, values), *number), primitive,
                  std::move(operands), *number);
  }
  if (ir::IsComparison(primitive)) {
    const std::optional<bool> holds =
        facts_.Decide(primitive, values[0], values[1]);
    if (holds && (path_->is_supposed || *example == *holds)) {
      return Number::Constant(*holds);
    }
  }
  return Query(primitive, std::move(operands), *example);
}

Operand Trace::Simplest(const Number& number) const {
  NoteNumberUse();
  const std::optional<Operand> known = facts_.Decide(number.operand);
  return known && (path_->is_supposed || *known == number.example)
             ? *known
             : number.operand;
}

std::optional<int> Trace::LoopThatVaries(const ir::Value& value) const {
  const SizeExpr& number = value.type().int_value();
  for (const Path* path = path_.get(); path != nullptr;
       path = path->outer.get()) {
    if (path->is_loop_head &&
        (number.is_known()
             ? SymbolValues::IsNewerThan(number, path->first_symbol)
             : IsInside(value, path->region->owner()))) {
      return path->tag;
    }
  }
  return std::nullopt;
}

Operand Trace::Fix(const Number& number) {
  if (Operand known = Simplest(number); known.is_constant()) return known;
  if (!number.example.As<bool>()) {
    // One of a few numbers is told by truths, each of which can be explored.
    const std::vector<Operand> candidates =
        CandidatesFor(number.operand, facts_);
    for (const Operand& candidate : candidates) {
      if (&candidate == &candidates.back() ||
          Fix(Apply(Primitive::kEq, Present(number),
                    Number::Constant(candidate))) == true) {
        return Guard(number, {candidate});
      }
    }
  }
  return Guard(number,
               ask_({number.example, LoopThatVaries(*number.operand.value())}));
}

Operand Trace::Guard(const Number& number, const Answer& answer) {
  if (facts_.Decide(number.operand) == answer.value) return answer.value;
  ir::Node* guard = Append(ir::NodeKind::kGuard, ir::Describe(number.operand),
                           {number.operand, answer.value});
  if (!answer.reason.empty()) guard->metadata["reason"] = answer.reason;
  path_->is_supposed |= answer.value != number.example;
  Learn(number.operand, answer.value);
  return answer.value;
}

void Trace::NoteCountCheck(ir::Node* check, int64_t count) {
  NoteNumberUse();
  const Answer answer = ask_(
      {count, check ? LoopThatVaries(*check->operand(0).value()) : std::nullopt,
       true});
  if (check != nullptr && !answer.reason.empty())
    check->metadata["reason"] = answer.reason;
}

void Trace::Refuse(std::string_view what, std::string_view why,
                   std::string_view fix) {
  const std::string message = ir::Diagnostic(what, Here(), why, fix);
  path_->refusal.Update(absl::UnimplementedError(message));
  throw std::runtime_error(message);
}

void Trace::NoteError(std::string_view message) {
  path_->caught_error.Update(absl::UnimplementedError(ir::Diagnostic(
      "the model catches an error on the example", Here(),
      absl::StrCat(message,
                   "; a program cannot tell which other inputs would raise it"),
      "capture with an example that raises nothing")));
}

}  // namespace wick::capture
