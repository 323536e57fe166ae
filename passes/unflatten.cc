#include "passes/unflatten.h"

#include <memory>
#include <utility>

#include "ir/support/status_macros.h"
#include "passes/manager/manager.h"

namespace wick {

absl::StatusOr<InterpreterModule> Unflatten(const ir::Program& program,
                                            const ModuleOptions& options) {
  WICK_ASSIGN_OR_RETURN(const Pipeline pipeline,
                        Pipeline::Resolve("unflatten"));
  WICK_ASSIGN_OR_RETURN(ir::Program outlined, RunPipeline(program, pipeline));
  return InterpreterModule::Create(
      std::make_shared<ir::Program>(std::move(outlined)), options);
}

}  // namespace wick
