#include "frontend/pt2/load.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "frontend/pt2/archive.h"
#include "frontend/pt2/method_importer.h"
#include "frontend/pt2/package.h"
#include "frontend/pt2/weights.h"
#include "ir/support/files.h"
#include "ir/support/status_macros.h"
#include "ir/unsafe_operators.h"

namespace wick {
namespace pt2 {
namespace {

// What torch.export.save calls its one program.
constexpr std::string_view kUsualName = "model";

absl::StatusOr<ir::Program> Import(std::shared_ptr<MappedFile> file,
                                   const ir::LoadOptions& options) {
  WICK_ASSIGN_OR_RETURN(const Archive archive, Archive::Open(std::move(file)));
  WICK_ASSIGN_OR_RETURN(std::vector<PackagedProgram> programs,
                        ReadPackage(archive));
  std::ranges::stable_partition(programs, [](const PackagedProgram& packaged) {
    return packaged.name == kUsualName;
  });
  ir::Program program;
  // The file does not say whether several come from one model, so each gets a
  // module of its own.
  const bool has_several = programs.size() > 1;
  if (has_several)
    program.modules.push_back({"", "torch.nn.modules.module:Module"});
  for (const PackagedProgram& packaged : programs) {
    const std::string root =
        has_several ? absl::StrReplaceAll(packaged.name, {{".", "_"}}) : "";
    WICK_ASSIGN_OR_RETURN(
        const WeightNames weights,
        ImportWeights(archive, packaged, root, options.check_weights, program));
    WICK_RETURN_IF_ERROR(
        ImportMethod(packaged, weights,
                     packaged.name == kUsualName ? "forward" : packaged.name,
                     root, program));
  }
  return program;
}

}  // namespace
}  // namespace pt2

absl::StatusOr<ir::Program> LoadProgram(const std::string& path,
                                        const ir::LoadOptions& options) {
  WICK_ASSIGN_OR_RETURN(std::shared_ptr<MappedFile> file,
                        MappedFile::Open(path));
  if (!file->bytes().starts_with("PK")) return ir::Load(path, options);
  absl::StatusOr<ir::Program> program = pt2::Import(std::move(file), options);
  if (program.ok()) {
    if (!options.allow_unsafe_operators)
      WICK_RETURN_IF_ERROR(ir::RefuseUnsafeOperators(*program));
    return program;
  }
  const absl::Status& error = program.status();
  return absl::Status(error.code(), absl::StrCat("'", path, "' ",
                                                 absl::IsDataLoss(error)
                                                     ? "is damaged: "
                                                     : "cannot be imported: ",
                                                 error.message()));
}

}  // namespace wick
