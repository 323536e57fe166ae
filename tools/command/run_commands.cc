#include <algorithm>
#include <chrono>
#include <iostream>
#include <numeric>

#include "ATen/Parallel.h"
#include "ATen/ScalarOps.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "ir/checkpoint/binding.h"
#include "ir/support/status_macros.h"
#include "ir/tensors.h"
#include "ir/tree_forms.h"
#include "runtime/module.h"
#include "tools/command/call_inputs.h"
#include "tools/command/commands.h"
#include "tools/command/json_output.h"
#include "tools/command/tensor_files.h"
#include "tools/command/terminal.h"

namespace wick::command {
namespace {

using Clock = std::chrono::steady_clock;
using Values = std::vector<c10::IValue>;

struct PreparedCall {
  Module module;
  Values inputs;
};

absl::StatusOr<PreparedCall> Prepare(const CallFlags& flags) {
  const ModuleOptions options = ModuleOptionsOf(flags);
  WICK_ASSIGN_OR_RETURN(ir::Program program,
                        LoadWithWeights(flags.program, flags));
  WICK_RETURN_IF_ERROR(ir::RequireBound(program));
  WICK_ASSIGN_OR_RETURN(
      Module module,
      Module::Create(std::make_shared<ir::Program>(std::move(program)),
                     options));
  WICK_RETURN_IF_ERROR(module.Inputs(flags.method).status());
  const ir::Program& loaded = module.program();
  const ir::Method& method = flags.method.empty()
                                 ? loaded.methods.front()
                                 : *loaded.FindMethod(flags.method);
  WICK_ASSIGN_OR_RETURN(Values inputs, GatherInputs(loaded, method, flags));
  return PreparedCall{std::move(module), std::move(inputs)};
}

CallOptions OptionsForNow(const CallFlags& flags) {
  CallOptions options{flags.method, flags.seed};
  if (flags.timeout) {
    options.deadline =
        Clock::now() + std::chrono::duration_cast<Clock::duration>(
                           std::chrono::duration<double>(*flags.timeout));
  }
  return options;
}

// A file, and the indices of the outputs that go into it.
using Destination = std::pair<std::string, std::vector<size_t>>;

absl::StatusOr<Destination> ParseDestination(const std::vector<Port>& ports,
                                             const std::string& flag) {
  const auto [name, path] = SplitNamedFile(flag);
  std::vector<size_t> indices(ports.size());
  std::iota(indices.begin(), indices.end(), 0);
  if (!name.empty()) {
    WICK_ASSIGN_OR_RETURN(const size_t index, FindPort(ports, name, "output"));
    indices = {index};
  }
  if (path.ends_with(".npy") && indices.size() != 1) {
    return absl::InvalidArgumentError(
        absl::StrCat("an .npy file holds one tensor, and the program has ",
                     indices.size(), " outputs; write safetensors",
                     ports.empty() ? "" : ", or pick one: --output ",
                     ports.empty() ? "" : ports[0].name + "=" + path));
  }
  return Destination(path, std::move(indices));
}

// A None is left out, and a list's items are numbered.
void AddTensors(const std::string& name, const c10::IValue& value,
                NamedTensors& tensors) {
  if (value.isList()) {
    for (size_t i = 0; i < value.toListRef().size(); ++i) {
      AddTensors(ir::PathOfItem(name, i), value.toListRef()[i], tensors);
    }
  } else if (!value.isNone()) {
    tensors.emplace_back(name, value.isTensor()
                                   ? value.toTensor()
                                   : c10::scalar_to_tensor(value.toScalar()));
  }
}

void Summarize(const std::string& name, const c10::IValue& value) {
  if (value.isList() && !value.toListRef().empty()) {
    for (size_t i = 0; i < value.toListRef().size(); ++i) {
      Summarize(ir::PathOfItem(name, i), value.toListRef()[i]);
    }
    return;
  }
  std::cout << name << ": ";
  if (!value.isTensor()) {
    std::cout << value << "\n";
    return;
  }
  constexpr int64_t kShown = 6;
  const at::Tensor flat = value.toTensor().flatten();
  std::cout << ir::StaticTypeOf(value.toTensor())
                   .value_or(ir::Type::AnyTensor())
                   .ToString();
  for (int64_t i = 0; !flat.is_meta() && i < std::min(kShown, flat.numel());
       ++i) {
    std::cout << " " << flat[i].item();
  }
  std::cout << (flat.numel() > kShown ? " ...\n" : "\n");
}

}  // namespace

absl::Status Run(const CallFlags& flags,
                 const std::vector<std::string>& outputs) {
  WICK_ASSIGN_OR_RETURN(PreparedCall call, Prepare(flags));
  WICK_ASSIGN_OR_RETURN(const std::vector<Port> ports,
                        call.module.Outputs(flags.method));
  std::vector<Destination> destinations;
  for (const std::string& flag : outputs) {
    WICK_ASSIGN_OR_RETURN(Destination next, ParseDestination(ports, flag));
    if (std::ranges::count(destinations, next.first, &Destination::first) > 0) {
      return absl::InvalidArgumentError(
          absl::StrCat("'", next.first, "' would be written twice"));
    }
    destinations.push_back(std::move(next));
  }
  WICK_ASSIGN_OR_RETURN(
      const Values results,
      call.module.CallFlat(std::move(call.inputs), OptionsForNow(flags)));
  for (const auto& [path, indices] : destinations) {
    NamedTensors tensors;
    for (size_t index : indices) {
      AddTensors(ports[index].name, results[index], tensors);
    }
    WICK_RETURN_IF_ERROR(WriteTensors(path, tensors));
  }
  for (size_t i = 0; destinations.empty() && i < results.size(); ++i) {
    Summarize(ports[i].name, results[i]);
  }
  return absl::OkStatus();
}

absl::Status Bench(const CallFlags& flags, const BenchFlags& bench) {
  const auto [warm_up_runs, runs, json] = bench;
  WICK_ASSIGN_OR_RETURN(const PreparedCall call, Prepare(flags));
  std::vector<double> times;
  for (int run = -warm_up_runs; run < runs; ++run) {
    Progress::Report(std::max(run, 0), runs);
    Values inputs = call.inputs;
    for (c10::IValue& input : inputs) {
      if (input.isTensor())
        input = input.toTensor().clone();  // The model may write to it.
    }
    // Each call starts from the saved state, which may otherwise grow.
    WICK_ASSIGN_OR_RETURN(const Module module, call.module.NewInstance());
    const Clock::time_point start = Clock::now();
    WICK_ASSIGN_OR_RETURN(
        const Values results,
        module.CallFlat(std::move(inputs), OptionsForNow(flags)));
    // Reading a number waits for a device that runs ahead.
    for (const c10::IValue& result : results) {
      if (result.isTensor() && !result.toTensor().is_meta())
        result.toTensor().cpu();
    }
    const std::chrono::duration<double, std::milli> time = Clock::now() - start;
    if (run >= 0) times.push_back(time.count());
  }
  std::ranges::sort(times);
  const double median = times[times.size() / 2],
               p90 = times[times.size() * 9 / 10];
  if (json) {
    PrintJson({{"median_ms", median},
               {"min_ms", times.front()},
               {"p90_ms", p90},
               {"runs", runs},
               {"threads", at::get_num_threads()}});
  } else {
    std::cout << absl::StrFormat(
        "median %.3f ms, min %.3f ms, p90 %.3f ms (%d runs, %d threads)\n",
        median, times.front(), p90, runs, at::get_num_threads());
  }
  return absl::OkStatus();
}

void SetThreads(int count) {
  if (count > 0) at::set_num_threads(count);
}

}  // namespace wick::command
