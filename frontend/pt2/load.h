#ifndef WICK_FRONTEND_PT2_LOAD_H_
#define WICK_FRONTEND_PT2_LOAD_H_

#include <string>

#include "absl/status/statusor.h"
#include "ir/file.h"
#include "ir/program.h"

namespace wick {

// Reads a .wick file or one of torch.export's .pt2 files, whatever its name,
// and maps its weights. Runs nothing that the file holds. The libraries of
// custom operators should be loaded first.
//
// A .pt2 file that is damaged gives kDataLoss, and one that holds what wick
// does not take gives kUnimplemented.
absl::StatusOr<ir::Program> LoadProgram(const std::string& path,
                                        const ir::LoadOptions& options = {});

}  // namespace wick

#endif  // WICK_FRONTEND_PT2_LOAD_H_
