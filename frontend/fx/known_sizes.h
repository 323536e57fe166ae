#ifndef WICK_FRONTEND_FX_KNOWN_SIZES_H_
#define WICK_FRONTEND_FX_KNOWN_SIZES_H_

#include <map>
#include <optional>
#include <string>

#include "frontend/fx/builder.h"

namespace wick::fx {

// The sizes that can be computed at one place of a function. Copy it to enter
// a region.
class KnownSizes {
 public:
  // Learns that `operand` is of that type.
  void Learn(const ir::Operand& operand, const ir::Type& type);

  bool Knows(const ir::SizeExpr& size) const;
  // The size must be known.
  ir::Operand Compute(const Builder& builder, const ir::SizeExpr& size) const;

  // Whether each size of a tensor is a constant or a known symbol.
  bool AreBare(const ir::Type& type) const;
  // With those sizes, and 0 for the others.
  ir::Value* Zeros(const Builder& builder, const ir::Type& type) const;

 private:
  bool IsBare(const ir::SizeExpr& size) const;

  struct Source {
    ir::Value* value;
    std::optional<int> dim;  // Null for an int.
  };

  ir::Operand Compute(const Builder& builder,
                      const ir::SizeExpr::Atom& atom) const;

  std::map<std::string, Source> sources_;  // By the text of the size.
};

}  // namespace wick::fx

#endif  // WICK_FRONTEND_FX_KNOWN_SIZES_H_
