#include "passes/editor/splicing.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "ir/alias_analysis.h"
#include "ir/diagnostic.h"
#include "ir/node_copier.h"
#include "ir/operators.h"
#include "ir/size_symbols.h"
#include "ir/support/status_macros.h"
#include "passes/editor/grafting.h"

namespace wick::editing {
namespace {

using ir::Node;
using ir::NodeKind;
using ir::SizeExpr;
using ir::Value;

void ForEachValue(const std::vector<Node*>& nodes,
                  absl::FunctionRef<void(Value*)> visit) {
  for (const Node* node : nodes) {
    std::ranges::for_each(node->results(), visit);
    if (node->kind() == NodeKind::kYield)
      std::ranges::for_each(node->parent().arguments(), visit);
  }
}

// What the piece's symbols are in the function that takes it.
class Symbols {
 public:
  explicit Symbols(const ir::Function& host) {
    ForEachValue(ir::CollectPreOrder(host.body()), [&](const Value* value) {
      ir::AddSymbols(value->type(), taken_);
    });
  }

  // Says that `inner` is `outer`, unless it has a meaning already.
  void Pair(const SizeExpr& inner, const SizeExpr& outer) {
    if (inner.symbol() && outer.is_known())
      meanings_.emplace(*inner.symbol(), outer);
  }

  ir::Type Translate(const ir::Type& type) {
    return ir::MapSizes(type, [&](const SizeExpr& size) {
      return ir::Substitute(size, [&](const std::string& name) {
        if (!meanings_.contains(name)) meanings_[name] = NewSymbol();
        return meanings_[name];
      });
    });
  }

 private:
  SizeExpr NewSymbol() {
    std::string name;
    do {
      name = absl::StrCat("e", count_++);
    } while (taken_.contains(name));
    return SizeExpr::Symbol(name);
  }

  std::set<std::string> taken_;
  std::map<std::string, SizeExpr> meanings_;
  int count_ = 0;
};

absl::Status CheckPiece(const ir::Program& piece,
                        const std::vector<Value*>& inputs, const Site& site) {
  auto refuse = [&](std::string_view why, std::string_view fix) {
    return absl::InvalidArgumentError(ir::Diagnostic(
        "this code cannot be put into the graph", site.origin, why, fix));
  };
  if (!piece.states.empty()) {
    return refuse("it changes tensors or attributes that outlast a call",
                  "call .eval() on a module, or else change the model and "
                  "capture it again");
  }
  const ir::Function& function = FunctionOf(piece);
  if (function.body().always_raises())
    return refuse("it always raises an exception", "");
  const auto& arguments = function.body().arguments();
  if (!std::ranges::equal(arguments, inputs, [](Value* own, Value* given) {
        return own->type().Accepts(given->type());
      })) {
    return refuse("its example has other dtypes or ranks than its arguments",
                  "give an example of their types");
  }
  for (const Node* node : ir::CollectPreOrder(function.body())) {
    const ir::OperatorSchema* schema = ir::FindOperator(node->name());
    if (node->kind() != NodeKind::kOperator || schema == nullptr ||
        (!schema->changes_shape_in_place && !schema->IndexOf("out"))) {
      continue;
    }
    const ir::AliasAnalysis aliases(function);
    if (std::ranges::any_of(
            arguments, [&](Value* own) { return aliases.IsWritten(own); })) {
      return refuse(absl::StrCat(node->name(),
                                 " may change an argument's shape in place"),
                    "use the out-of-place form of the operator");
    }
  }
  return absl::OkStatus();
}

void CopyCalls(const ir::Function& from, const Site& site,
               ir::NodeCopier& copier) {
  ir::Function& host = site.place->parent().function();
  const ir::ModuleCall* caller = site.origin.call;
  if (caller == nullptr && from.calls.size() > 1) {
    caller =
        host.calls.empty() ? &host.calls.emplace_back() : &host.calls.front();
  }
  copier.calls[nullptr] = caller;
  for (const ir::ModuleCall& call : from.calls) {
    if (call.parent == nullptr) {
      copier.calls[&call] = caller;
      continue;
    }
    const std::string path = Regrown(call.path, site.module_path);
    int index = 0;
    for (const ir::ModuleCall& other : host.calls) {
      if (other.path == path) index = std::max(index, other.index + 1);
    }
    ir::ModuleCall& copy = copier.CopyCall(call, host);
    copy.path = path;
    copy.index = index;
  }
}

// Capture knew none of the inputs' sizes, so the rule may say more of `copy`.
void Refine(const Node& node, const Node& copy, const SizeRule& rule,
            const ir::Facts& facts, Symbols& symbols) {
  for (const Value* result : node.results()) {
    const ir::Type& type = result->type();
    if (!type.is_tensor()) continue;
    const std::vector<SizeExpr> before = rule(node, type.rank(), ir::Facts());
    const std::vector<SizeExpr> now = rule(copy, type.rank(), facts);
    for (int d = 0; d < type.rank(); ++d) {
      // If capture had an answer and did not take it, the example disproved it.
      if (!before.at(d).is_known()) symbols.Pair(type.sizes()[d], now.at(d));
    }
  }
}

// The node, and then all that is inside it.
std::vector<Node*> WithContents(Node& node) {
  std::vector<Node*> nodes = {&node};
  for (const auto& region : node.regions()) {
    const std::vector<Node*> inner = ir::CollectPreOrder(*region);
    nodes.insert(nodes.end(), inner.begin(), inner.end());
  }
  return nodes;
}

}  // namespace

const ir::Function& FunctionOf(const ir::Program& piece) {
  return *piece.FindFunction(piece.methods.at(0).function);
}

absl::StatusOr<std::vector<ir::Operand>> Splice(
    ir::Program& program, const ir::Program& piece,
    const std::vector<Value*>& inputs, const Site& site, const SizeRule& rule) {
  WICK_RETURN_IF_ERROR(CheckPiece(piece, inputs, site));
  const ir::Function& function = FunctionOf(piece);
  Symbols symbols(site.place->parent().function());
  ir::NodeCopier copier;
  ir::Facts facts;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Value* argument = function.body().arguments()[i];
    const ir::Type &inner = argument->type(), &outer = inputs[i]->type();
    copier.values[argument] = inputs[i];
    symbols.Pair(inner.int_value(), outer.int_value());
    for (int d = 0; d < inner.rank(); ++d)
      symbols.Pair(inner.sizes()[d], outer.sizes()[d]);
    facts.AssumeSizesOf(outer);
  }
  CopyCalls(function, site, copier);
  for (const Node* node : function.body().nodes()) {
    if (node->kind() == NodeKind::kYield) break;
    Node& copy = copier.CopyBefore(*node, *site.place);
    if (copy.kind() == NodeKind::kOperator)
      Refine(*node, copy, rule, facts, symbols);
    const std::vector<Node*> added = WithContents(copy);
    ForEachValue(added, [&](Value* value) {
      value->set_type(symbols.Translate(value->type()));
    });
    for (const Value* result : copy.results())
      facts.AssumeSizesOf(result->type());
    for (Node* each : added) {
      if (!each->origin.location) each->origin.location = site.origin.location;
      if (each->kind() == NodeKind::kParam) {
        each->set_name(
            TakeWeight(program, piece, each->name(), site.module_path));
      }
      if (each->kind() != NodeKind::kOperator) continue;
      if (each->mode.grad == ir::Mode::Grad::kInherit)
        each->mode.grad = site.grad;
      each->metadata.insert(site.metadata.begin(), site.metadata.end());
    }
  }
  copier.FinishCalls();
  return copier.OperandsOf(function.body().yield());
}

}  // namespace wick::editing
