#include "passes/analysis/registry.h"

#include <algorithm>
#include <memory>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/message.h"
#include "google/protobuf/text_format.h"
#include "ir/support/spelling.h"
#include "ir/verifier.h"

namespace wick::analysis {
namespace {

namespace pb = google::protobuf;
using Inputs = RegisteredAnalysis::Inputs;

std::map<std::string, RegisteredAnalysis>& Registry() {
  static auto& registry = *new std::map<std::string, RegisteredAnalysis>();
  return registry;
}

std::vector<std::string> OptionNames(const pb::Message& options) {
  const pb::Descriptor& type = *options.GetDescriptor();
  std::vector<std::string> names;
  names.reserve(type.field_count());
  for (int i = 0; i < type.field_count(); ++i) {
    names.emplace_back(type.field(i)->name());
  }
  return names;
}

std::string OutputOf(const pb::Message& options) {
  const auto* field = options.GetDescriptor()->FindFieldByName("output");
  return field ? options.GetReflection()->GetString(options, field) : "";
}

// Keeps protobuf from logging what the caller reports in its own words.
class Silence final : public pb::io::ErrorCollector {
  void RecordError(int, int, std::string_view) override {}
};

bool SetField(pb::Message& message, const pb::FieldDescriptor& field,
              const Cell& value) {
  if (const auto* items = value.As<Cell::List>()) {
    return field.is_repeated() &&
           std::ranges::all_of(*items, [&](const Cell& item) {
             return SetField(message, field, item);
           });
  }
  const auto* text = value.As<std::string>();
  const bool takes_text = field.type() == pb::FieldDescriptor::TYPE_STRING;
  Silence silence;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&silence);
  return parser.ParseFieldValueFromString(
      text != nullptr && !takes_text ? *text : value.ToString(), &field,
      &message);
}

absl::Status Set(pb::Message& options, std::string_view analysis,
                 std::string_view setting, const Cell& value) {
  const std::string_view name = setting.substr(0, setting.find('.'));
  const auto* field = options.GetDescriptor()->FindFieldByName(name);
  if (field == nullptr) {
    return absl::InvalidArgumentError(
        absl::StrCat("the analysis '", analysis, "' has no option '", name, "'",
                     DidYouMean(name, OptionNames(options))));
  }
  const bool has_key = name.size() < setting.size();
  if (field->is_map() != has_key) {
    return absl::InvalidArgumentError(
        absl::StrCat("the option '", name, "' takes ",
                     has_key ? "no keys" : "a value for each of several keys"));
  }
  if (const auto* items = value.As<Cell::List>(); items && has_key) {
    for (size_t i = 0; i < items->size(); ++i) {
      WICK_RETURN_IF_ERROR(
          Set(options, analysis, absl::StrCat(setting, ".", i), (*items)[i]));
    }
    return absl::OkStatus();
  }
  pb::Message* holder = &options;
  if (has_key) {
    holder = options.GetReflection()->AddMessage(&options, field);
    const pb::Descriptor& entry = *field->message_type();
    SetField(*holder, *entry.map_key(),
             std::string(setting.substr(name.size() + 1)));
    field = entry.map_value();
  }
  if (SetField(*holder, *field, value)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("the option '", setting, "' takes ",
                   field->is_repeated() ? "values" : "one value", " of type ",
                   field->type_name(), ", not ", value.ToString()));
}

absl::StatusOr<Report> RunAndSave(const ir::Program& program,
                                  const std::string& name,
                                  const pb::Message& options,
                                  const Examples* examples) {
  WICK_ASSIGN_OR_RETURN(Report report,
                        Registry().at(name).run(program, options, examples));
  report.analysis = name;
  if (const std::string path = OutputOf(options); !path.empty()) {
    WICK_RETURN_IF_ERROR(report.Save(path));
  }
  return report;
}

}  // namespace

const std::map<std::string, RegisteredAnalysis>& RegisteredAnalyses() {
  return Registry();
}

bool RegisterAnalysis(std::string_view name, RegisteredAnalysis analysis) {
  const RegisteredAnalysis& kept =
      Registry()
          .insert_or_assign(std::string(name), std::move(analysis))
          .first->second;
  if (kept.inputs == Inputs::kRequired) return true;
  const RegisteredPass::Function<ir::Program> pass =
      [name = std::string(name)](
          ir::Program& program,
          const pb::Message* options) -> absl::StatusOr<bool> {
    if (OutputOf(*options).empty()) {
      return absl::InvalidArgumentError(
          "it only reports, so name a file in its option `output`, or run it "
          "with Program.analyze or `wick analyze`");
    }
    WICK_RETURN_IF_ERROR(RunAndSave(program, name, *options, nullptr).status());
    return false;
  };
  return RegisterPass(name, {kept.summary, kept.default_options, pass});
}

absl::StatusOr<Report> RunAnalysis(const ir::Program& program,
                                   const std::string& name,
                                   const Settings& settings,
                                   const Examples* examples) {
  const auto found = Registry().find(name);
  if (found == Registry().end()) {
    std::vector<std::string> known;
    known.reserve(Registry().size());
    for (const auto& entry : Registry()) known.push_back(entry.first);
    return absl::InvalidArgumentError(
        absl::StrCat("there is no analysis '", name, "', only ",
                     absl::StrJoin(known, ", "), DidYouMean(name, known)));
  }
  const RegisteredAnalysis& analysis = found->second;
  if (analysis.inputs == (examples ? Inputs::kUnused : Inputs::kRequired)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the analysis '", name, "' ",
        examples ? "takes no inputs" : "runs the program, so it needs inputs"));
  }
  const std::unique_ptr<pb::Message> options(analysis.default_options().New());
  for (const auto& [setting, value] : settings) {
    WICK_RETURN_IF_ERROR(Set(*options, name, setting, value));
  }
  WICK_RETURN_IF_ERROR(ir::Verify(program));
  return RunAndSave(program, name, *options, examples);
}

std::string DescribeAnalyses() {
  std::string text;
  for (const auto& [name, analysis] : Registry()) {
    absl::StrAppendFormat(
        &text, "  %-12s%s\n  %-12sOptions: %s\n", name, analysis.summary, "",
        absl::StrJoin(OptionNames(analysis.default_options()), ", "));
  }
  return text;
}

}  // namespace wick::analysis
