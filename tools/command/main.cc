#include <unistd.h>

#include <csignal>
#include <iostream>

#include "CLI/CLI.hpp"
#include "absl/strings/str_cat.h"
#include "ir/file.h"
#include "ir/support/spelling.h"
#include "tools/command/analysis_commands.h"
#include "tools/command/capture_command.h"
#include "tools/command/commands.h"
#include "tools/command/draw_command.h"
#include "tools/command/partition_command.h"
#include "tools/command/rewrite_command.h"
#include "tools/command/terminal.h"
#include "tools/command/version.h"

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

// For a command that runs none of the program's operators.
void AddLibraryFlag(CLI::App& command, LoadFlags& flags) {
  AddFilesFlag(command, "--library", flags.libraries,
               "A shared library that registers custom operators");
  flags.allow_unsafe_operators = true;
}

void AddLoadFlags(CLI::App& command, LoadFlags& flags) {
  AddLibraryFlag(command, flags);
  flags.allow_unsafe_operators = false;
  command.add_flag(
      "--allow-unsafe-operators", flags.allow_unsafe_operators,
      "Take operators that touch files or raw memory. Only for a trusted file");
}

void AddThreadsFlag(CLI::App& command, int& threads) {
  command
      .add_option("--threads", threads, "The threads that operators may use")
      ->check(CLI::Range(1, 1024));
}

void AddJsonFlag(CLI::App& command, bool& json, const std::string& what = "") {
  command.add_flag("--json", json,
                   what.empty() ? "Print JSON" : "Print " + what + " as JSON");
}

void AddTimeoutFlag(CLI::App& command, CallFlags& flags) {
  command
      .add_option("--timeout", flags.timeout, "Fail a call that takes longer")
      ->type_name("SECONDS")
      ->check(CLI::Range(0.0, 1e9));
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
  AddLoadFlags(command, flags.load);
  command.add_option("--device", flags.device,
                     "Where to run, if not where the model was");
  AddThreadsFlag(command, flags.threads);
  command.add_option("--seed", flags.seed, "Seeds the random generator");
  return command;
}

void AddReportFlags(CLI::App& command, ReportFlags& flags) {
  command
      .add_option("--batch", flags.batches,
                  "As --input, for one of several calls. May be repeated")
      ->type_name("[NAME=]FILE")
      ->allow_extra_args(false);
  command.add_option("--table", flags.table, "Give only this table");
  CLI::Option* json = command.add_flag("--json", flags.json, "Print JSON");
  command.add_flag("--csv", flags.csv, "Print a table as CSV")->excludes(json);
  command.add_option("-o,--output", flags.output,
                     "A .json, .csv or text file to write instead");
}

CLI::App& AddAnalyzeCommand(CLI::App& app, CallFlags& call,
                            AnalyzeFlags& flags) {
  CLI::App& command =
      AddCallCommand(app, "analyze",
                     "Measure a program's shapes, cost, time or numbers", call);
  command.add_option("analysis", flags.analysis, "One of those below")
      ->required();
  const auto add_pairs = [&](const std::string& name,
                             std::vector<std::string>& pairs,
                             const std::string& help) {
    command.add_option(name, pairs, help + ". May be repeated")
        ->type_name("NAME=VALUE")
        ->allow_extra_args(false)
        ->check([](const std::string& text) {
          return text.find('=') == text.npos ? "expected NAME=VALUE" : "";
        });
  };
  add_pairs("--set", flags.settings, "An option of the analysis");
  add_pairs("--size", flags.sizes,
            "A size, as x_0=8, or a shape, as x=8,3,224,224");
  AddReportFlags(command, flags.report);
  command.footer([] { return "ANALYSES:\n" + ListAnalyses(); });
  return command;
}

CLI::App& AddDiffCommand(CLI::App& app, CallFlags& call, DiffFlags& flags) {
  CLI::App& command = AddCallCommand(
      app, "diff", "Find the first module where two programs part", call);
  command.add_option("other", flags.other, "The program to compare it with")
      ->required();
  command.add_option("--rtol", flags.rtol, "The relative tolerance")
      ->check(CLI::NonNegativeNumber);
  command.add_option("--atol", flags.atol, "The absolute tolerance")
      ->check(CLI::NonNegativeNumber);
  command
      .add_option("--module", flags.modules,
                  "A class or path to compare, if not all. May be repeated")
      ->allow_extra_args(false);
  AddReportFlags(command, flags.report);
  command.footer(
      "The exit status is 0 if they agree, 1 if they part, and 2 on an error.");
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
  return message + "\nRun with --help for more information.";
}

int Main(int argc, char** argv) {
  CLI::App app(
      "Captures PyTorch models, optimizes them, and runs them without Python.",
      "wick");
  app.require_subcommand(1);
  app.set_version_flag(
      "--version",
      absl::StrCat("wick ", WICK_VERSION, " (LibTorch ", WICK_TORCH_VERSION,
                   ", file format ", ir::kFormatVersion, ")"));
  const std::string pipeline_help =
      "A pipeline's or a pass's name, such as optimize; a .txtpb file; or its "
      "text";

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
  AddThreadsFlag(capture, capture_flags.threads);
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
  AddLoadFlags(opt, opt_flags.load);
  AddThreadsFlag(opt, opt_flags.threads);
  AddJsonFlag(opt, opt_flags.json, "the report");
  opt.add_flag("--report", opt_flags.report, "Print each pass's time");

  RewriteFlags rewrite_flags;
  const std::string source_pipeline_help =
      "A pipeline's or a pass's name, a .txtpb file, or its text";
  CLI::App& rewrite =
      *app.add_subcommand("rewrite", "Run source passes on a Python file");
  rewrite.add_option("file", rewrite_flags.file, "A .py file")->required();
  rewrite
      .add_option("--pipeline", rewrite_flags.pipeline, source_pipeline_help)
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

  AddTimeoutFlag(run, call_flags);

  BenchFlags bench_flags;
  CLI::App& bench =
      AddCallCommand(app, "bench", "Time a program's calls", call_flags);
  bench
      .add_option("--warmup", bench_flags.warm_up_runs,
                  "Calls that are not timed")
      ->check(CLI::NonNegativeNumber)
      ->capture_default_str();
  bench.add_option("--runs", bench_flags.runs, "Calls that are timed")
      ->check(CLI::Range(1, 100'000'000))
      ->capture_default_str();
  AddTimeoutFlag(bench, call_flags);
  AddJsonFlag(bench, bench_flags.json);

  AnalyzeFlags analyze_flags;
  CLI::App& analyze = AddAnalyzeCommand(app, call_flags, analyze_flags);
  DiffFlags diff_flags;
  CLI::App& diff = AddDiffCommand(app, call_flags, diff_flags);

  PrintFlags print_flags;
  CLI::App& print = AddCommandOnProgram(app, "print", "Show a program as text",
                                        print_flags.program);
  print.add_flag("--signature", print_flags.signature,
                 "Only its inputs, outputs and metadata");
  print.add_flag("--brief", print_flags.brief,
                 "Only its nodes, without their source lines");
  AddJsonFlag(print, print_flags.json, "its signature");
  AddLibraryFlag(print, print_flags.load);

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
  AddJsonFlag(partition, partition_flags.json);
  AddLoadFlags(partition, partition_flags.load);

  CheckFlags explain_flags;
  CLI::App& explain = AddCommandOnProgram(
      app, "explain",
      "List a program's branches, loops, guards and Python calls",
      explain_flags.program);
  AddJsonFlag(explain, explain_flags.json);
  AddLibraryFlag(explain, explain_flags.load);

  CheckFlags verify_flags;
  CLI::App& verify = AddCommandOnProgram(
      app, "verify", "Check a file's graph, and the checksums of its weights",
      verify_flags.program);
  AddJsonFlag(verify, verify_flags.json);
  AddLoadFlags(verify, verify_flags.load);

  DrawFlags draw_flags;
  CLI::App& draw = AddCommandOnProgram(app, "draw", "Draw a program's graph",
                                       draw_flags.program);
  draw.add_option("-o,--output", draw_flags.output,
                  "An .svg, .html, .dot, .png or .pdf file. By default, an "
                  ".svg file named after the program");
  draw.add_option("--depth", draw_flags.options.depth,
                  "The levels of modules to unfold. By default, what stays "
                  "readable")
      ->check(CLI::NonNegativeNumber);
  draw.add_option("--module", draw_flags.options.module,
                  "A module's path or class, to draw only its first call");
  draw.add_option("--method", draw_flags.options.method,
                  "The method to draw, if not the program's first");
  AddLibraryFlag(draw, draw_flags.load);

  bool passes_as_json = false;
  AddJsonFlag(*app.add_subcommand(
                  "passes", "List the pipelines, the passes and their options"),
              passes_as_json);

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    PrintError(ExplainUsage(&app, error));
    return kBadUsage;
  }
  SetThreads(opt_flags.threads);
  // Python takes this process over, and shows its own.
  std::optional<Progress> progress;
  if (!capture)
    progress.emplace("wick " + app.get_subcommands().front()->get_name());
  if (diff) return Diff(call_flags, diff_flags);
  absl::Status status = capture     ? capture_model(capture_flags)
                        : opt       ? Opt(opt_flags)
                        : rewrite   ? Rewrite(rewrite_flags)
                        : run       ? Run(call_flags, outputs)
                        : bench     ? Bench(call_flags, bench_flags)
                        : partition ? ListPieces(partition_flags)
                        : analyze   ? Analyze(call_flags, analyze_flags)
                        : draw      ? DrawProgram(draw_flags)
                        : explain   ? Explain(explain_flags)
                        : verify    ? Verify(verify_flags)
                        : print     ? Print(print_flags)
                                    : ListPasses(passes_as_json);
  // A reader that has seen enough, such as `head`, is no failure.
  if (!std::cout.flush() && errno != EPIPE) {
    status.Update(absl::ErrnoToStatus(errno, "cannot write the output"));
  }
  if (status.ok()) return 0;
  PrintError(status.message());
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
    wick::command::PrintError(
        message.substr(0, message.find("\nException raised from")));
    return wick::command::kFailure;
  }
}
