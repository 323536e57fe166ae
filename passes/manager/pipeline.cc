#include "passes/manager/pipeline.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/text_format.h"
#include "ir/support/files.h"
#include "ir/support/spelling.h"
#include "passes/manager/added_passes.h"
#include "passes/manager/pipeline.pb.h"

namespace wick {
namespace {

namespace pb = google::protobuf;
using Places = pb::TextFormat::ParseInfoTree;

constexpr int kMaxTextDepth = 64;
// With each definition written out wherever it is used.
constexpr int kMaxSteps = 100'000;
constexpr int kMaxStepDepth = 200;

template <typename Map>
void AppendKeys(const Map& map, std::vector<std::string>& keys) {
  for (const auto& entry : map) keys.push_back(entry.first);
}

absl::Status ErrorAt(std::string_view source, int line, int column,
                     std::string_view message) {
  return absl::InvalidArgumentError(
      absl::StrCat(source, ":", line + 1, ":", column + 1, ": ", message));
}

std::vector<const pb::FieldDescriptor*> OptionExtensions() {
  // Descriptors are built on first use, and only built ones are listed.
  for (const auto& [name, pass] : RegisteredPasses()) {
    if (pass.default_options)
      std::ignore = pass.default_options().GetDescriptor();
  }
  std::vector<const pb::FieldDescriptor*> extensions;
  pb::DescriptorPool::generated_pool()->FindAllExtensions(
      PassOptions::descriptor(), &extensions);
  for (const auto& [name, added] : AddedPasses())
    extensions.push_back(added->extension);
  return extensions;
}

// The added passes as one parse sees them, while other threads may add more.
class AddedOptions final : public pb::TextFormat::Finder {
 public:
  const pb::FieldDescriptor* FindExtension(
      pb::Message* message, const std::string& name) const override {
    for (const auto& [unused, added] : passes) {
      if (added->extension->full_name() == name &&
          added->extension->containing_type() == message->GetDescriptor()) {
        return added->extension;
      }
    }
    return Finder::FindExtension(message, name);
  }

  pb::MessageFactory* FindExtensionFactory(
      const pb::FieldDescriptor* field) const override {
    for (const auto& [unused, added] : passes) {
      if (added->extension == field) return added->factory;
    }
    return nullptr;
  }

  const std::map<std::string, const AddedPass*> passes = AddedPasses();
};

const pb::Descriptor* FindMessageType(std::string_view name) {
  for (const pb::FieldDescriptor* extension : OptionExtensions()) {
    const pb::Descriptor* type = extension->message_type();
    if (type != nullptr && type->full_name() == name) return type;
  }
  return pb::DescriptorPool::generated_pool()->FindMessageTypeByName(name);
}

// Protobuf reports an unknown name only in prose, with the names in quotes.
class FirstError final : public pb::io::ErrorCollector {
 public:
  FirstError(std::string_view source, std::string_view text)
      : source_(source), text_(text) {}

  void RecordError(int line, int column, std::string_view message) override {
    if (!status.ok()) return;
    const std::vector<std::string_view> parts = absl::StrSplit(message, '"');
    std::string text(absl::StripSuffix(message, "."));
    std::string_view name;
    std::vector<std::string> known;
    if (parts.size() > 3 && absl::StrContains(message, "no field named")) {
      name = parts[3];
      text = absl::StrCat(parts[1], " has no field '", name, "'");
      const pb::Descriptor* type = FindMessageType(parts[1]);
      for (int i = 0; type != nullptr && i < type->field_count(); ++i) {
        known.emplace_back(type->field(i)->name());
      }
    } else if (parts.size() > 1 && message.starts_with("Extension")) {
      name = parts[1];
      text = absl::StrCat("no pass has the options '", name, "'");
      for (const auto* field : OptionExtensions())
        known.emplace_back(field->full_name());
    }
    if (!name.empty()) MoveToName(name, line, column);
    status = ErrorAt(source_, line, column, text + DidYouMean(name, known));
  }

  absl::Status status;

 private:
  // Protobuf points at the token after the name, which may be on a later line.
  void MoveToName(std::string_view name, int& line, int& column) const {
    const std::vector<std::string_view> lines = absl::StrSplit(text_, '\n');
    for (int at = std::min<int>(line, lines.size() - 1); at >= 0; --at) {
      const size_t found =
          lines[at].rfind(name, at == line ? column : name.npos);
      if (found == name.npos) continue;
      line = at;
      column = static_cast<int>(found);
      return;
    }
  }

  std::string_view source_;
  std::string_view text_;
};

Pipeline OnePass(const std::string& name, const RegisteredPass& pass,
                 const RegisteredPass::Options* options) {
  Pipeline step;
  step.pass_name = name;
  step.pass = &pass;
  if (options == nullptr && pass.default_options)
    options = &pass.default_options();
  if (options != nullptr) {
    std::shared_ptr<pb::Message> copy(options->New());
    copy->CopyFrom(*options);
    step.options = std::move(copy);
  }
  return step;
}

// Adds its steps to `count`, and returns how deep they nest.
int Measure(const Pipeline& pipeline, int& count) {
  int depth = 0;
  for (const Pipeline& step : pipeline.steps)
    depth = std::max(depth, Measure(step, count));
  ++count;
  return depth + 1;
}

class Resolver {
 public:
  Resolver(std::string_view source, const AddedOptions& added)
      : source_(source), added_(added) {}

  absl::StatusOr<Pipeline> Resolve(const PipelineProto& proto,
                                   const Places& places) {
    const auto* field = PipelineProto::descriptor()->FindFieldByName("define");
    for (int i = 0; i < proto.define_size(); ++i) {
      const std::string& name = proto.define(i).name();
      if (name.empty() || defined_.contains(name)) {
        return Error(places, field, i,
                     "each definition needs a name of its own");
      }
      WICK_ASSIGN_OR_RETURN(
          Pipeline steps,
          Sequence(proto.define(i), *places.GetTreeForNested(field, i)));
      defined_[name] = std::move(steps);
    }
    return Sequence(proto, places);
  }

 private:
  absl::Status Error(const Places& places, const pb::FieldDescriptor* field,
                     int index, std::string_view message) const {
    const auto place = field->is_repeated()
                           ? places.GetFieldLocation(field, index)
                           : places.GetFieldLocation(field);
    const auto at =
        place.ok() ? place->full.start : pb::TextFormat::ParseLocation(0, 0);
    return ErrorAt(source_, at.line, at.column, message);
  }

  template <typename Holder>
  absl::StatusOr<Pipeline> Sequence(const Holder& holder,
                                    const Places& places) {
    const auto* field = Holder::descriptor()->FindFieldByName("steps");
    Pipeline sequence;
    for (int i = 0; i < holder.steps_size(); ++i) {
      if (holder.steps(i).kind_case() == PipelineProto::Step::KIND_NOT_SET) {
        return Error(places, field, i,
                     "a step needs a pass, a pipeline or a fixed_point");
      }
      WICK_ASSIGN_OR_RETURN(
          sequence.steps.emplace_back(),
          Step(holder.steps(i), *places.GetTreeForNested(field, i)));
    }
    return sequence;
  }

  absl::StatusOr<Pipeline> Step(const PipelineProto::Step& step,
                                const Places& places) {
    auto field = [](std::string_view name) {
      return PipelineProto::Step::descriptor()->FindFieldByName(name);
    };
    auto error = [&](std::string_view name, const auto&... message) {
      return Error(places, field(name), -1, absl::StrCat(message...));
    };
    if (step.has_options() && !step.has_pass()) {
      return error("options", "only a pass takes options");
    }
    std::vector<std::string> known;
    if (step.has_fixed_point()) {
      if (step.fixed_point().max_rounds() < 1) {
        return error("fixed_point", "max_rounds must be at least 1");
      }
      WICK_ASSIGN_OR_RETURN(
          Pipeline loop,
          Sequence(step.fixed_point(),
                   *places.GetTreeForNested(field("fixed_point"), -1)));
      loop.max_rounds = step.fixed_point().max_rounds();
      return loop;
    }
    if (step.has_pipeline()) {
      const std::string& name = step.pipeline();
      if (defined_.contains(name)) {
        const int depth = Measure(defined_.at(name), copied_steps_);
        if (depth <= kMaxStepDepth && copied_steps_ <= kMaxSteps)
          return defined_.at(name);
        return error("pipeline", "written out, the definitions have more than ",
                     kMaxSteps, " steps, or nest more than ", kMaxStepDepth,
                     " deep");
      }
      if (RegisteredPipelines().contains(name)) return Pipeline::Resolve(name);
      AppendKeys(defined_, known);
      AppendKeys(RegisteredPipelines(), known);
      return error("pipeline", "there is no pipeline '", name, "'",
                   DidYouMean(name, known));
    }
    const RegisteredPass* pass = nullptr;
    const pb::Descriptor* options_type = nullptr;
    if (RegisteredPasses().contains(step.pass())) {
      pass = &RegisteredPasses().at(step.pass());
      if (pass->default_options)
        options_type = pass->default_options().GetDescriptor();
    } else if (added_.passes.contains(step.pass())) {
      const AddedPass& added = *added_.passes.at(step.pass());
      pass = &added.pass;
      options_type = added.extension->message_type();
    } else {
      AppendKeys(RegisteredPasses(), known);
      AppendKeys(added_.passes, known);
      return error("pass", "there is no pass '", step.pass(), "'",
                   DidYouMean(step.pass(), known));
    }
    const pb::Message* options = nullptr;
    std::vector<const pb::FieldDescriptor*> given;
    PassOptions::GetReflection()->ListFields(step.options(), &given);
    for (const pb::FieldDescriptor* extension : given) {
      if (options_type == nullptr ||
          options_type != extension->message_type()) {
        return error("options", "the pass '", step.pass(),
                     "' does not take the options '", extension->full_name(),
                     "'");
      }
      options = &PassOptions::GetReflection()->GetMessage(
          step.options(), extension, added_.FindExtensionFactory(extension));
    }
    return OnePass(step.pass(), *pass, options);
  }

  std::string_view source_;
  const AddedOptions& added_;
  std::map<std::string, Pipeline> defined_;
  int copied_steps_ = 0;
};

std::string DescribeOptions(const pb::Message& defaults) {
  const pb::Descriptor& type = *defaults.GetDescriptor();
  std::string text;
  for (int i = 0; i < type.field_count(); ++i) {
    // Left out, such an option need not act as 0 or false does.
    std::string value = type.field(i)->is_repeated() ? "[]" : "...";
    if (type.field(i)->has_default_value()) {
      pb::TextFormat::PrintFieldValueToString(defaults, type.field(i), -1,
                                              &value);
    }
    absl::StrAppend(&text, " ", type.field(i)->name(), ": ", value);
  }
  for (const pb::FieldDescriptor* extension : OptionExtensions()) {
    if (extension->message_type() != &type) continue;
    return absl::StrCat("options { [", extension->full_name(), "] {", text,
                        " } }");
  }
  return "";
}

template <typename Subject>
std::string DescribePassesOn() {
  std::string text;
  for (const auto& [name, pass] : RegisteredPasses()) {
    if (!pass.WorksOn<Subject>()) continue;
    absl::StrAppendFormat(&text, "  %-24s%s\n", name, pass.summary);
    if (pass.default_options) {
      absl::StrAppendFormat(&text, "  %-24s%s\n", "",
                            DescribeOptions(pass.default_options()));
    }
  }
  return text;
}

}  // namespace

absl::StatusOr<Pipeline> Pipeline::Parse(std::string_view text,
                                         std::string_view source) {
  // Protobuf ends a comment only at a line feed.
  const std::string clean = absl::StrReplaceAll(WithoutByteOrderMark(text),
                                                {{"\r\n", "\n"}, {"\r", "\n"}});
  text = clean;
  FirstError errors(source, text);
  Places places;
  pb::TextFormat::Parser parser;
  const AddedOptions added;
  parser.SetFinder(&added);
  parser.RecordErrorsTo(&errors);
  parser.WriteLocationsTo(&places);
  parser.SetRecursionLimit(kMaxTextDepth);
  PipelineProto proto;
  if (!parser.ParseFromString(text, &proto)) {
    errors.RecordError(0, 0, "this is no pipeline");
    return errors.status;
  }
  return Resolver(source, added).Resolve(proto, places);
}

absl::StatusOr<Pipeline> Pipeline::Read(const std::string& path) {
  WICK_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  return Parse(text, path);
}

absl::StatusOr<Pipeline> Pipeline::Resolve(const std::string& spec) {
  if (RegisteredPipelines().contains(spec)) {
    return Parse(RegisteredPipelines().at(spec), spec);
  }
  if (RegisteredPasses().contains(spec))
    return OnePass(spec, RegisteredPasses().at(spec), nullptr);
  const auto added = AddedPasses();
  if (added.contains(spec)) return OnePass(spec, added.at(spec)->pass, nullptr);
  std::error_code ignored;
  if (std::filesystem::exists(spec, ignored)) return Read(spec);
  if (spec.find_first_of("{:\n") != spec.npos) return Parse(spec);
  if (spec.find_first_of("./") != spec.npos) return Read(spec);
  std::vector<std::string> known;
  AppendKeys(RegisteredPipelines(), known);
  AppendKeys(RegisteredPasses(), known);
  AppendKeys(added, known);
  return absl::InvalidArgumentError(absl::StrCat(
      "there is no pipeline or pass '", spec, "'", DidYouMean(spec, known)));
}

std::string DescribePasses() {
  std::string text = "Pipelines:\n";
  for (const auto& [name, source] : RegisteredPipelines()) {
    // By convention, the first line is a comment that sums the pipeline up.
    const std::string first_line = source.substr(0, source.find('\n'));
    absl::StrAppendFormat(&text, "  %-24s%s\n", name,
                          absl::StripPrefix(first_line, "# "));
  }
  return absl::StrCat(text, "\nGraph passes:\n",
                      DescribePassesOn<ir::Program>(), "\nSource passes:\n",
                      DescribePassesOn<syntax::Tree>());
}

}  // namespace wick
