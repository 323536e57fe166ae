#ifndef WICK_RUNTIME_TREE_BOUNDARY_CHECKS_H_
#define WICK_RUNTIME_TREE_BOUNDARY_CHECKS_H_

#include <span>

#include "absl/status/statusor.h"
#include "runtime/arguments.h"
#include "runtime/operation.h"
#include "runtime/tree/layout.h"
#include "runtime/tree/size_solver.h"

// Checks what crosses a module's boundary against what the graphs on its two
// sides have taken for granted.
namespace wick::tree {

using Values = std::span<const c10::IValue>;

// These give the leaves of the site's trees. A result is the only positional
// argument.
absl::StatusOr<runtime::Stack> BindArguments(
    const Site& site, const runtime::Arguments& arguments);
absl::StatusOr<runtime::Stack> BindResult(const Site& site,
                                          const runtime::Arguments& result);

// What is wrong with the kind, dtype, rank or device of `value`; or nothing.
// Adds an equation for each of its sizes, unless `equations` is null.
std::string FindMismatch(const ir::Type& type, const c10::IValue& value,
                         const runtime::DeviceMap& devices,
                         std::vector<SizeEquation>* equations);

// As "f32[2, 8]", or the number itself.
std::string Describe(const c10::IValue& value);

// Whether they are one tensor, or equal numbers, or lists of those.
bool AreOne(const c10::IValue& a, const c10::IValue& b);

class BoundaryChecks {
 public:
  BoundaryChecks(const Site& site, const runtime::DeviceMap& devices,
                 const SymbolValues* guesses = nullptr, bool with_sizes = true)
      : site_(site),
        devices_(devices),
        guesses_(guesses),
        with_sizes_(with_sizes) {}

  // Both take the first of the node's operands, or all of them.
  absl::Status CheckEntry(Values operands) const;
  absl::Status CheckExit(Values operands, Values results) const;

 private:
  bool Explains(const std::vector<SizeEquation>& equations,
                const ir::CallFacts& facts) const;

  const Site& site_;
  const runtime::DeviceMap& devices_;
  const SymbolValues* guesses_;
  bool with_sizes_;
};

}  // namespace wick::tree

#endif  // WICK_RUNTIME_TREE_BOUNDARY_CHECKS_H_
