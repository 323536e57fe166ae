#include <iostream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/message.h"
#include "ir/explain.h"
#include "ir/file.h"
#include "ir/printer.h"
#include "passes/graph/narrow_linears/narrow_linears.h"
#include "passes/manager/replay.h"
#include "tools/command/commands.h"
#include "tools/command/json_output.h"

namespace wick::command {
namespace {

Json ToJson(const ir::Operand& operand) {
  if (const auto* items = operand.As<ir::Operand::List>()) {
    Json list = Json::array();
    for (const ir::Operand& item : *items) list.push_back(ToJson(item));
    return list;
  }
  if (const auto* text = operand.As<std::string>()) return *text;
  if (const auto* flag = operand.As<bool>()) return *flag;
  if (const auto* number = operand.As<int64_t>()) return *number;
  if (const auto* number = operand.As<double>()) return *number;
  return operand.is_none() ? Json() : Json(operand.ToString());
}

// From each input's and each output's path to its type.
Json PortsOf(const ir::Program& program, const ir::Method& method) {
  const ir::Function& function = *program.FindFunction(method.function);
  Json ports = {{"inputs", Json::object()}, {"outputs", Json::object()}};
  size_t index = 0;
  for (const std::string& path : method.InputPaths())
    ports["inputs"][path] =
        function.body().arguments()[index++]->type().ToString();
  index = 0;
  for (const std::string& path : method.OutputPaths())
    ports["outputs"][path] = function.result_types[index++].ToString();
  return ports;
}

bool IsTheUsers(std::string_view key) { return !key.starts_with("wick."); }

void PrintSignature(const ir::Program& program) {
  for (const ir::Method& method : program.methods) {
    std::cout << "method " << method.name << "\n";
    const Json ports = PortsOf(program, method);
    for (const auto& [path, type] : ports["inputs"].items())
      std::cout << "  in   " << path << ": " << type.get<std::string>() << "\n";
    for (const auto& [path, type] : ports["outputs"].items())
      std::cout << "  out  " << path << ": " << type.get<std::string>() << "\n";
  }
  for (const auto& [key, value] : program.metadata) {
    if (IsTheUsers(key))
      std::cout << "metadata " << key << " = " << value.ToString() << "\n";
  }
}

Json SignatureOf(const ir::Program& program) {
  Json signature = {{"methods", Json::object()}, {"metadata", Json::object()}};
  for (const ir::Method& method : program.methods)
    signature["methods"][method.name] = PortsOf(program, method);
  for (const auto& [key, value] : program.metadata) {
    if (IsTheUsers(key)) signature["metadata"][key] = ToJson(value);
  }
  return signature;
}

void ReportOnPasses(const OptFlags& flags,
                    const std::vector<PassReport>& reports,
                    const ir::Program& result) {
  const auto noted = result.metadata.find(kLargestWeightError);
  const std::optional<double> error =
      noted == result.metadata.end() ? std::nullopt : noted->second.AsReal();
  if (flags.json) {
    Json runs = Json::array();
    for (const auto& [pass, changed, seconds] : reports)
      runs.push_back(
          {{"pass", pass}, {"changed", changed}, {"seconds", seconds}});
    PrintJson({{"passes", runs},
               {"largest_weight_error", error ? Json(*error) : Json()}});
    return;
  }
  for (size_t i = 0; flags.report && i < reports.size(); ++i) {
    std::cout << absl::StrFormat("%-26s%10.2f ms%s\n", reports[i].pass,
                                 reports[i].seconds * 1e3,
                                 reports[i].changed ? "  changed" : "");
  }
  if (!error) return;
  std::cout << absl::StrFormat(
      "Rounding has changed a layer's weights by up to %.2g%%. To see what "
      "that does to the results, compare the two files with `wick diff`.\n",
      *error * 100);
}

Json OptionNamesOf(const RegisteredPass& pass) {
  Json names = Json::array();
  const auto* type =
      pass.default_options ? pass.default_options().GetDescriptor() : nullptr;
  for (int i = 0; type != nullptr && i < type->field_count(); ++i)
    names.push_back(type->field(i)->name());
  return names;
}

}  // namespace

absl::Status Opt(const OptFlags& flags) {
  WICK_ASSIGN_OR_RETURN(const Pipeline pipeline,
                        Pipeline::Resolve(flags.pipeline));
  WICK_ASSIGN_OR_RETURN(const ir::Program program,
                        Load(flags.program, flags.load));
  std::string command = "wick opt";
  for (const std::string& library : flags.load.libraries)
    absl::StrAppend(&command, " --library '", library, "'");
  std::vector<PassReport> reports;
  WICK_ASSIGN_OR_RETURN(
      const ir::Program result,
      RunPipelineWithReplay(program, pipeline, {flags.dump_directory, &reports},
                            command));
  WICK_RETURN_IF_ERROR(ir::Save(result, flags.output));
  ReportOnPasses(flags, reports, result);
  return absl::OkStatus();
}

absl::Status Print(const PrintFlags& flags) {
  WICK_ASSIGN_OR_RETURN(const ir::Program program,
                        Load(flags.program, flags.load));
  if (flags.json) {
    PrintJson(SignatureOf(program));
  } else if (flags.signature) {
    PrintSignature(program);
  } else {
    std::cout << ir::Print(
        program, {.origins = !flags.brief, .declarations = !flags.brief});
  }
  return absl::OkStatus();
}

absl::Status Explain(const CheckFlags& flags) {
  WICK_ASSIGN_OR_RETURN(const ir::Program program,
                        Load(flags.program, flags.load));
  std::cout << (flags.json ? ir::ExplainAsJson(program) : ir::Explain(program));
  return absl::OkStatus();
}

absl::Status ListPasses(bool json) {
  if (!json) {
    std::cout << DescribePasses();
    return absl::OkStatus();
  }
  Json all = {{"pipelines", RegisteredPipelines()}, {"passes", Json::object()}};
  for (const auto& [name, pass] : RegisteredPasses()) {
    all["passes"][name] = {
        {"works_on", pass.WorksOn<ir::Program>() ? "graph" : "source"},
        {"summary", pass.summary},
        {"options", OptionNamesOf(pass)}};
  }
  PrintJson(all);
  return absl::OkStatus();
}

}  // namespace wick::command
