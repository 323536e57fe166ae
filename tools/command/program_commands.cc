#include <iostream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "frontend/pt2/load.h"
#include "ir/explain.h"
#include "ir/file.h"
#include "ir/printer.h"
#include "passes/graph/narrow_linears/narrow_linears.h"
#include "passes/manager/manager.h"
#include "tools/command/commands.h"
#include "tools/command/libraries.h"

namespace wick::command {
namespace {

void PrintSignature(const ir::Program& program) {
  for (const ir::Method& method : program.methods) {
    const ir::Function& function = *program.FindFunction(method.function);
    std::cout << "method " << method.name << "\n";
    const std::vector<std::string> inputs = method.InputPaths(),
                                   outputs = method.OutputPaths();
    for (size_t i = 0; i < inputs.size(); ++i) {
      std::cout << "  in   " << inputs[i] << ": "
                << function.body().arguments()[i]->type().ToString() << "\n";
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      std::cout << "  out  " << outputs[i] << ": "
                << function.result_types[i].ToString() << "\n";
    }
  }
  for (const auto& [key, value] : program.metadata) {
    if (key.starts_with("wick.")) continue;  // Not the user's.
    std::cout << "metadata " << key << " = " << value.ToString() << "\n";
  }
}

}  // namespace

absl::Status Opt(const OptFlags& flags) {
  WICK_ASSIGN_OR_RETURN(const Pipeline pipeline,
                        Pipeline::Resolve(flags.pipeline));
  WICK_RETURN_IF_ERROR(LoadLibraries(flags.libraries));
  WICK_ASSIGN_OR_RETURN(const ir::Program program, LoadProgram(flags.program));
  std::vector<PassReport> reports;
  WICK_ASSIGN_OR_RETURN(
      const ir::Program result,
      RunPipeline(program, pipeline, {flags.dump_directory, &reports}));
  for (size_t i = 0; flags.report && i < reports.size(); ++i) {
    std::cout << absl::StrFormat("%-26s%10.2f ms%s\n", reports[i].pass,
                                 reports[i].seconds * 1e3,
                                 reports[i].changed ? "  changed" : "");
  }
  const auto error = result.metadata.find(kLargestWeightError);
  if (error != result.metadata.end() && error->second.AsReal()) {
    std::cout << absl::StrFormat(
        "Rounding has changed a layer's weights by up to %.2g%%. To see what "
        "that does to the results, compare the two files with `wick diff`.\n",
        *error->second.AsReal() * 100);
  }
  return ir::Save(result, flags.output);
}

absl::Status Print(const PrintFlags& flags) {
  WICK_RETURN_IF_ERROR(LoadLibraries(flags.libraries));
  WICK_ASSIGN_OR_RETURN(const ir::Program program, LoadProgram(flags.program));
  if (flags.signature) {
    PrintSignature(program);
  } else {
    std::cout << ir::Print(
        program, {.origins = !flags.brief, .declarations = !flags.brief});
  }
  return absl::OkStatus();
}

absl::Status Explain(const ExplainFlags& flags) {
  WICK_RETURN_IF_ERROR(LoadLibraries(flags.libraries));
  WICK_ASSIGN_OR_RETURN(const ir::Program program, LoadProgram(flags.program));
  std::cout << ir::Explain(program);
  return absl::OkStatus();
}

absl::Status ListPasses() {
  std::cout << DescribePasses();
  return absl::OkStatus();
}

}  // namespace wick::command
