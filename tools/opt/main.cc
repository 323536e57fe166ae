// Runs a pipeline with whichever passes are linked in.

#include <exception>
#include <iostream>
#include <string>

#include "CLI/CLI.hpp"
#include "ir/file.h"
#include "ir/parser.h"
#include "ir/printer.h"
#include "ir/support/files.h"
#include "ir/unsafe_operators.h"
#include "passes/manager/replay.h"
#include "tools/command/terminal.h"

namespace wick {
namespace {

constexpr std::string_view kTextSuffix = ".wir";

struct Flags {
  std::string command;
  std::string input;
  std::string pipeline;
  std::string output;
  std::string dump_directory;
  ir::LoadOptions load;
};

absl::StatusOr<ir::Program> Read(const Flags& flags) {
  if (!flags.input.ends_with(kTextSuffix))
    return ir::Load(flags.input, flags.load);
  WICK_ASSIGN_OR_RETURN(const std::string text, ReadFile(flags.input));
  WICK_ASSIGN_OR_RETURN(ir::Program program, ir::Parse(text));
  if (!flags.load.allow_unsafe_operators)
    WICK_RETURN_IF_ERROR(ir::RefuseUnsafeOperators(program));
  return program;
}

absl::Status Run(const Flags& flags) {
  WICK_ASSIGN_OR_RETURN(const Pipeline pipeline,
                        Pipeline::Resolve(flags.pipeline));
  WICK_ASSIGN_OR_RETURN(const ir::Program program, Read(flags));
  WICK_ASSIGN_OR_RETURN(
      const ir::Program result,
      RunPipelineWithReplay(program, pipeline, {flags.dump_directory},
                            flags.command));
  if (flags.output.ends_with(kTextSuffix))
    return WriteFileAtomically(flags.output, ir::Print(result));
  if (!flags.output.empty()) return ir::Save(result, flags.output);
  std::cout << ir::Print(result);
  return absl::OkStatus();
}

int Main(int argc, char** argv) {
  Flags flags{argv[0]};
  CLI::App app("Runs passes on a program.");
  app.add_option("program", flags.input,
                 "A .wick file, or a program's text in a .wir file")
      ->required();
  app.add_option("--pipeline", flags.pipeline,
                 "A pass's name, a .txtpb file, or its text")
      ->required();
  app.add_option("-o,--output", flags.output,
                 "A .wick or .wir file. Without it, the text is printed");
  app.add_option("--dump-dir", flags.dump_directory,
                 "Write the text after each change here");
  app.add_flag(
      "--allow-unsafe-operators", flags.load.allow_unsafe_operators,
      "Take operators that touch files or raw memory. Only for a trusted file");
  app.set_version_flag("--passes", DescribePasses,
                       "List the passes that are linked in");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  const absl::Status status = Run(flags);
  if (!status.ok()) command::PrintError(status.message());
  return status.ok() ? 0 : 1;
}

}  // namespace
}  // namespace wick

int main(int argc, char** argv) {
  try {
    return wick::Main(argc, argv);
  } catch (const std::exception& error) {
    wick::command::PrintError(error.what());
    return 1;
  }
}
