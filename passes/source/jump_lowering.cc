#include "passes/source/jump_lowering.h"

#include <algorithm>
#include <type_traits>
#include <utility>
#include <vector>

#include "ir/syntax/jumps.h"
#include "ir/syntax/walk.h"
#include "passes/source/functions.h"
#include "passes/source/thunks.h"

namespace wick::source {

using namespace syntax;

namespace {

// Each jumping statement nests what follows it, and CPython takes 100 levels.
// So a block is cut into chunks that follow each other, with this many each.
constexpr int kJumpsPerChunk = 16;
// From this depth on, with one each.
constexpr int kCrowdedDepth = 24;

const TryFields* AsTry(const Stmt& statement) {
  const bool is_try = statement.Is<Try>() || statement.Is<TryStar>();
  return is_try ? static_cast<const TryFields*>(&statement) : nullptr;
}

// Whether code runs, and may raise, between a jump and its landing.
bool HasCleanup(const Stmt& statement) {
  const TryFields* attempt = AsTry(statement);
  return statement.Is<With>() || statement.Is<AsyncWith>() ||
         (attempt != nullptr && !attempt->finalbody.empty());
}

}  // namespace

bool JumpsInFinally(const Block& block) {
  return std::ranges::any_of(block, [](Stmt* statement) {
    const TryFields* attempt = AsTry(*statement);
    bool found = attempt != nullptr && JumpsOf(attempt->finalbody).leaves();
    ForEachBlock(*statement, [&](const Block& inner) {
      found = found || JumpsInFinally(inner);
    });
    return found;
  });
}

Expr* TrailingBreakTest(const Block& block) {
  const If* last = block.empty() ? nullptr : block.back()->As<If>();
  const bool only_breaks = last != nullptr && last->orelse.empty() &&
                           last->body.size() == 1 && last->body[0]->Is<Break>();
  return only_breaks ? last->test : nullptr;
}

JumpLowering::JumpLowering(Builder& builder, Kind kind, std::string result)
    : builder_(builder), kind_(kind), result_(std::move(result)) {}

std::string JumpLowering::Run(Block& body, bool is_tested_after) {
  std::string flag;
  Lower(body, {&flag, is_tested_after});
  return flag;
}

Stmt* JumpLowering::Unless(const std::string& flag, Block block) {
  const SourceRange range = block[0]->range;
  return builder_.New<If>(range, builder_.Not(builder_.Load(range, flag)),
                          std::move(block));
}

void JumpLowering::BreakOn(const std::string& flag, const Stmt& loop,
                           Block& body) {
  body.push_back(builder_.New<If>(loop.range, builder_.Load(loop.range, flag),
                                  Block{builder_.New<Break>(loop.range)}));
}

void JumpLowering::StopOn(const std::string& flag, While& loop) {
  const SourceRange range = loop.test->range;
  Expr* goes_on = builder_.Not(builder_.Load(range, flag));
  loop.test = ConstantTruth(*loop.test) == true
                  ? goes_on
                  : builder_.New<BoolOp>(range, BoolOperator::kAnd,
                                         std::vector{goes_on, loop.test});
}

bool JumpLowering::Jumps(const auto& code) const {
  const syntax::Jumps jumps = JumpsOf(code);
  return kind_ == Kind::kReturn  ? jumps.returns
         : kind_ == Kind::kBreak ? jumps.breaks
                                 : jumps.continues;
}

const std::string& JumpLowering::Flag(const Place& place) {
  if (place.flag->empty()) {
    *place.flag = builder_.FreshName(kind_ == Kind::kReturn  ? "returned"
                                     : kind_ == Kind::kBreak ? "broke"
                                                             : "continued");
  }
  return *place.flag;
}

void JumpLowering::Lower(Block& block, const Place& place) {
  const int limit = place.depth < kCrowdedDepth ? kJumpsPerChunk : 1;
  std::vector<Block> chunks(1);
  int jumps = 0;
  for (Stmt* statement : block) {
    if (jumps == limit) {
      chunks.emplace_back();
      jumps = 0;
    }
    chunks.back().push_back(statement);
    jumps += Jumps(*statement) ? 1 : 0;
  }
  block.clear();
  for (Block& chunk : chunks) {
    Place here = place;
    here.is_tested |= &chunk != &chunks.back();
    LowerChunk(chunk, here);
    if (&chunk == &chunks.front()) {
      block = std::move(chunk);
    } else {
      block.push_back(Unless(Flag(place), std::move(chunk)));
    }
  }
}

void JumpLowering::LowerChunk(Block& block, const Place& place) {
  const auto first = std::ranges::find_if(
      block, [this](const Stmt* statement) { return Jumps(*statement); });
  if (first == block.end()) return;
  Stmt& statement = **first;
  Block rest(first + 1, block.end());
  block.erase(first, block.end());

  if (auto* branch = statement.As<If>(); branch != nullptr && !rest.empty()) {
    Block* open_side = !CanFallThrough(branch->body)     ? &branch->orelse
                       : !CanFallThrough(branch->orelse) ? &branch->body
                                                         : nullptr;
    if (open_side != nullptr) {
      open_side->insert(open_side->end(), rest.begin(), rest.end());
      rest.clear();
    }
  }
  Place here = place;
  here.is_tested |= !rest.empty();
  LowerStatement(statement, here, block);
  // Even dead code stays: it can make a name local, or a function a generator.
  if (rest.empty()) return;
  Lower(rest, place.Nested());
  block.push_back(Unless(Flag(place), std::move(rest)));
}

void JumpLowering::LowerStatement(Stmt& statement, const Place& place,
                                  Block& out) {
  const SourceRange range = statement.range;
  if (statement.kind != kind_) {
    if (place.is_tested && place.may_be_caught && HasCleanup(statement)) {
      return LowerCancellable(statement, place, out);
    }
    LowerParts(statement, place);
    return out.push_back(&statement);
  }
  if (const auto* exit = statement.As<Return>()) {
    out.push_back(builder_.Assign(
        range, result_,
        exit->value != nullptr ? exit->value
                               : builder_.Literal(range, ConstantKind::kNone)));
  }
  if (place.is_tested)
    out.push_back(builder_.SetFlag(range, Flag(place), true));
  if (out.empty()) out.push_back(builder_.New<Pass>(range));
}

// If the cleanup raises, the jump never happens. So it sets a flag of its own,
// which counts only once the statement has completed.
void JumpLowering::LowerCancellable(Stmt& statement, const Place& place,
                                    Block& out) {
  const SourceRange range = statement.range;
  std::string pending;
  LowerParts(statement, {&pending, true, false, place.depth});
  out.insert(out.end(), {builder_.SetFlag(range, pending, false), &statement,
                         builder_.Assign(range, Flag(place),
                                         builder_.Load(range, pending))});
}

void JumpLowering::LowerLoop(auto& loop, const Place& place) {
  Lower(loop.orelse, place.Nested());
  if (kind_ != Kind::kReturn || !Jumps(loop.body)) return;
  Place inside = place.Nested(/*is_tested_too=*/true);
  Lower(loop.body, inside);
  auto* while_loop = loop.template As<While>();
  if (while_loop == nullptr || !CanBeThunk(*while_loop->test)) {
    return BreakOn(Flag(place), loop, loop.body);
  }
  StopOn(Flag(place), *while_loop);
  if (!loop.orelse.empty()) loop.orelse = {Unless(Flag(place), loop.orelse)};
}

void JumpLowering::LowerParts(Stmt& statement, const Place& place) {
  Dispatch(statement, [&]<typename T>(T& node) {
    if constexpr (std::is_base_of_v<TryFields, T>) {
      LowerTry(node, place);
    } else if constexpr (std::is_base_of_v<WithFields, T>) {
      LowerWith(node, place);
    } else if constexpr (std::is_base_of_v<ForFields, T> ||
                         std::is_same_v<T, While>) {
      LowerLoop(node, place);
    } else {
      ForEachBlock(statement,
                   [&](Block& block) { Lower(block, place.Nested()); });
    }
  });
}

void JumpLowering::LowerTry(TryFields& node, const Place& place) {
  const bool may_skip_else = !node.orelse.empty() && Jumps(node.body);
  Place inside = place.Nested(may_skip_else);
  inside.may_be_caught |= !node.handlers.empty();
  Lower(node.body, inside);
  for (ExceptHandler* handler : node.handlers) {
    Lower(handler->body, place.Nested());
  }
  Lower(node.orelse, place.Nested());
  if (may_skip_else) node.orelse = {Unless(Flag(place), node.orelse)};
}

void JumpLowering::LowerWith(WithFields& node, const Place& place) {
  if (node.items.size() > 1) {
    // The first item may swallow what the exit of a later one raises.
    WithFields* inner =
        node.Is<With>()
            ? builder_.New<With>(node.range)
            : static_cast<WithFields*>(builder_.New<AsyncWith>(node.range));
    inner->items.assign(node.items.begin() + 1, node.items.end());
    inner->body = std::exchange(node.body, {inner});
    node.items.resize(1);
  }
  Place inside = place.Nested();
  inside.may_be_caught = true;
  Lower(node.body, inside);
}

}  // namespace wick::source
