#ifndef WICK_FRONTEND_FX_SIGNATURE_H_
#define WICK_FRONTEND_FX_SIGNATURE_H_

#include <span>
#include <vector>

#include "frontend/fx/composites.h"
#include "frontend/fx/known_sizes.h"
#include "frontend/fx/lowering.h"

namespace wick::fx {

// Takes a method's inputs and results apart as an Interface asks, and checks
// what the program has assumed of them.
class Signature {
 public:
  Signature(Builder builder, ir::Region& body, const Interface& interface);

  Composite AddInput(const ir::Value& input);
  void AddResult(const Composite& value, const ir::Type& type,
                 std::vector<ir::Operand>& results);

 private:
  Composite AddInput(const ir::Type& type, const std::string& name);
  void CheckTensor(ir::Value* tensor);
  void CheckInt(ir::Value* number);

  const Builder builder_;
  ir::Region& body_;
  std::optional<std::span<const int64_t>> input_lengths_;
  std::optional<std::span<const int64_t>> result_lengths_;
  KnownSizes sizes_;
};

}  // namespace wick::fx

#endif  // WICK_FRONTEND_FX_SIGNATURE_H_
