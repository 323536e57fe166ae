#include <unistd.h>

#include <csignal>
#include <iostream>

#include "CLI/CLI.hpp"
#include "ir/support/spelling.h"
#include "tools/command/capture_command.h"
#include "tools/command/commands.h"
#include "tools/command/partition_command.h"
#include "tools/command/rewrite_command.h"

namespace wick::command {
namespace {

constexpr int kFailure = 1;
constexpr int kBadUsage = 2;

void AddInputFlags(CLI::App& command, InputFlags& flags) {
  command
      .add_option("-i,--input", flags.files,
                  "A safetensors file, whose tensors are named after forward's "
                  "parameters, or an "
                  ".npy file for the input NAME or else for the next one. May "
                  "be repeated")
      ->type_name("[NAME=]FILE")
      ->allow_extra_args(false);
  command
      .add_option("--arg", flags.scalars, "A number or a bool. May be repeated")
      ->type_name("NAME=VALUE")
      ->allow_extra_args(false)
      ->check([](const std::string& text) {
        return text.find('=') == text.npos ? "expected NAME=VALUE" : "";
      });
}

void AddFilesFlag(CLI::App& command, const std::string& name,
                  std::vector<std::string>& files, const std::string& help) {
  command.add_option(name, files, help + ". May be repeated")
      ->type_name("FILE")
      ->allow_extra_args(false);
}

void AddLibraryFlag(CLI::App& command, std::vector<std::string>& libraries) {
  AddFilesFlag(command, "--library", libraries,
               "A shared library that registers custom operators");
}

CLI::App& AddCommandOnProgram(CLI::App& app, const std::string& name,
                              const std::string& summary,
                              std::string& program) {
  CLI::App& command = *app.add_subcommand(name, summary);
  command.add_option("program", program, "A .wick or .pt2 file")->required();
  return command;
}

CLI::App& AddCallCommand(CLI::App& app, const std::string& name,
                         const std::string& summary, CallFlags& flags) {
  CLI::App& command = AddCommandOnProgram(app, name, summary, flags.program);
  command.add_option("--method", flags.method,
                     "The method to call, if not the program's first");
  AddInputFlags(command, flags.inputs);
  AddFilesFlag(command, "--weights", flags.weights,
               "A model's weights: a safetensors file, an index of shards or a "
               "folder");
  AddLibraryFlag(command, flags.libraries);
  command.add_option("--device", flags.device,
                     "Where to run, if not where the model was");
  command
      .add_option("--threads", flags.threads, "The threads that a call may use")
      ->check(CLI::Range(1, 1024));
  command.add_option("--seed", flags.seed, "Seeds the random generator");
  return command;
}

std::string ExplainUsage(const CLI::App* app, const CLI::Error& error) {
  std::string message = error.what();
  const std::vector<std::string> unknown = app->remaining(/*recurse=*/true);
  const std::vector<CLI::App*> chosen = app->get_subcommands();
  std::vector<std::string> known;
  if (!unknown.empty() && chosen.empty()) {
    for (const CLI::App* command : app->get_subcommands({}))
      known.push_back(command->get_name());
    message = "there is no command '" + unknown[0] + "'" +
              DidYouMean(unknown[0], known);
  } else if (!unknown.empty() && unknown[0].starts_with('-')) {
    for (const CLI::Option* flag : chosen[0]->get_options())
      known.push_back(flag->get_name());
    message =
        "there is no flag '" + unknown[0] + "'" + DidYouMean(unknown[0], known);
  }
  return "error: " + message + "\nRun with --help for more information.\n";
}

int Main(int argc, char** argv) {
  CLI::App app(
      "Captures PyTorch models, optimizes them, and runs them without Python.",
      "wick");
  app.require_subcommand(1);
  app.failure_message(ExplainUsage);
  const std::string pipeline_help =
      "A pipeline's or a pass's name, a .txtpb file, or its text";

  CaptureFlags capture_flags;
  CLI::App& capture = *app.add_subcommand(
      "capture", "Turn a model into a .wick file, using Python");
  capture
      .add_option("source", capture_flags.source,
                  "FILE.py:FUNCTION, which returns model, (model, args) or "
                  "(model, args, kwargs); "
                  "or the name of a model on the Hugging Face hub")
      ->required();
  capture.add_option("-o,--output", capture_flags.output, "The file to write")
      ->required();
  AddInputFlags(capture, capture_flags.example);
  capture.add_option("--pipeline", capture_flags.pipeline, pipeline_help);
  const auto* no_weights = capture.add_flag(
      "--no-weights", "Build the model on the meta device, to be bound later");
  const auto capture_model = [&](const CaptureFlags& flags) {
    return *no_weights ? CaptureWithoutWeights(flags) : Capture(flags);
  };

  OptFlags opt_flags;
  CLI::App& opt = AddCommandOnProgram(app, "opt", "Run passes on a program",
                                      opt_flags.program);
  opt.add_option("-o,--output", opt_flags.output, "The file to write")
      ->required();
  opt.add_option("--pipeline", opt_flags.pipeline, pipeline_help)
      ->capture_default_str();
  opt.add_option("--dump-dir", opt_flags.dump_directory,
                 "Write the text after each change here");
  AddLibraryFlag(opt, opt_flags.libraries);
  opt.add_flag("--report", opt_flags.report, "Print each pass's time");

  RewriteFlags rewrite_flags;
  CLI::App& rewrite =
      *app.add_subcommand("rewrite", "Run source passes on a Python file");
  rewrite.add_option("file", rewrite_flags.file, "A .py file")->required();
  rewrite.add_option("--pipeline", rewrite_flags.pipeline, pipeline_help)
      ->capture_default_str();
  rewrite.add_flag("--diff", rewrite_flags.diff,
                   "Give only what the passes changed, as a unified diff");
  rewrite.add_option("-o,--output", rewrite_flags.output,
                     "The file to write, instead of the standard output");
  rewrite.add_option("--dump-dir", rewrite_flags.dump_directory,
                     "Write the text after each change here");

  CallFlags call_flags;
  std::vector<std::string> outputs;
  CLI::App& run = AddCallCommand(app, "run", "Call a program once", call_flags);
  run.add_option("-o,--output", outputs,
                 "A safetensors or .npy file for all outputs, or for the "
                 "output NAME. May be "
                 "repeated. Without it, the outputs are summarized")
      ->type_name("[NAME=]FILE")
      ->allow_extra_args(false);

  int warm_up_runs = 3, runs = 20;
  CLI::App& bench =
      AddCallCommand(app, "bench", "Time a program's calls", call_flags);
  bench.add_option("--warmup", warm_up_runs, "Calls that are not timed")
      ->check(CLI::NonNegativeNumber)
      ->capture_default_str();
  bench.add_option("--runs", runs, "Calls that are timed")
      ->check(CLI::Range(1, 100'000'000))
      ->capture_default_str();

  PrintFlags print_flags;
  CLI::App& print = AddCommandOnProgram(app, "print", "Show a program as text",
                                        print_flags.program);
  print.add_flag("--signature", print_flags.signature,
                 "Only its inputs, outputs and metadata");
  print.add_flag("--brief", print_flags.brief,
                 "Only its nodes, without their source lines");
  AddLibraryFlag(print, print_flags.libraries);

  PartitionFlags partition_flags;
  CLI::App& partition = AddCommandOnProgram(
      app, "partition", "Cut a program into pieces, and list them",
      partition_flags.program);
  partition
      .add_option("--target", partition_flags.targets,
                  "A class or a path of the modules that begin pieces; by "
                  "default, those that the model says must not be split")
      ->allow_extra_args(false);
  partition
      .add_option("--targets-per-piece", partition_flags.targets_per_piece,
                  "How many calls of targets a piece holds")
      ->capture_default_str();
  partition.add_option("--method", partition_flags.method,
                       "The method to cut, if not the first");
  partition.add_option("-o,--output", partition_flags.output,
                       "A folder that gets a .wick file for each piece");
  AddLibraryFlag(partition, partition_flags.libraries);

  ExplainFlags explain_flags;
  CLI::App& explain = AddCommandOnProgram(
      app, "explain",
      "List a program's branches, loops, guards and Python calls",
      explain_flags.program);
  AddLibraryFlag(explain, explain_flags.libraries);

  app.add_subcommand("passes",
                     "List the pipelines, the passes and their options");

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadUsage;
  }
  absl::Status status = capture     ? capture_model(capture_flags)
                        : opt       ? Opt(opt_flags)
                        : rewrite   ? Rewrite(rewrite_flags)
                        : run       ? Run(call_flags, outputs)
                        : bench     ? Bench(call_flags, warm_up_runs, runs)
                        : partition ? ListPieces(partition_flags)
                        : explain   ? Explain(explain_flags)
                        : print     ? Print(print_flags)
                                    : ListPasses();
  // A reader that has seen enough, such as `head`, is no failure.
  if (!std::cout.flush() && errno != EPIPE) {
    status.Update(absl::ErrnoToStatus(errno, "cannot write the output"));
  }
  if (status.ok()) return 0;
  std::cerr << "error: " << status.message() << "\n";
  return kFailure;
}

}  // namespace
}  // namespace wick::command

int main(int argc, char** argv) {
  // So that a closed pipe and a size limit are errors like any other.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // `bazel run` starts programs elsewhere, but paths are meant from where it
  // was run.
  for (const char* name :
       {"BUILD_WORKING_DIRECTORY", "WICK_CALLER_DIRECTORY"}) {
    const char* caller = std::getenv(name);
    if (caller != nullptr && chdir(caller) == 0) unsetenv(name);
  }
  try {
    return wick::command::Main(argc, argv);
  } catch (const std::exception& error) {
    const std::string_view message = error.what();
    std::cerr << "error: "
              << message.substr(0, message.find("\nException raised from"))
              << "\n";
    return wick::command::kFailure;
  }
}
