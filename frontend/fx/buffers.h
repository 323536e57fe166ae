#ifndef WICK_FRONTEND_FX_BUFFERS_H_
#define WICK_FRONTEND_FX_BUFFERS_H_

#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "frontend/fx/composites.h"
#include "frontend/fx/lowering.h"

namespace wick::fx {

// Keeps each part of a state in a buffer, which it adds to `lowered`.
class Buffers {
 public:
  Buffers(const std::set<std::string>& assigned, Lowered& lowered);

  // Once for each state. One that is assigned is read as a copy, which the
  // write at the end of the call then leaves alone.
  absl::StatusOr<Composite> Read(const Builder& builder,
                                 const std::string& state);
  void Write(const Builder& builder, const std::string& state,
             const Composite& value) const;

 private:
  Composite FirstValueOf(const Builder& start, const std::string& state);

  const std::set<std::string>& assigned_;
  Lowered& lowered_;
  std::map<std::string, std::vector<ir::Value*>> parts_;
  std::map<std::string, ir::Value*> copies_;  // By their weight.
};

}  // namespace wick::fx

#endif  // WICK_FRONTEND_FX_BUFFERS_H_
