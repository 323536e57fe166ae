#ifndef WICK_PASSES_SOURCE_AUTOWRAP_VARIABLES_H_
#define WICK_PASSES_SOURCE_AUTOWRAP_VARIABLES_H_

#include <optional>
#include <vector>

#include "ir/syntax/definite_assignment.h"
#include "ir/syntax/liveness.h"
#include "ir/syntax/scopes.h"

namespace wick::pieces {

// What some statements exchange with the function around them.
struct Exchange {
  syntax::NameSet shared;    // Assigned by them, and needed outside them too.
  syntax::NameSet unbound;   // Those of `shared` that need a binding outside.
  syntax::NameSet globals;   // Assigned by them.
  syntax::NameSet outputs;   // Those of `shared` that may be read later.
  syntax::NameSet unsure;    // Those of `outputs` that may be left unassigned.
  syntax::NameSet unneeded;  // Those of `shared` whose old value is never read.
};

// What is known of one function's variables, from before it is rewritten.
class Variables {
 public:
  explicit Variables(const syntax::FunctionDef& function);
  explicit Variables(const syntax::Lambda& function);

  // `loop` is the one whose turn the statements end, or null. `head_names` are
  // assigned just before them, by what has been taken out of the first.
  Exchange ExchangeOf(const syntax::Block& statements, const syntax::Stmt* loop,
                      const syntax::NameSet& head_names) const;

  // Whether `code` makes a closure that writes a variable, or reads one that is
  // assigned at `from` or further down. It would not share it with the
  // function.
  bool MakesStaleClosure(const syntax::Node& code,
                         const syntax::SourceRange& from) const;

 private:
  void Collect(const syntax::Node& node);

  syntax::RunAtOnce at_once_;
  std::vector<syntax::Name> assignments_;
  syntax::Scope scope_;
  std::optional<syntax::Liveness> liveness_;
  std::optional<syntax::DefiniteAssignment> definite_;
};

// The variables whose list or dict `code` may change or keep.
syntax::NameSet MayChangeContainers(const syntax::Node& code);

}  // namespace wick::pieces

#endif  // WICK_PASSES_SOURCE_AUTOWRAP_VARIABLES_H_
