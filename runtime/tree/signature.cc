#include "runtime/tree/signature.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "ir/diagnostic.h"

namespace wick::tree {
namespace {

using ir::Parameter;
using ir::Tree;

Tree Presented(Tree tree) {
  if (tree.kind == Tree::Kind::kOpaque) return Tree::Constant({});
  for (Tree& child : tree.children) child = Presented(std::move(child));
  return tree;
}

Tree LeavesIn(Tree::Kind kind, size_t count) {
  Tree tree = Tree::Of(kind);
  tree.children.resize(count);
  return tree;
}

struct Passed {
  std::string keyword;  // Empty for one by position.
  const Tree* tree;
  int first_leaf;
};

class MethodMaker {
 public:
  explicit MethodMaker(Site& site) : site_(site) {
    int leaf = 0;
    for (const Tree& group : site.arguments.children) {
      for (size_t i = 0; i < group.children.size(); ++i) {
        passed_.push_back({group.keys.empty() ? "" : group.StepTo(i),
                           &group.children[i], leaf});
        leaf += group.children[i].CountLeaves();
      }
    }
  }

  void Make(const ir::Metadata& notes) {
    for (const ir::Operand& entry :
         ir::ListIn(notes, ir::module_note::kParameters))
      AddDeclared(entry, Parameter::Kind::kEither);
    for (int i = 0; !passed_.empty() && passed_.front().keyword.empty(); ++i)
      Add({absl::StrCat("args.", i), Parameter::Kind::kPositionalOnly},
          passed_.begin());
    for (const ir::Operand& entry :
         ir::ListIn(notes, ir::module_note::kKeywords))
      AddDeclared(entry, Parameter::Kind::kKeywordOnly);
    while (!passed_.empty())
      Add({passed_.front().keyword, Parameter::Kind::kKeywordOnly},
          passed_.begin());
  }

 private:
  void Add(Parameter parameter, std::vector<Passed>::iterator passed) {
    parameter.tree = *passed->tree;
    for (int i = 0; i < passed->tree->CountLeaves(); ++i)
      site_.leaf_of_input.push_back(passed->first_leaf + i);
    site_.method.parameters.push_back(std::move(parameter));
    passed_.erase(passed);
  }

  void AddDeclared(const ir::Operand& entry, Parameter::Kind kind) {
    const auto* parts = entry.As<ir::Operand::List>();
    if (parts == nullptr || parts->empty() || !parts->front().As<std::string>())
      return;
    Parameter parameter{*parts->front().As<std::string>(), kind,
                        Tree::Of(Tree::Kind::kOpaque)};
    if (parts->size() > 1) {
      parameter.default_value = parts->back();
      parameter.tree = Tree::Constant(parts->back());
    }
    const bool is_by_position = kind == Parameter::Kind::kEither &&
                                !passed_.empty() &&
                                passed_.front().keyword.empty();
    const auto passed =
        is_by_position
            ? passed_.begin()
            : std::ranges::find(passed_, parameter.name, &Passed::keyword);
    if (passed != passed_.end()) return Add(std::move(parameter), passed);
    site_.method.parameters.push_back(std::move(parameter));
  }

  Site& site_;
  std::vector<Passed> passed_;
};

}  // namespace

absl::Status DescribeSignature(const ir::ModuleInfo& module,
                               const ir::Function& callee, Site& site) {
  const bool is_recorded = ir::HasSignature(*site.call);
  if (is_recorded) {
    site.arguments = Presented(site.call->arguments);
    site.result = Presented(site.call->result);
  } else {
    site.arguments = Tree::Of(Tree::Kind::kTuple);
    site.arguments.children = {
        LeavesIn(Tree::Kind::kTuple, callee.body().arguments().size()),
        Tree::Of(Tree::Kind::kDict)};
    const size_t count = callee.result_types.size();
    site.result = count == 0   ? Tree::Constant({})
                  : count == 1 ? Tree()
                               : LeavesIn(Tree::Kind::kList, count);
  }
  const std::vector<Tree>& groups = site.arguments.children;
  if (groups.size() != 2 || groups[0].kind != Tree::Kind::kTuple ||
      !groups[0].keys.empty() || groups[1].kind != Tree::Kind::kDict) {
    return absl::InvalidArgumentError(
        absl::StrCat("the arguments of a call of ", ir::SelfPath(module.path),
                     " are malformed"));
  }
  site.method = {ir::SelfPath(module.path), callee.name(), {}, site.result};
  MethodMaker(site).Make(is_recorded ? module.metadata : ir::Metadata());
  return absl::OkStatus();
}

}  // namespace wick::tree
