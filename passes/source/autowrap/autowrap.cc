#include "passes/source/autowrap/autowrap.h"

#include <algorithm>
#include <type_traits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "ir/syntax/jumps.h"
#include "ir/syntax/walk.h"
#include "passes/manager/registry.h"
#include "passes/source/autowrap/piece_finder.h"
#include "passes/source/autowrap/variables.h"
#include "passes/source/builder.h"
#include "passes/source/functions.h"

namespace wick {
namespace {

using namespace syntax;
using pieces::Piece;
using pieces::Variables;

SourceRange StartOf(const SourceRange& range) {
  return {range.line, range.column, range.line, range.column};
}

const std::vector<Expr*>* ItemsOf(const Expr& target) {
  if (const auto* tuple = target.As<Tuple>()) return &tuple->elts;
  return target.Is<List>() ? &target.As<List>()->elts : nullptr;
}

// Each call of the watcher has the range of what to wrap if that call fails.
class Rewriter {
 public:
  Rewriter(source::Builder& builder, const AutowrapOptions& options,
           pieces::Pieces found)
      : builder_(builder), options_(options), pieces_(std::move(found)) {}

  absl::StatusOr<bool> Run() {
    for (Stmt* statement : Block(builder_.root().body)) {
      FindFunctions(*statement);
    }
    WICK_RETURN_IF_ERROR(status_);
    return changed_;
  }

 private:
  struct Place {
    const Variables* variables = nullptr;
    const Stmt* statement = nullptr;
    const Stmt* outer_loop = nullptr;
    const Stmt* inner_loop = nullptr;
  };

  void Refuse(const Node& node, std::string_view what) {
    status_.Update(absl::InvalidArgumentError(
        absl::StrCat("line ", node.range.line, " ", what)));
  }

  void FindFunctions(Node& node) {
    if (!node.Is<FunctionDef>() && !node.Is<Lambda>()) {
      if (node.Is<AsyncFunctionDef>()) return Refuse(node, "is asynchronous");
      return ForEachChild(node, [this](Node& child) { FindFunctions(child); });
    }
    if (source::InspectsItsFrame(node)) {
      return Refuse(node, "defines a function that inspects its frame");
    }
    SpellOutSuper(node, "");
    if (auto* function = node.As<FunctionDef>()) return Enter(*function);
    Enter(*node.As<Lambda>());
  }

  // Neither a piece nor the watcher has the frame that `super()` looks into.
  void SpellOutSuper(Node& node, std::string self) {
    Dispatch(node, [&]<typename T>(T& typed) {
      if constexpr (std::is_same_v<T, FunctionDef> ||
                    std::is_same_v<T, Lambda>) {
        const Arguments& parameters = *typed.args;
        const bool has_self =
            !parameters.posonlyargs.empty() || !parameters.args.empty();
        self = has_self ? ParameterNames(parameters)[0] : "";
      } else if constexpr (std::is_same_v<T, Call>) {
        const auto* name = typed.func->template As<Name>();
        if (name && name->id == "super" && typed.args.empty() &&
            !self.empty() && !builder_.IsShadowed("super")) {
          typed.args = {builder_.Load(node.range, "__class__"),
                        builder_.Load(node.range, self)};
        }
      }
    });
    ForEachChild(node, [&](Node& child) { SpellOutSuper(child, self); });
  }

  void Enter(FunctionDef& function) {
    source::HoistDeclarations(builder_, function);
    const Variables variables(function);
    const Place outer = std::exchange(place_, {&variables});
    Rewrite(function.body);
    place_ = outer;
  }

  void Enter(Lambda& function) {
    const Variables variables(function);
    const Place outer = std::exchange(place_, {&variables});
    Rewrite(function.body);
    place_ = outer;
  }

  Call* Watch(const SourceRange& range, std::string_view method,
              std::vector<Expr*> args) {
    changed_ = true;
    Expr* watcher = builder_.CallOperator(StartOf(range), "watcher", {});
    // CPython would put the call on the last line of a longer attribute.
    Expr* called =
        builder_.New<Attribute>(StartOf(range), watcher, std::string(method));
    return builder_.New<Call>(range, called, std::move(args));
  }

  Expr* Text(const SourceRange& range, std::string_view text) {
    return builder_.New<Constant>(range, ConstantKind::kStr,
                                  absl::StrCat("'", text, "'"));
  }

  // Pieces.

  std::vector<Expr*> TakeHead(Node& node, const Piece& piece,
                              std::vector<std::string>& parameters) {
    Expr** head = piece.is_whole ? nullptr : pieces::HeadOf(node);
    if (head == nullptr) return {};
    parameters.push_back(builder_.FreshName("head"));
    return {std::exchange(*head, builder_.Load((*head)->range, parameters[0]))};
  }

  void AddNames(Call& call, std::string keyword, const NameSet& names) {
    if (names.empty()) return;
    auto* tuple = builder_.New<Tuple>(call.range);
    for (const std::string& name : names) {
      tuple->elts.push_back(builder_.Load(call.range, name));
    }
    call.keywords.push_back(builder_.New<Keyword>(
        call.range, std::move(keyword), builder_.Thunk(tuple)));
  }

  void RefuseStaleClosures(const Node& code, const SourceRange& from) {
    if (place_.variables->MakesStaleClosure(
            code, place_.outer_loop ? place_.outer_loop->range : from)) {
      Refuse(code, "makes a closure over a variable that changes later");
    }
  }

  Expr* Wrap(Expr& expr, const Piece& piece) {
    std::vector<std::string> parameters;
    std::vector<Expr*> args = TakeHead(expr, piece, parameters);
    RefuseStaleClosures(
        expr, place_.statement ? place_.statement->range : SourceRange());
    Rewrite(args);
    args.insert(args.begin(), builder_.Thunk(&expr, parameters));
    Call* call = Watch(expr.range, "value_of", std::move(args));
    NameSet changed = pieces::MayChangeContainers(expr);
    RemoveAll(changed, {parameters.begin(), parameters.end()});
    AddNames(*call, "changed", Intersection(changed, UsedNames(expr)));
    return call;
  }

  static NameSet UsedNames(const auto& code) {
    NameUses uses = NamesOf(code);
    AddAll(uses.read, uses.captured);
    return uses.read;
  }

  void Wrap(Block body, const Piece& piece, Block& out) {
    const SourceRange range = body.front()->range, last = body.back()->range;
    const bool returns = piece.extent == Piece::Extent::kUntilReturn;
    const bool ends_turn = piece.extent == Piece::Extent::kUntilNextTurn;
    std::vector<std::string> parameters;
    std::vector<Expr*> args = TakeHead(*body.front(), piece, parameters);
    const pieces::Exchange exchange = place_.variables->ExchangeOf(
        body, ends_turn ? place_.inner_loop : nullptr,
        args.empty() ? NameSet() : NamesOf(*args[0]).assigned);
    NameSet changed;
    for (const Stmt* statement : body) {
      if (!returns) {
        RefuseStaleClosures(*statement, {last.end_line, last.end_column});
      }
      AddAll(changed, pieces::MayChangeContainers(*statement));
    }
    RemoveAll(changed, {parameters.begin(), parameters.end()});
    changed = Intersection(changed, UsedNames(body));
    AddAll(changed, exchange.outputs);

    if (ends_turn) body = {OneTurnOf(range, std::move(body))};
    Declare(exchange, range, body, out);
    const std::string name = builder_.FreshName("piece");
    out.push_back(builder_.Def(range, name, parameters, std::move(body)));
    Rewrite(args);
    args.insert(args.begin(), builder_.Load(range, name));
    Call* call =
        Watch(range, returns ? "value_of" : "statements", std::move(args));
    AddNames(*call, "changed", changed);
    AddNames(*call, "unneeded", exchange.unneeded);
    AddNames(*call, "outputs", exchange.outputs);
    AddNames(*call, "unsure", exchange.unsure);
    if (returns) return out.push_back(builder_.New<Return>(range, call));
    out.push_back(builder_.New<ExprStmt>(range, call));
  }

  // A loop for the `continue` in `body` to belong to.
  Stmt* OneTurnOf(const SourceRange& range, Block body) {
    Expr* once = builder_.New<Tuple>(
        range, std::vector{builder_.Literal(range, ConstantKind::kNone)});
    Expr* target =
        builder_.New<Name>(range, builder_.FreshName("turn"), Context::kStore);
    return builder_.New<For>(range, target, once, std::move(body));
  }

  // Lets a piece's `body` assign to the variables of the function in `out`.
  void Declare(const pieces::Exchange& exchange, const SourceRange& range,
               Block& body, Block& out) {
    source::RewriteStatements(body, [&](Stmt& statement, Block&) {
      // A name in parentheses may be annotated although it is not local.
      if (auto* annotated = statement.As<AnnAssign>())
        annotated->simple = false;
      return false;
    });
    auto listed = [](const NameSet& names) {
      return std::vector(names.begin(), names.end());
    };
    if (!exchange.shared.empty()) {
      body.insert(body.begin(),
                  builder_.New<Nonlocal>(range, listed(exchange.shared)));
    }
    if (!exchange.globals.empty()) {
      body.insert(body.begin(),
                  builder_.New<Global>(range, listed(exchange.globals)));
    }
    for (const std::string& name : exchange.unbound) {
      out.push_back(builder_.New<AnnAssign>(
          range, builder_.New<Name>(range, name, Context::kStore),
          builder_.Literal(range, ConstantKind::kEllipsis)));
    }
  }

  // Statements.

  void Rewrite(Block& block) {
    Block out;
    for (auto next = block.begin(); next != block.end();) {
      const auto first = next++;
      place_.statement = *first;
      const auto piece = pieces_.find(*first);
      if (piece == pieces_.end()) {
        out.push_back(Dispatch(**first, [this]<typename T>(T& typed) -> Stmt* {
          if constexpr (std::is_base_of_v<Stmt, T>) return Rewritten(typed);
          return nullptr;
        }));
        continue;
      }
      if (piece->second.extent != Piece::Extent::kNode) next = block.end();
      Wrap(Block(first, next), piece->second, out);
    }
    block = std::move(out);
  }

  void RewriteParts(Node& node) {
    RewriteChildren(
        node, [this](Expr& child) { return Rewritten(child); },
        [this](Block& block) { Rewrite(block); });
  }

  Stmt* Rewritten(Stmt& node) {
    if (node.Is<ClassDef>() || node.Is<AsyncFunctionDef>() ||
        node.Is<TypeAlias>()) {
      Refuse(node, "defines a type or an asynchronous function");
    } else {
      RewriteParts(node);
    }
    return &node;
  }

  Stmt* Rewritten(FunctionDef& node) {
    for (Expr*& decorator : node.decorator_list) {
      decorator = Watch(node.range, "callee", {Rewritten(*decorator)});
    }
    Rewrite(node.args->defaults);
    Rewrite(node.args->kw_defaults);
    Enter(node);
    return &node;
  }

  // None for a target that takes one item, and `...` for a starred one.
  Expr* ShapeOf(const Expr& target) {
    const std::vector<Expr*>* items = ItemsOf(target);
    if (items == nullptr) {
      return builder_.Literal(target.range, target.Is<Starred>()
                                                ? ConstantKind::kEllipsis
                                                : ConstantKind::kNone);
    }
    auto* shape = builder_.New<Tuple>(target.range);
    for (const Expr* item : *items) shape->elts.push_back(ShapeOf(*item));
    return shape;
  }

  Stmt* Rewritten(Assign& node) {
    Rewrite(node.value);
    if (node.targets.size() == 1 && ItemsOf(*node.targets[0])) {
      node.value = Watch(node.range, "unpacked",
                         {node.value, ShapeOf(*node.targets[0])});
    } else if (std::ranges::any_of(node.targets, [](const Expr* target) {
                 return ItemsOf(*target) != nullptr;
               })) {
      node.value = Watch(node.range, "plain", {node.value});
    }
    Rewrite(node.targets);
    return &node;
  }

  Stmt* Rewritten(AnnAssign& node) {
    Rewrite(node.value);
    Rewrite(node.target);
    return &node;
  }

  Stmt* Rewritten(AugAssign& node) {
    Expr* op = Text(node.range, absl::StrCat(Spelling(node.op), "="));
    Rewrite(node.value);
    if (const auto* name = node.target->As<Name>()) {
      Expr* old = builder_.Load(name->range, name->id);
      return builder_.Assign(node.range, name->id,
                             Watch(node.range, "apply", {op, old, node.value}));
    }
    auto* item = node.target->As<Subscript>();
    Expr*& owner = item ? item->value : node.target->As<Attribute>()->value;
    owner = Watch(node.range, "updating", {Rewritten(*owner), op});
    if (item != nullptr) Rewrite(item->slice);
    node.op = BinaryOperator::kAdd;  // What `updating` gives applies `op`.
    return &node;
  }

  Stmt* Rewritten(If& node) {
    RewriteTest(node.test, node.range);
    Rewrite(node.body);
    Rewrite(node.orelse);
    return &node;
  }

  Stmt* Rewritten(Assert& node) {
    RewriteTest(node.test, node.range);
    Rewrite(node.msg);
    return &node;
  }

  void RewriteLoopBlocks(auto& loop) {
    const Place outer = place_;
    place_.inner_loop = &loop;
    if (place_.outer_loop == nullptr) place_.outer_loop = &loop;
    Rewrite(loop.body);
    place_ = outer;
    Rewrite(loop.orelse);
  }

  Stmt* Rewritten(While& node) {
    RewriteTest(node.test, node.range);
    RewriteLoopBlocks(node);
    return &node;
  }

  void RewriteIteration(auto& clause, const SourceRange& range) {
    std::vector<Expr*> args = {Rewritten(*clause.iter)};
    if (ItemsOf(*clause.target)) args.push_back(ShapeOf(*clause.target));
    clause.iter = Watch(range, "each", std::move(args));
    Rewrite(clause.target);
  }

  Stmt* Rewritten(For& node) {
    RewriteIteration(node, node.range);
    RewriteLoopBlocks(node);
    return &node;
  }

  Stmt* Rewritten(With& node) {
    for (WithItem* item : node.items) {
      item->context_expr =
          Watch(node.range, "manager", {Rewritten(*item->context_expr)});
      Rewrite(item->optional_vars);
    }
    Rewrite(node.body);
    return &node;
  }

  Stmt* Rewritten(Match& node) {
    node.subject = Watch(node.range, "plain", {Rewritten(*node.subject)});
    for (MatchCase* arm : node.cases) {
      if (arm->guard != nullptr) RewriteTest(arm->guard, node.range);
      Rewrite(arm->body);
    }
    return &node;
  }

  template <std::derived_from<TryFields> T>
  Stmt* Rewritten(T& node) {
    // A jump in a `finally` drops the exception, wherever that came from.
    const bool cancels = JumpsOf(node.finalbody).leaves();
    RewriteParts(node);
    if (cancels || !node.handlers.empty()) Attempt(node.range, node.body);
    if (!cancels) return &node;
    for (ExceptHandler* handler : node.handlers) {
      Attempt(node.range, handler->body);
    }
    if (!node.orelse.empty()) Attempt(node.range, node.orelse);
    return &node;
  }

  void Attempt(const SourceRange& range, Block& block) {
    auto* item = builder_.New<WithItem>(range, Watch(range, "attempt", {}));
    block = {builder_.New<With>(range, std::vector{item}, std::move(block))};
  }

  // Expressions.

  void Rewrite(Expr*& expr) {
    if (expr != nullptr) expr = Rewritten(*expr);
  }

  void Rewrite(std::vector<Expr*>& exprs) {
    for (Expr*& expr : exprs) Rewrite(expr);
  }

  // `range` is that of what the test decides.
  void RewriteTest(Expr*& test, const SourceRange& range) {
    auto* logic = test->As<BoolOp>();
    auto* unary = test->As<UnaryOp>();
    if (logic != nullptr && !pieces_.contains(test)) {
      for (Expr*& operand : logic->values) RewriteTest(operand, range);
    } else if (unary != nullptr && unary->op == UnaryOperator::kNot &&
               !pieces_.contains(test)) {
      RewriteTest(unary->operand, range);
    } else {
      test = Watch(range, "truth", {Rewritten(*test)});
    }
  }

  Expr* Rewritten(Expr& expr) {
    const auto piece = pieces_.find(&expr);
    if (piece != pieces_.end()) return Wrap(expr, piece->second);
    return Dispatch(expr, [&]<typename T>(T& typed) -> Expr* {
      if constexpr (requires { Watched(typed); }) return Watched(typed);
      RewriteParts(expr);
      return &expr;
    });
  }

  Expr* Watched(Lambda& node) {
    Rewrite(node.args->defaults);
    Rewrite(node.args->kw_defaults);
    Enter(node);
    return &node;
  }

  Expr* Watched(IfExp& node) {
    RewriteTest(node.test, node.range);
    Rewrite(node.body);
    Rewrite(node.orelse);
    return &node;
  }

  Expr* Watched(BoolOp& node) {
    Rewrite(node.values);
    for (size_t i = 0; i + 1 < node.values.size(); ++i) {
      node.values[i] = Watch(node.range, "truth", {node.values[i]});
    }
    return &node;
  }

  Expr* Apply(const Node& node, std::string_view op, std::vector<Expr*> args) {
    Rewrite(args);
    args.insert(args.begin(), Text(node.range, op));
    return Watch(node.range, "apply", std::move(args));
  }

  Expr* Watched(UnaryOp& node) {
    if (node.operand->Is<Constant>()) return &node;
    return Apply(node, Spelling(node.op), {node.operand});
  }

  Expr* Watched(BinOp& node) {
    return Apply(node, Spelling(node.op), {node.left, node.right});
  }

  Expr* Plain(const Node& whole, Expr& part) {
    if (part.Is<Constant>()) return &part;
    return Watch(whole.range, "plain", {Rewritten(part)});
  }

  Expr* Watched(Compare& node) {
    if (node.ops.size() == 1) {
      return Apply(node, Spelling(node.ops[0]),
                   {node.left, node.comparators[0]});
    }
    node.left = Plain(node, *node.left);
    for (Expr*& operand : node.comparators) operand = Plain(node, *operand);
    return &node;
  }

  Expr* Watched(Attribute& node) {
    node.value = Watch(node.range, "parts", {Rewritten(*node.value)});
    return &node;
  }

  Expr* Watched(Subscript& node) {
    node.value = Watch(node.range, "parts", {Rewritten(*node.value)});
    Rewrite(node.slice);
    return &node;
  }

  Expr* Watched(Starred& node) {
    Rewrite(node.value);
    if (node.ctx == Context::kLoad) {
      node.value = Watch(node.range, "each", {node.value});
    }
    return &node;
  }

  Expr* Watched(YieldFrom& node) {
    node.value = Watch(node.range, "each", {Rewritten(*node.value)});
    return &node;
  }

  Expr* Watched(Call& node) {
    auto* member = node.func->As<Attribute>();
    const auto* name = node.func->As<Name>();
    const bool is_ignored =
        (member || name) &&
        std::ranges::count(options_.ignore(),
                           member ? member->attr : name->id) > 0;
    if (member != nullptr && !pieces_.contains(member)) {
      member->value =
          Watch(member->range, "methods", {Rewritten(*member->value)});
    } else {
      Rewrite(node.func);
    }
    node.func =
        Watch(node.range, is_ignored ? "opaque" : "callee", {node.func});
    Rewrite(node.args);
    for (Keyword* keyword : node.keywords) {
      Rewrite(keyword->value);
      if (!keyword->arg.empty()) continue;
      keyword->value = Watch(node.range, "keywords", {keyword->value});
    }
    return &node;
  }

  Expr* Watched(Dict& node) {
    for (size_t i = 0; i < node.keys.size(); ++i) {
      Rewrite(node.values[i]);
      if (node.keys[i] != nullptr) {
        node.keys[i] = Plain(node, *node.keys[i]);
      } else {
        node.values[i] = Watch(node.range, "keywords", {node.values[i]});
      }
    }
    return &node;
  }

  Expr* Watched(Set& node) {
    Rewrite(node.elts);
    return Watch(node.range, "plain", {&node});
  }

  // A call of the watcher may hold quotes, which a field may not, so the fields
  // are evaluated first and handed to a lambda that only formats them.
  Expr* Watched(JoinedStr& node) {
    std::vector<std::string> names;
    std::vector<Expr*> values;
    RewriteChildren(
        node,
        [&](Expr& field) {
          values.push_back(Plain(node, field));
          names.push_back(builder_.FreshName("field"));
          return builder_.Load(field.range, names.back());
        },
        [](Block&) {});
    if (names.empty()) return &node;
    return builder_.New<Call>(node.range, builder_.Thunk(&node, names),
                              std::move(values));
  }

  void RewriteClauses(auto& node) {
    for (Comprehension* clause : node.generators) {
      RewriteIteration(*clause, node.range);
      for (Expr*& test : clause->ifs) RewriteTest(test, node.range);
    }
  }

  Expr* Watched(ComprehensionFields& node) {
    RewriteClauses(node);
    node.elt = node.kind == Kind::kSetComp ? Plain(node, *node.elt)
                                           : Rewritten(*node.elt);
    return &node;
  }

  Expr* Watched(DictComp& node) {
    RewriteClauses(node);
    node.key = Plain(node, *node.key);
    Rewrite(node.value);
    return &node;
  }

  source::Builder& builder_;
  const AutowrapOptions& options_;
  const pieces::Pieces pieces_;
  Place place_;
  absl::Status status_;
  bool changed_ = false;
};

}  // namespace

absl::StatusOr<bool> Autowrap(Tree& tree, const AutowrapOptions& options) {
  pieces::Pieces found;
  for (const AutowrapOptions::Range& range : options.wrap()) {
    WICK_RETURN_IF_ERROR(pieces::AddPieceAround(
        {range.line(), range.column(), range.end_line(), range.end_column()},
        range.whole(), *tree.root, found));
  }
  source::Builder builder(tree);
  return Rewriter(builder, options, std::move(found)).Run();
}

WICK_REGISTER_SOURCE_PASS("autowrap", Autowrap,
                          "Wraps the pieces that torch.fx cannot trace.");

}  // namespace wick
