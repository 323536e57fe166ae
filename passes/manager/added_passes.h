#ifndef WICK_PASSES_MANAGER_ADDED_PASSES_H_
#define WICK_PASSES_MANAGER_ADDED_PASSES_H_

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/program.h"
#include "passes/manager/registry.h"

namespace google::protobuf {
class FieldDescriptor;
class MessageFactory;
}  // namespace google::protobuf

// Graph passes that come into being as the process runs, and so have no
// compiled message for their options. Any thread may add or find one.
namespace wick {

struct PassDefinition {
  struct Option {
    enum class Kind { kBool, kInt, kFloat, kString };
    std::string name;
    Kind kind = Kind::kInt;
    bool is_repeated = false;
  };

  std::string name;
  std::string summary;
  // A pipeline gives them as `options { [wick.NAME] { ... } }`.
  std::vector<Option> options;
  // It gets the options that are given, and returns whether it changed the
  // program. Calling ir::NoteRewrite is its own job.
  std::function<absl::StatusOr<bool>(ir::Program&, const ir::Metadata&)> run;
};

// It takes the place of an added pass of that name, for pipelines that are
// parsed from then on. The names of linked passes and pipelines are refused.
absl::Status AddPass(const PassDefinition& definition);

struct AddedPass {
  RegisteredPass pass;  // It takes null for no options.
  const google::protobuf::FieldDescriptor* extension = nullptr;
  google::protobuf::MessageFactory* factory = nullptr;
};

// The entries live for ever.
std::map<std::string, const AddedPass*> AddedPasses();

}  // namespace wick

#endif  // WICK_PASSES_MANAGER_ADDED_PASSES_H_
