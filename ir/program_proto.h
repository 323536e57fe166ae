#ifndef WICK_IR_PROGRAM_PROTO_H_
#define WICK_IR_PROGRAM_PROTO_H_

#include "absl/status/statusor.h"
#include "ir/program.h"
#include "ir/program.pb.h"

namespace wick::ir {

// Both leave the weights' numbers aside. `proto.weights()` is in the order of
// `program.weights`.
file::Program ToProto(const Program& program);
// Trusts nothing in `proto`, and verifies the result.
absl::StatusOr<Program> FromProto(const file::Program& proto);

}  // namespace wick::ir

#endif  // WICK_IR_PROGRAM_PROTO_H_
