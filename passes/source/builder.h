#ifndef WICK_PASSES_SOURCE_BUILDER_H_
#define WICK_PASSES_SOURCE_BUILDER_H_

#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/syntax/scopes.h"
#include "ir/syntax/tree.h"

namespace wick::source {

// Makes the nodes that passes put into one tree. Each takes the range of the
// user's code that it stands for.
class Builder {
 public:
  using Range = syntax::SourceRange;

  explicit Builder(syntax::Tree& tree);

  syntax::Module& root() const { return *tree_.root; }

  // A name that the tree does not hold yet: `_wick_STEM_1`.
  std::string FreshName(std::string_view stem);
  static bool IsGeneratedName(std::string_view name);

  // Whether any scope binds the name, so that it may not be the builtin.
  bool IsShadowed(const std::string& name) const {
    return bound_.contains(name);
  }

  template <typename T, typename... Values>
  T* New(const Range& range, Values&&... values) {
    return tree_.arena.New<T>(range, std::forward<Values>(values)...);
  }

  syntax::Expr* Load(const Range& range, const std::string& name);
  syntax::Expr* Literal(const Range& range, syntax::ConstantKind kind);
  syntax::Expr* Not(syntax::Expr* operand);
  syntax::Stmt* Assign(const Range& range, const std::string& name,
                       syntax::Expr* value);
  syntax::Stmt* SetFlag(const Range& range, const std::string& name,
                        bool value);

  // These have an empty range, by which `IsGenerated` knows them.
  syntax::Expr* Thunk(syntax::Expr* body,
                      const std::vector<std::string>& parameters = {});
  syntax::FunctionDef* Def(const Range& range, const std::string& name,
                           const std::vector<std::string>& parameters,
                           syntax::Block body);
  static bool IsGenerated(const syntax::Node& function);

  // `_wick.NAME`, from python/wick/operators.py. The first use adds the import
  // to the module's body, so do not iterate over that meanwhile.
  syntax::Expr* Operator(const Range& range, std::string_view name);
  syntax::Call* CallOperator(const Range& range, std::string_view name,
                             std::vector<syntax::Expr*> args);
  // The name of the operator that `node` calls. Empty if it is no such call.
  std::string_view OperatorCalledBy(const syntax::Node& node) const;

 private:
  void CollectNames(const syntax::Node& node);
  syntax::Arguments* Parameters(const Range& range,
                                const std::vector<std::string>& names);

  syntax::Tree& tree_;
  syntax::NameSet taken_;
  syntax::NameSet bound_;
  std::map<std::string, int> last_numbers_;
  std::string operators_;  // `_wick`, unless the user has taken that.
  bool is_imported_ = false;
};

// The name that `statement` gives to wick's operators. Empty for any other
// statement.
std::string_view OperatorsImportedBy(const syntax::Stmt& statement);

// Where to put a statement at the top of a module or a function: after its
// docstring, `__future__` imports and declarations.
syntax::Block::iterator AfterPreamble(syntax::Block& body);
bool HasDocstring(const syntax::Block& body);

}  // namespace wick::source

#endif  // WICK_PASSES_SOURCE_BUILDER_H_
