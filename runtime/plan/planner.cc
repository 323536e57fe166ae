#include "runtime/plan/planner.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "runtime/plan/arena.h"
#include "runtime/plan/fusion.h"
#include "runtime/plan/threads.h"

namespace wick::plan {
namespace {

// These bound a plan's memory. A long loop becomes several plans.
constexpr size_t kMostWork = 4096;
constexpr int kMostLines = 1 << 15;

using Symbols = std::vector<Symbol>;

// The interpreter checks this of each result, since Python may have relied on
// it.
bool IsOfType(const Symbol& symbol, const ir::Type& type) {
  if (const auto* items = symbol.As<Symbol::List>()) {
    return type.kind() == ir::Type::Kind::kList &&
           std::ranges::all_of(*items, [&](const Symbol& item) {
             const ir::Type& element = type.elements()[0];
             return element.kind() == ir::Type::Kind::kAnyTensor ||
                    IsOfType(item, element);
           });
  }
  const View* view = symbol.As<View>();

  return view && type.is_tensor() && view->dtype == type.dtype() &&
         view->rank() == type.rank() && type.device() == "cpu";
}

class Planner {
 public:
  Planner(absl::FunctionRef<Symbol(int)> look, PackedWeights& packed)
      : look_(look), builder_(packed) {}

  Plan Make(std::span<const Line> lines, int start) {
    // The plan ends with its last work. Following more lines would only tie it
    // to numbers, such as a loop's counter, that no step depends on.
    size_t work = 0, inputs = 0, buffers = 0;
    plan_.next = start;
    int next = start;
    for (int count = 0; next < std::ssize(lines) && count < kMostLines &&
                        work < kMostWork && Follow(lines[next], next);
         ++count) {
      if (builder_.work.size() == work) continue;
      work = builder_.work.size();
      inputs = plan_.inputs.size();
      buffers = builder_.buffers.size();
      plan_.next = next;
      undo_.clear();
    }
    if (work == 0) return std::move(plan_);
    builder_.work.resize(work);
    builder_.buffers.resize(buffers);
    plan_.inputs.resize(inputs);
    for (; !undo_.empty(); undo_.pop_back()) {
      auto& [slot, before] = undo_.back();
      frame_[slot] = std::move(before);
    }
    return Finish();
  }

 private:
  Plan Finish() {
    plan_.buffers = std::move(builder_.buffers);
    for (auto& [slot, symbol] : frame_) {
      if (symbol.As<Slot>() && symbol.As<Slot>()->number == slot) continue;
      MarkResults(symbol);
      plan_.outputs.emplace_back(slot, std::move(symbol));
    }
    plan_.steps = Fuse(std::move(builder_.work), plan_.buffers);
    plan_.arena = PlaceBuffers(plan_.steps, plan_.buffers);
    for (const Step& step : plan_.steps) {
      plan_.scratch = std::max(plan_.scratch, RoundUp(step.scratch, 16));
    }
    return std::move(plan_);
  }

  void MarkResults(const Symbol& symbol) {
    if (const auto* items = symbol.As<Symbol::List>()) {
      for (const Symbol& item : *items) MarkResults(item);
    } else if (const View* view = symbol.As<View>()) {
      Buffer::Kind& kind = plan_.buffers[view->address.buffer].kind;
      if (kind == Buffer::Kind::kInner) kind = Buffer::Kind::kResult;
    }
  }

  // Puts what the plan has stored in the place of slots.
  Symbol Fetch(const Symbol& operand) const {
    if (const Slot* slot = operand.As<Slot>()) {
      const auto found = frame_.find(slot->number);
      return found == frame_.end() ? operand : found->second;
    }
    const auto* items = operand.As<Symbol::List>();
    if (items == nullptr) return operand;
    Symbols fetched;
    fetched.reserve(items->size());
    for (const Symbol& item : *items) fetched.push_back(Fetch(item));
    return fetched;
  }

  // Leaves only constants, views and lists. The plan depends on each slot that
  // this looks into.
  bool Examine(Symbol& symbol) {
    if (const Slot* slot = symbol.As<Slot>()) {
      const int number = slot->number;
      const auto [entry, is_new] =
          seen_.try_emplace(number, plan_.inputs.size());
      if (is_new) {
        Symbol seen = look_(number);
        if (const View* view = seen.As<View>()) {
          seen = builder_.Adopt(*view, {Buffer::Kind::kInput, number});
        }
        plan_.inputs.emplace_back(number, std::move(seen));
      }
      symbol = plan_.inputs[entry->second].second;
    } else if (const auto* pointer = symbol.As<const Weight*>()) {
      const Weight& weight = **pointer;
      if (weight.data == nullptr) return false;
      symbol = builder_.Adopt(
          weight.view, {Buffer::Kind::kWeight, weight.number, weight.data});
    } else if (auto* items = symbol.list()) {
      return ExamineAll(*items);
    }
    return static_cast<bool>(symbol);
  }

  bool ExamineAll(Symbols& symbols) {
    return std::ranges::all_of(symbols,
                               [&](Symbol& symbol) { return Examine(symbol); });
  }

  void Store(int slot, Symbol symbol) {
    Symbol& place = frame_.try_emplace(slot, Slot{slot}).first->second;
    undo_.emplace_back(slot, std::exchange(place, std::move(symbol)));
  }

  // Returns false, with the frame as it was, if the line is beyond a plan.
  bool Follow(const Line& line, int& next) {
    using enum Line::Kind;
    if (line.kind == kStop) return false;
    Symbols& stack = stack_;
    stack.clear();
    for (const Symbol& operand : line.operands) stack.push_back(Fetch(operand));
    bool jumps = line.kind == kJump;
    if (line.kind == kPrimitive) {
      if (!RunPrimitive(*line.node, stack)) return false;
    } else if (line.kind != kMove && !ExamineAll(stack)) {
      return false;
    } else if (line.kind == kOperator) {
      Symbol result = line.rule->plan(builder_, stack);
      if (!IsOfType(result, line.node->result()->type())) return false;
      stack[0] = std::move(result);
    } else if (line.kind == kGuard) {
      const auto* found = stack[0].As<ir::Operand>();
      if (found == nullptr || *found != line.node->operand(1)) return false;
    } else if (line.kind == kJumpUnless) {
      if (!stack[0].Constant<bool>()) return false;
      jumps = !stack[0].flag();
    }
    for (int slot : line.releases) Store(slot, {});
    for (size_t i = 0; i < line.results.size(); ++i) {
      if (line.results[i] >= 0) Store(line.results[i], std::move(stack[i]));
    }
    next = jumps ? line.target : next + 1;
    return true;
  }

  bool RunPrimitive(const ir::Node& node, Symbols& stack) {
    using enum ir::Primitive;
    const ir::Primitive primitive = *node.primitive();
    if (primitive == kSame) return true;
    if (primitive == kList) {
      Symbol list = std::exchange(stack, {});
      stack.push_back(std::move(list));
      return true;
    }
    if (stack.empty() || !ExamineAll(stack)) return false;
    if (primitive == kUnpack) {
      const auto* items = stack[0].As<Symbol::List>();
      if (!items || items->size() != node.results().size()) return false;
      stack = Symbols(*items);
      return true;
    }
    stack[0] = Evaluate(primitive, stack.front(), stack.back());
    return static_cast<bool>(stack[0]);
  }

  static Symbol Evaluate(ir::Primitive primitive, const Symbol& a,
                         const Symbol& b) {
    using enum ir::Primitive;
    const auto* index = b.Constant<int64_t>();
    if (const View* view = a.As<View>()) {
      const auto dim = index ? view->Wrap(*index) : std::nullopt;
      return primitive == kSize && dim ? ir::Operand(view->sizes[*dim])
                                       : Symbol();
    }
    if (const auto* items = a.As<Symbol::List>()) {
      const int64_t size = std::ssize(*items);
      if (primitive == kLen) return ir::Operand(size);
      if (primitive != kGet || !index || *index < -size || *index >= size)
        return {};
      return (*items)[*index < 0 ? *index + size : *index];
    }
    if (!ir::IsArithmetic(primitive) || !b.As<ir::Operand>()) return {};
    absl::StatusOr<ir::Operand> result =
        ir::Evaluate(primitive, *a.As<ir::Operand>(), *b.As<ir::Operand>());
    return result.ok() ? Symbol(*std::move(result)) : Symbol();
  }

  absl::FunctionRef<Symbol(int)> look_;
  Builder builder_;
  Plan plan_;
  Symbols stack_;
  absl::flat_hash_map<int, Symbol>
      frame_;                              // The slots that lines have changed.
  absl::flat_hash_map<int, size_t> seen_;  // From a slot to its input.
  std::vector<std::pair<int, Symbol>> undo_;
};

}  // namespace

Plan MakePlan(std::span<const Line> lines, int start,
              absl::FunctionRef<Symbol(int)> look, PackedWeights& packed) {
  return Planner(look, packed).Make(lines, start);
}

}  // namespace wick::plan
