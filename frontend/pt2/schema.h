#ifndef WICK_FRONTEND_PT2_SCHEMA_H_
#define WICK_FRONTEND_PT2_SCHEMA_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "ir/operand.h"
#include "ir/tree.h"
#include "ir/type.h"

// What the JSON members of a .pt2 file say, as far as wick needs it.
namespace wick::pt2 {

struct Graph;

struct Argument {
  enum class Kind {
    kConstant,
    kValue,  // name: a value of the graph.
    kList,
    kGraph,
    kOperator,     // name: its target.
    kUnsupported,  // name: what it is. Only its use is an error.
  };
  Kind kind = Kind::kConstant;
  ir::Operand constant;
  std::string name;
  std::vector<Argument> items;
  std::shared_ptr<const Graph> graph;
};

struct Input {
  std::string name;  // May be empty, unless it is a keyword.
  Argument argument;
  bool is_keyword = false;
};

struct Node {
  std::string target;
  std::vector<Input> inputs;
  std::vector<Argument> outputs;
  std::string stack_trace;
  std::string module_stack;
  ir::Metadata custom;
};

struct ValueInfo {
  ir::Type::Kind kind = ir::Type::Kind::kTensor;
  ir::DType dtype = ir::DType::kF32;
  std::string device;
  // As expressions: a tensor's sizes, or the one value of an int.
  std::vector<std::string> sizes;
};

struct Graph {
  std::vector<Argument> inputs;
  std::vector<Argument> outputs;
  std::vector<Node> nodes;
  absl::flat_hash_map<std::string, ValueInfo> values;
};

// The role of one input or output of the outermost graph.
struct Spec {
  enum class Kind {
    kUser,
    kWeight,  // As an output, its new value.
    kTransientBuffer,
    kToken,
    kInputUpdate,
  };
  Kind kind = Kind::kUser;
  std::string name;  // The attribute's path, or the updated input's value.
};

// All leaves of the trees stand for values, be they constant or not.
struct CallSignature {
  ir::Tree arguments;  // A tuple of a tuple and a dict.
  ir::Tree result;
  std::vector<Argument> inputs;  // These two are empty for the root.
  std::vector<Argument> outputs;
  std::vector<std::string> parameter_names;
};

struct ModuleEntry {
  std::string path;  // With "@1" for the signature of a second call.
  std::optional<CallSignature> signature;
};

struct RangeConstraint {
  std::string expression;
  std::optional<int64_t> low;
  std::optional<int64_t> high;
};

struct ExportedProgram {
  Graph graph;
  std::vector<Spec> input_specs;  // As many as the graph has inputs.
  std::vector<Spec> output_specs;
  CallSignature signature;
  std::vector<ModuleEntry> modules;
  std::vector<RangeConstraint> ranges;
  std::vector<std::string> guards;
};

// Where the numbers of a weight or a constant are.
struct Payload {
  std::string name;
  std::string member;
  bool is_parameter = false;
  bool requires_grad = false;
  ir::DType dtype = ir::DType::kF32;
  std::string device;
  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;
  int64_t offset = 0;
};

absl::StatusOr<ExportedProgram> DecodeProgram(std::string_view json);
// In the file's order.
absl::StatusOr<std::vector<Payload>> DecodePayloads(std::string_view json);

// "torch.nn.Linear" as the IR spells it: "torch.nn:Linear".
std::string ToClassName(std::string_view dotted);

}  // namespace wick::pt2

#endif  // WICK_FRONTEND_PT2_SCHEMA_H_
