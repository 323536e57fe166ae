#include "passes/partition/piece_methods.h"

#include <algorithm>
#include <memory>
#include <set>
#include <span>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "ir/module_calls.h"
#include "ir/node_copier.h"
#include "ir/size_symbols.h"
#include "ir/tree_forms.h"
#include "ir/whole_values.h"

namespace wick::partitioning {
namespace {

using ir::Node;
using ir::NodeKind;
using ir::Parameter;
using ir::Tree;
using ir::Value;

constexpr const char* kOutput = "output";

// What pieces take by one name: a model's argument, or an earlier piece's
// value.
struct Named {
  Parameter parameter;
  std::vector<Value*> leaves;
  int maker = -1;
  std::set<int> takers;
};

// The node, and all those inside it.
std::vector<const Node*> WholeOf(const Node& node) {
  std::vector<const Node*> all = {&node};
  for (const auto& region : node.regions())
    std::ranges::copy(ir::CollectPreOrder(*region), std::back_inserter(all));
  return all;
}

// "layers_0" for the result of the module "layers.0".
std::string StemFor(const Value& value) {
  const Node& node = *value.node();
  if (node.kind() == NodeKind::kIf) {
    const auto index =
        std::ranges::find(node.results(), &value) - node.results().begin();
    for (const auto& side : node.regions()) {
      if (side->always_raises()) continue;
      const Value* inner = side->yield().operand(index).value();
      if (inner != nullptr && &inner->region() == side.get() &&
          inner->node()->primitive() != ir::Primitive::kPlaceholder) {
        return StemFor(*inner);
      }
    }
  }
  std::string stem = value.name();
  if (node.kind() == NodeKind::kCall && node.origin.call != nullptr) {
    stem = node.origin.call->path;
  } else if (value.type().is_number()) {
    stem = value.type().kind() == ir::Type::Kind::kBool ? "flag" : "number";
  }
  std::ranges::replace_if(
      stem, [](char c) { return !absl::ascii_isalnum(c); }, '_');
  if (stem.empty()) return "value";
  return absl::ascii_isalpha(stem[0]) ? stem : "value_" + stem;
}

// Whether a result holds a container that the caller has passed as `name`.
bool RefersTo(const Tree& result, const std::string& name) {
  const std::optional<ir::Argument> argument = ir::ArgumentBehind(result);
  return (argument && ir::IsUnder(argument->path, name)) ||
         std::ranges::any_of(result.children, [&](const Tree& child) {
           return RefersTo(child, name);
         });
}

bool MayBeLeftOut(const Parameter& parameter) {
  return parameter.tree.kind == Tree::Kind::kOpaque ||
         (parameter.tree.kind == Tree::Kind::kConstant &&
          parameter.default_value == parameter.tree.constant);
}

class MethodMaker {
 public:
  MethodMaker(ir::Program& program, const Assignment& assignment,
              bool returns_output)
      : program_(program),
        assignment_(assignment),
        method_(program.methods.at(0)),
        whole_(*program.FindFunction(method_.function)),
        last_(static_cast<int>(assignment.targets.size()) - 1),
        returns_output_(returns_output) {}

  std::vector<Piece> Run() {
    NameArguments();
    NameValues();
    program_.methods.clear();
    std::vector<Piece> pieces;
    pieces.reserve(last_ + 1);
    for (int index = 0; index <= last_; ++index) pieces.push_back(Make(index));
    std::erase_if(program_.functions, [&](const auto& function) {
      return function.get() == &whole_;
    });
    return pieces;
  }

 private:
  void NameArguments() {
    std::span<Value* const> rest(whole_.body().arguments());
    auto add = [&](Parameter parameter) {
      const size_t count = parameter.tree.CountLeaves();
      parameter.kind = Parameter::Kind::kKeywordOnly;
      taken_.insert(parameter.name);
      named_.push_back(
          {std::move(parameter), {rest.begin(), rest.begin() + count}});
      rest = rest.subspan(count);
    };
    for (const Parameter& parameter : method_.parameters) {
      const Tree& tree = parameter.tree;
      if (parameter.kind == Parameter::Kind::kExtraKeywords) {
        for (size_t i = 0; i < tree.children.size(); ++i)
          add({.name = tree.StepTo(i), .tree = tree.children[i]});
      } else if (parameter.kind != Parameter::Kind::kExtraPositional ||
                 !tree.children.empty()) {
        add(parameter);
      }
    }
    for (Named& each : named_) {
      for (const Value* leaf : each.leaves) AddTakers(*leaf, each);
      if (returns_output_ && RefersTo(method_.result, each.parameter.name))
        each.takers.insert(last_);
    }
    // The first piece checks what no other would.
    for (Named& each : named_) {
      if (each.takers.empty() || SharesASize(each)) each.takers.insert(0);
    }
  }

  bool SharesASize(const Named& argument) const {
    std::set<std::string> own, others;
    for (const Named& each : named_) {
      for (const Value* leaf : each.leaves)
        ir::AddSymbols(leaf->type(), &each == &argument ? own : others);
    }
    return std::ranges::any_of(
        own, [&](const std::string& name) { return others.contains(name); });
  }

  void AddTakers(const Value& value, Named& named) const {
    for (const Node* user : value.users())
      named.takers.insert(assignment_.PieceOf(user));
  }

  void NameValues() {
    for (const Node* node : whole_.body().nodes()) {
      if (node->kind() == NodeKind::kParam) continue;
      for (Value* result : node->results()) {
        Named named{.leaves = {result}, .maker = assignment_.PieceOf(node)};
        AddTakers(*result, named);
        named.takers.erase(named.maker);
        if (named.takers.empty()) continue;
        named.parameter = {.name = NewName(StemFor(*result)),
                           .kind = Parameter::Kind::kKeywordOnly,
                           .tree = ir::WholeValue()};
        named_.push_back(std::move(named));
      }
    }
  }

  std::string NewName(const std::string& stem) {
    std::string name = stem;
    for (int& count = counts_[stem]; !taken_.insert(name).second;)
      name = absl::StrCat(stem, "__", ++count);
    return name;
  }

  std::vector<const Node*> NodesOf(int index) const {
    std::vector<const Node*> nodes;
    for (const Node* node : whole_.body().nodes()) {
      const bool belongs =
          node->kind() == NodeKind::kParam
              ? std::ranges::any_of(node->result()->users(),
                                    [&](const Node* user) {
                                      return assignment_.PieceOf(user) == index;
                                    })
              : assignment_.PieceOf(node) == index;
      if (belongs && node != &whole_.body().yield()) nodes.push_back(node);
    }
    return nodes;
  }

  void CopyNodes(int index, ir::NodeCopier& copier, ir::Function& to) const {
    const std::vector<const Node*> nodes = NodesOf(index);
    absl::flat_hash_set<const ir::ModuleCall*> calls = {&whole_.calls.front()};
    for (const Node* node : nodes) {
      for (const Node* each : WholeOf(*node)) {
        for (auto* call = each->origin.call; call; call = call->parent)
          calls.insert(call);
      }
    }
    for (const ir::ModuleCall& call : whole_.calls) {
      if (!calls.contains(&call)) continue;
      ir::ModuleCall& copy = copier.CopyCall(call, to);
      if (copy.path.empty()) ir::DropSignature(copy);
    }
    for (const Node* node : nodes) copier.CopyBefore(*node, to.body().yield());
    copier.FinishCalls();
    RelinkLeaves(to);
  }

  // A call's arguments may now come from a branch of an earlier piece.
  static void RelinkLeaves(ir::Function& function) {
    absl::flat_hash_map<const ir::ModuleCall*, const Node*> sites;
    for (const Node* node : ir::CollectPreOrder(function.body())) {
      if (node->kind() == NodeKind::kCall) sites[node->origin.call] = node;
    }
    for (ir::ModuleCall& call : function.calls) {
      const Node* site = sites[&call];
      for (int i = 0; site != nullptr && i < call.arguments.CountLeaves(); ++i)
        call.leaves[i] = ir::WeakValue(site->operand(i).value());
    }
  }

  Piece Make(int index) {
    Piece piece{.method = absl::StrCat("piece_", index),
                .targets = assignment_.targets[index]};
    ir::Function& function = *program_.functions.emplace_back(
        std::make_unique<ir::Function>(piece.method));
    ir::Method method{.name = piece.method,
                      .function = piece.method,
                      .result = Tree::Of(Tree::Kind::kDict)};
    ir::NodeCopier copier;
    for (const Named& each : named_) {
      if (!each.takers.contains(index)) continue;
      const std::string& name = each.parameter.name;
      method.parameters.push_back(each.parameter);
      for (const Value* leaf : each.leaves) {
        Value* argument = function.body().AddArgument(leaf->type());
        argument->set_name(each.maker < 0 ? leaf->name() : name);
        copier.values[leaf] = argument;
      }
      if (MayBeLeftOut(each.parameter)) continue;
      piece.input_names.push_back(name);
      // A model's argument may have the name that its result is about to get.
      if (*each.takers.rbegin() == index && (index < last_ || name != kOutput))
        piece.consumed_names.push_back(name);
    }
    CopyNodes(index, copier, function);

    std::vector<ir::Operand> results;
    auto give = [&](const std::string& name, const Tree& tree) {
      piece.output_names.push_back(name);
      method.result.keys.emplace_back(name);
      method.result.children.push_back(tree);
    };
    for (const Named& each : named_) {
      if (each.maker != index) continue;
      give(each.parameter.name, Tree());
      results.push_back(copier.Map(each.leaves[0]));
      function.result_types.push_back(each.leaves[0]->type());
    }
    if (index == last_ && returns_output_) {
      give(kOutput, method_.result);
      results = copier.OperandsOf(whole_.body().yield());
      function.result_types = whole_.result_types;
    }
    function.body().yield().set_operands(std::move(results));
    function.body().yield().origin.call = &function.calls.front();
    program_.methods.push_back(std::move(method));
    return piece;
  }

  ir::Program& program_;
  const Assignment& assignment_;
  const ir::Method method_;
  const ir::Function& whole_;
  const int last_;
  const bool returns_output_;
  std::vector<Named> named_;
  std::set<std::string> taken_ = {kOutput};
  absl::flat_hash_map<std::string, int> counts_;
};

}  // namespace

std::vector<Piece> MakePieceMethods(ir::Program& program,
                                    const Assignment& assignment,
                                    bool returns_output) {
  return MethodMaker(program, assignment, returns_output).Run();
}

}  // namespace wick::partitioning
