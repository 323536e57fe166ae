#ifndef WICK_IR_SYNTAX_SCOPES_H_
#define WICK_IR_SYNTAX_SCOPES_H_

#include <set>
#include <string>
#include <vector>

#include "ir/syntax/tree.h"

// Which names a piece of code uses, and which scope each belongs to. Names are
// as they are written: private ones are not mangled.
namespace wick::syntax {

using NameSet = std::set<std::string>;

// Lambdas and generator expressions that are known to run where they stand, and
// never later. A lambda that is called on the spot need not be listed.
using RunAtOnce = std::set<const Node*>;

// What code does to the names of the scope that it stands in. Names that belong
// to a nested function, class or comprehension are left out.
struct NameUses {
  NameSet read;
  NameSet assigned;  // Also by `def`, `class`, `import`, `as` and patterns.
  NameSet deleted;   // Also at the end of `except ... as`.
  // The part of `assigned` that is bound whenever an expression or a simple
  // statement completes, or a pattern matches.
  NameSet surely_assigned;

  // Used by a nested function or generator, which may run at any later time.
  NameSet captured;
  NameSet written_by_closures;  // The part of `captured` that it may change.

  NameSet annotated;  // By `name: type` with no value.
  NameSet globals;
  NameSet nonlocals;
};

NameUses NamesOf(const Node& node, const RunAtOnce& at_once = {});
NameUses NamesOf(const Block& block, const RunAtOnce& at_once = {});

// The variables of one function or lambda.
struct Scope {
  std::vector<std::string> parameters;  // In the order of the signature.
  NameSet locals;                       // The parameters too.
  NameSet globals;                      // Declared `global`.
  NameSet nonlocals;                    // Declared `nonlocal`.
  NameSet free;      // Looked up around it, for itself or for a nested scope.
  NameSet captured;  // As in NameUses, but only locals.
  NameSet written_by_closures;  // Likewise.
};

Scope ScopeOf(const FunctionFields& function, const RunAtOnce& at_once = {});
Scope ScopeOf(const Lambda& function, const RunAtOnce& at_once = {});

// In the order of the signature.
std::vector<std::string> ParameterNames(const Arguments& arguments);

inline void AddAll(NameSet& names, const NameSet& more) {
  names.insert(more.begin(), more.end());
}
inline void RemoveAll(NameSet& names, const NameSet& unwanted) {
  for (const std::string& name : unwanted) names.erase(name);
}
NameSet Intersection(const NameSet& a, const NameSet& b);

}  // namespace wick::syntax

#endif  // WICK_IR_SYNTAX_SCOPES_H_
