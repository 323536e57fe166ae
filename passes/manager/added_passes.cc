#include "passes/manager/added_passes.h"

#include <algorithm>
#include <deque>
#include <mutex>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/descriptor.pb.h"
#include "google/protobuf/dynamic_message.h"
#include "passes/manager/pipeline.pb.h"

namespace wick {
namespace {

namespace pb = google::protobuf;
using Field = pb::FieldDescriptorProto;

// Far above the numbers of compiled passes.
constexpr int kFirstNumber = 1'000'000;

struct Entry {
  pb::DescriptorPool pool{pb::DescriptorPool::generated_pool()};
  pb::DynamicMessageFactory factory;
  AddedPass added;
};

struct Table {
  std::mutex mutex;
  std::deque<Entry> entries;  // A parsed pipeline may refer to any of them.
  std::map<std::string, const AddedPass*> latest;
};

Table& TheTable() {
  static auto& table = *new Table();
  return table;
}

bool IsName(std::string_view name) {
  return !name.empty() && !absl::ascii_isdigit(name[0]) &&
         std::ranges::all_of(
             name, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
}

pb::FileDescriptorProto SchemaOf(const PassDefinition& pass, int number) {
  constexpr Field::Type kTypes[] = {Field::TYPE_BOOL, Field::TYPE_INT64,
                                    Field::TYPE_DOUBLE, Field::TYPE_STRING};
  pb::FileDescriptorProto file;
  file.set_name("added_pass.proto");
  file.set_package("wick");
  file.add_dependency(PassOptions::descriptor()->file()->name());
  pb::DescriptorProto& message = *file.add_message_type();
  message.set_name(pass.name + "_options");
  for (const PassDefinition::Option& option : pass.options) {
    Field& field = *message.add_field();
    field.set_name(option.name);
    field.set_number(message.field_size());
    field.set_type(kTypes[static_cast<int>(option.kind)]);
    field.set_label(option.is_repeated ? Field::LABEL_REPEATED
                                       : Field::LABEL_OPTIONAL);
  }
  Field& extension = *file.add_extension();
  extension.set_name(pass.name);
  extension.set_number(number);
  extension.set_extendee(".wick.PassOptions");
  extension.set_label(Field::LABEL_OPTIONAL);
  extension.set_type(Field::TYPE_MESSAGE);
  extension.set_type_name(absl::StrCat(".wick.", message.name()));
  return file;
}

// `index` is negative for a field that is not repeated.
ir::Operand ValueOf(const pb::Message& options,
                    const pb::FieldDescriptor* field, int index) {
  const pb::Reflection& read = *options.GetReflection();
  switch (field->cpp_type()) {
    case pb::FieldDescriptor::CPPTYPE_BOOL:
      return index < 0 ? read.GetBool(options, field)
                       : read.GetRepeatedBool(options, field, index);
    case pb::FieldDescriptor::CPPTYPE_INT64:
      return index < 0 ? read.GetInt64(options, field)
                       : read.GetRepeatedInt64(options, field, index);
    case pb::FieldDescriptor::CPPTYPE_DOUBLE:
      return index < 0 ? read.GetDouble(options, field)
                       : read.GetRepeatedDouble(options, field, index);
    default:
      return index < 0 ? read.GetString(options, field)
                       : read.GetRepeatedString(options, field, index);
  }
}

ir::Metadata ValuesOf(const pb::Message* options) {
  ir::Metadata values;
  if (options == nullptr) return values;
  std::vector<const pb::FieldDescriptor*> given;
  options->GetReflection()->ListFields(*options, &given);
  for (const pb::FieldDescriptor* field : given) {
    ir::Operand& value = values[std::string(field->name())];
    if (!field->is_repeated()) {
      value = ValueOf(*options, field, -1);
      continue;
    }
    ir::Operand::List items(
        options->GetReflection()->FieldSize(*options, field));
    for (int i = 0; i < std::ssize(items); ++i)
      items[i] = ValueOf(*options, field, i);
    value = std::move(items);
  }
  return values;
}

class Complaint final : public pb::DescriptorPool::ErrorCollector {
 public:
  void RecordError(std::string_view, std::string_view, const pb::Message*,
                   ErrorLocation, std::string_view message) override {
    text = message;
  }

  std::string text;
};

}  // namespace

absl::Status AddPass(const PassDefinition& definition) {
  const std::string& name = definition.name;
  if (!IsName(name)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "a pass's name has letters, digits and underscores, unlike '", name,
        "'"));
  }
  if (RegisteredPasses().contains(name) ||
      RegisteredPipelines().contains(name)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "'", name, "' is built into wick; give the pass another name"));
  }
  Table& table = TheTable();
  const std::lock_guard lock(table.mutex);
  Entry& entry = table.entries.emplace_back();
  Complaint complaint;
  const pb::FileDescriptor* file = entry.pool.BuildFileCollectingErrors(
      SchemaOf(definition,
               kFirstNumber + static_cast<int>(table.entries.size())),
      &complaint);
  if (file == nullptr) {
    return absl::InvalidArgumentError(absl::StrCat(
        "a pipeline could not name the pass '", name, "': ", complaint.text));
  }
  const RegisteredPass::Function<ir::Program> run =
      [run = definition.run](ir::Program& program, const pb::Message* options) {
        return run(program, ValuesOf(options));
      };
  entry.added = {RespectingModules({definition.summary, nullptr, run}),
                 file->extension(0), &entry.factory};
  table.latest[name] = &entry.added;
  return absl::OkStatus();
}

std::map<std::string, const AddedPass*> AddedPasses() {
  const std::lock_guard lock(TheTable().mutex);
  return TheTable().latest;
}

}  // namespace wick
