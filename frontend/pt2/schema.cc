#include "frontend/pt2/schema.h"

#include <algorithm>
#include <complex>
#include <limits>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "frontend/pt2/failures.h"
#include "frontend/pt2/json_fields.h"
#include "frontend/pt2/tree_spec.h"

namespace wick::pt2 {
namespace {

using ir::DType;
using ir::Operand;

constexpr int64_t kSchemaMajor = 8;
constexpr int64_t kStridedLayout = 7;

// The file numbers its enums otherwise than LibTorch does.
constexpr std::pair<int64_t, DType> kDTypes[] = {
    {1, DType::kU8},      {2, DType::kI8},          {3, DType::kI16},
    {4, DType::kI32},     {5, DType::kI64},         {6, DType::kF16},
    {7, DType::kF32},     {8, DType::kF64},         {9, DType::kC32},
    {10, DType::kC64},    {11, DType::kC128},       {12, DType::kBool},
    {13, DType::kBF16},   {28, DType::kU16},        {29, DType::kF8E4M3FN},
    {30, DType::kF8E5M2}, {31, DType::kF8E4M3FNUZ}, {32, DType::kF8E5M2FNUZ},
    {34, DType::kU32},    {35, DType::kU64}};
constexpr std::pair<int64_t, ir::Format> kMemoryFormats[] = {
    {1, ir::Format::kContiguous},
    {2, ir::Format::kChannelsLast},
    {3, ir::Format::kChannelsLast3d},
    {4, ir::Format::kPreserve}};
// The IR has no names for these, so they go by LibTorch's numbers.
constexpr std::pair<int64_t, int> kOtherLayouts[] = {{1, 1}, {2, 2}, {3, 4},
                                                     {4, 5}, {5, 6}, {6, 3}};

template <typename T, size_t kCount>
T ToEnum(const std::pair<int64_t, T> (&table)[kCount], const Json& json,
         std::string_view what) {
  for (const auto& [number, member] : table) {
    if (number == ToInt(json)) return member;
  }
  throw Unsupported(absl::StrCat("it uses a ", what,
                                 " that wick lacks (number ", ToInt(json),
                                 " in the file)"));
}

// A union is an object with one field.
struct Choice {
  explicit Choice(const Json& json)
      : tag(Only(json).first), value(Only(json).second) {}

  static const Json::object_t::value_type& Only(const Json& json) {
    Expect(json.is_object() && json.size() == 1, "a union has not one field");
    return *json.get_ref<const Json::object_t&>().begin();
  }

  std::string_view tag;
  const Json& value;
};

double ToFloat(const Json& json) {
  using Limits = std::numeric_limits<double>;
  if (json == "Infinity") return Limits::infinity();
  if (json == "-Infinity") return -Limits::infinity();
  return json == "NaN" ? Limits::quiet_NaN() : json.get<double>();
}

std::string ToDevice(const Json& json) {
  const std::string& type = ToString(json.at("type"));
  Expect(!type.empty() && std::ranges::all_of(type, absl::ascii_isalnum),
         "a device has no valid name");
  const Json* index = OptionalField(json, "index");
  return index && type != "cpu" ? absl::StrCat(type, ":", ToInt(*index)) : type;
}

std::string ToExpression(const Json& json) {
  const Choice size(json);
  return size.tag == "as_int" ? absl::StrCat(ToInt(size.value))
                              : ToString(size.value.at("expr_str"));
}

Argument Constant(Operand constant) {
  return {.constant = std::move(constant)};
}
Argument Named(Argument::Kind kind, std::string name) {
  return {.kind = kind, .name = std::move(name)};
}

Graph ToGraph(const Json& json, int depth);
Argument ToArgument(const Json& json, int depth);

// The tag of the items of a list. Empty if `tag` is not that of a list.
std::string_view ItemTagOf(std::string_view tag) {
  if (tag == "as_nested_tensors") return "as_tensors";
  if (tag == "as_int_lists") return "as_ints";
  if (tag == "as_float_lists") return "as_floats";
  return tag.ends_with('s') ? tag.substr(0, tag.size() - 1) : "";
}

Argument ToArgument(std::string_view tag, const Json& value, int depth) {
  using enum Argument::Kind;
  CheckDepth(depth);
  if (tag == "as_none") return {};
  if (tag == "as_tensor") return Named(kValue, ToString(value.at("name")));
  if (tag == "as_name") return Named(kValue, ToString(value));
  if (tag == "as_int") {
    return value.is_number() && !FitsInt(value)
               ? Named(kUnsupported, "an int of more than 64 bits")
               : Constant(ToInt(value));
  }
  if (tag == "as_float") return Constant(ToFloat(value));
  if (tag == "as_bool") return Constant(value.get<bool>());
  if (tag == "as_string") return Constant(ToString(value));
  if (tag == "as_device") return Constant(ir::Device{ToDevice(value)});
  if (tag == "as_scalar_type") return Constant(ToEnum(kDTypes, value, "dtype"));
  if (tag == "as_memory_format") {
    return Constant(ToEnum(kMemoryFormats, value, "memory format"));
  }
  if (tag == "as_layout") {
    return ToInt(value) == kStridedLayout
               ? Constant(ir::Format::kStrided)
               : Constant(ToEnum(kOtherLayouts, value, "layout"));
  }
  if (tag == "as_complex") {
    return Constant(
        std::complex(ToFloat(value.at("real")), ToFloat(value.at("imag"))));
  }
  if (tag == "as_operator") return Named(kOperator, ToString(value));
  if (tag == "as_graph") {
    return {.kind = kGraph,
            .graph =
                std::make_shared<Graph>(ToGraph(value.at("graph"), depth + 1))};
  }
  if (tag == "as_custom_obj") return Named(kUnsupported, "a script object");
  if (const std::string_view item_tag = ItemTagOf(tag); !item_tag.empty()) {
    return {.kind = kList, .items = ToVector(value, [&](const Json& item) {
                             return ToArgument(item_tag, item, depth + 1);
                           })};
  }
  if (tag.starts_with("as_sym_") || tag == "as_optional_tensor") {
    return ToArgument(value, depth + 1);
  }
  return Named(kUnsupported, absl::StrCat("an argument of kind '", tag, "'"));
}

Argument ToArgument(const Json& json, int depth) {
  const Choice choice(json);
  return ToArgument(choice.tag, choice.value, depth);
}

std::vector<Argument> ToArguments(const Json& json, int depth) {
  return ToVector(json,
                  [&](const Json& item) { return ToArgument(item, depth); });
}

void CheckDepthOf(const Json& json, int depth) {
  CheckDepth(depth);
  if (!json.is_structured()) return;
  for (const Json& item : json) CheckDepthOf(item, depth + 1);
}

// The IR has no dicts among its constants, so those stay JSON.
Operand ToMetadata(const Json& json) {
  if (json.is_null()) return {};
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number())
    return FitsInt(json) ? Operand(ToInt(json)) : ToFloat(json);
  if (json.is_array()) return ToVector(json, ToMetadata);
  return json.is_string() ? ToString(json) : json.dump();
}

ir::Metadata ToCustomMetadata(const std::string& text) {
  const Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!json.is_object()) return {{"custom", text}};
  CheckDepthOf(json, 0);
  ir::Metadata metadata;
  for (const auto& [key, value] : json.items())
    metadata[key] = ToMetadata(value);
  return metadata;
}

std::string OptionalString(const Json& object, const char* name) {
  const Json* field = OptionalField(object, name);
  return field ? ToString(*field) : "";
}

Node ToNode(const Json& json, int depth) {
  constexpr int64_t kKeyword = 2;
  Node node;
  node.target = ToString(json.at("target"));
  node.inputs = ToVector(json.at("inputs"), [&](const Json& input) {
    const Json* kind = OptionalField(input, "kind");
    return Input{ToString(input.at("name")), ToArgument(input.at("arg"), depth),
                 kind != nullptr && ToInt(*kind) == kKeyword};
  });
  node.outputs = ToArguments(json.at("outputs"), depth);
  const Json& metadata = json.at("metadata");
  node.stack_trace = OptionalString(metadata, "stack_trace");
  node.module_stack = OptionalString(metadata, "nn_module_stack");
  if (const Json* custom = OptionalField(metadata, "custom")) {
    node.custom = ToCustomMetadata(ToString(*custom));
  }
  return node;
}

Graph ToGraph(const Json& json, int depth) {
  using enum ir::Type::Kind;
  Graph graph;
  graph.inputs = ToArguments(json.at("inputs"), depth);
  graph.outputs = ToArguments(json.at("outputs"), depth);
  graph.nodes = ToVector(json.at("nodes"),
                         [&](const Json& node) { return ToNode(node, depth); });
  for (const auto& [name, meta] : json.at("tensor_values").items()) {
    graph.values[name] = {kTensor, ToEnum(kDTypes, meta.at("dtype"), "dtype"),
                          ToDevice(meta.at("device")),
                          ToVector(meta.at("sizes"), ToExpression)};
  }
  for (const auto& [name, value] : json.at("sym_int_values").items()) {
    graph.values[name] = {.kind = kInt, .sizes = {ToExpression(value)}};
  }
  for (const auto& entry : json.at("sym_bool_values").items()) {
    graph.values[entry.key()].kind = kBool;
  }
  if (const Json* floats = OptionalField(json, "sym_float_values")) {
    for (const auto& entry : floats->items()) {
      graph.values[entry.key()].kind = kFloat;
    }
  }
  return graph;
}

Spec ToSpec(const Json& json) {
  using enum Spec::Kind;
  const auto [tag, value] = Choice(json);
  if (tag == "user_input" || tag == "constant_input" || tag == "user_output") {
    return {};
  }
  if (tag == "token") return {kToken};
  if (tag == "parameter" || tag == "parameter_mutation") {
    return {kWeight, ToString(value.at("parameter_name"))};
  }
  if (tag == "buffer" || tag == "buffer_mutation") {
    return {value.value("persistent", true) ? kWeight : kTransientBuffer,
            ToString(value.at("buffer_name"))};
  }
  if (tag == "tensor_constant") {
    return {kWeight, ToString(value.at("tensor_constant_name"))};
  }
  if (tag == "user_input_mutation") {
    return {kInputUpdate, ToString(value.at("user_input_name"))};
  }
  if (tag == "loss_output" || tag.starts_with("gradient_to_")) {
    throw Unsupported(
        "it holds a joint forward and backward graph; export the forward pass "
        "alone, with torch.export.export");
  }
  if (tag == "custom_obj") {
    throw Unsupported(absl::StrCat(
        "'", ToString(value.at("custom_obj_name")),
        "' is a script object, which only a pickle could bring back; keep its "
        "data in tensors, and export again"));
  }
  throw Unsupported(absl::StrCat("it has an input or an output of kind '", tag,
                                 "'; upgrade wick"));
}

CallSignature ToCallSignature(const Json& json, const Json* named_tuples) {
  CallSignature signature{
      DecodeTreeSpec(ToString(json.at("in_spec")), named_tuples),
      DecodeTreeSpec(ToString(json.at("out_spec")), named_tuples),
      ToArguments(json.at("inputs"), 0), ToArguments(json.at("outputs"), 0)};
  if (const Json* names = OptionalField(json, "forward_arg_names")) {
    signature.parameter_names = ToVector(*names, ToString);
  }
  const std::vector<ir::Tree>& parts = signature.arguments.children;
  Expect(parts.size() == 2 && parts[0].kind == ir::Tree::Kind::kTuple &&
             parts[1].kind == ir::Tree::Kind::kDict,
         "a call's arguments are not a tuple and a dict");
  return signature;
}

std::optional<int64_t> ToBound(const Json& range, const char* name) {
  const Json* bound = OptionalField(range, name);
  if (bound == nullptr || !FitsInt(*bound)) return std::nullopt;
  return ToInt(*bound);
}

ExportedProgram ToProgram(const Json& json) {
  const int64_t major = ToInt(json.at("schema_version").at("major"));
  if (major != kSchemaMajor) {
    throw Unsupported(
        absl::StrCat("PyTorch ", OptionalString(json, "torch_version"),
                     " wrote it in version ", major,
                     " of the schema, and wick reads version ", kSchemaMajor,
                     major > kSchemaMajor ? "; upgrade wick" : ""));
  }
  const Json& module = json.at("graph_module");
  ExportedProgram program;
  program.input_specs =
      ToVector(module.at("signature").at("input_specs"), ToSpec);
  program.output_specs =
      ToVector(module.at("signature").at("output_specs"), ToSpec);
  program.graph = ToGraph(module.at("graph"), 0);
  Expect(program.input_specs.size() == program.graph.inputs.size() &&
             program.output_specs.size() == program.graph.outputs.size(),
         "the signature does not match the graph");
  const Json* named_tuples =
      OptionalField(module, "treespec_namedtuple_fields");
  program.modules =
      ToVector(module.at("module_call_graph"), [&](const Json& entry) {
        ModuleEntry result{ToString(entry.at("fqn"))};
        if (const Json* signature = OptionalField(entry, "signature")) {
          result.signature = ToCallSignature(*signature, named_tuples);
        }
        return result;
      });
  const auto root = std::ranges::find(program.modules, "", &ModuleEntry::path);
  Expect(root != program.modules.end() && root->signature,
         "the model has no signature");
  program.signature = *root->signature;
  for (const auto& [key, range] : json.at("range_constraints").items()) {
    program.ranges.push_back(
        {key, ToBound(range, "min_val"), ToBound(range, "max_val")});
  }
  program.guards = ToVector(json.at("guards_code"), ToString);
  return program;
}

Payload ToPayload(const std::string& name, const Json& json) {
  if (json.at("use_pickle").get<bool>()) {
    throw Unsupported(absl::StrCat(
        "'", name,
        "' is pickled, as tensor subclasses and script objects are, and wick "
        "runs no pickle; run_decompositions() takes a tensor subclass apart"));
  }
  const Json& meta = json.at("tensor_meta");
  if (ToInt(meta.at("layout")) != kStridedLayout) {
    throw Unsupported(absl::StrCat("'", name, "' is no dense tensor"));
  }
  auto to_size = [](const Json& size) { return ToInt(size.at("as_int")); };
  return {name,
          ToString(json.at("path_name")),
          json.at("is_param").get<bool>(),
          meta.at("requires_grad").get<bool>(),
          ToEnum(kDTypes, meta.at("dtype"), "dtype"),
          ToDevice(meta.at("device")),
          ToVector(meta.at("sizes"), to_size),
          ToVector(meta.at("strides"), to_size),
          to_size(meta.at("storage_offset"))};
}

// The keys at one depth, in the order of the text, which Json does not keep.
class KeyLister : public nlohmann::json_sax<Json> {
 public:
  explicit KeyLister(int depth) : remaining_(depth) {}

  bool key(string_t& name) override {
    if (remaining_ == 0) keys.push_back(name);
    return true;
  }
  bool start_object(size_t) override { return Step(-1); }
  bool end_object() override { return Step(1); }
  bool start_array(size_t) override { return true; }
  bool end_array() override { return true; }
  bool null() override { return true; }
  bool boolean(bool) override { return true; }
  bool number_integer(number_integer_t) override { return true; }
  bool number_unsigned(number_unsigned_t) override { return true; }
  bool number_float(number_float_t, const string_t&) override { return true; }
  bool string(string_t&) override { return true; }
  bool binary(binary_t&) override { return true; }
  bool parse_error(size_t, const std::string&,
                   const Json::exception&) override {
    return false;
  }

  std::vector<std::string> keys;

 private:
  bool Step(int change) {
    remaining_ += change;
    return true;
  }

  int64_t remaining_;
};

template <typename Convert>
auto Decode(std::string_view text, std::string_view what, Convert convert)
    -> absl::StatusOr<decltype(convert(Json()))> {
  try {
    return convert(Json::parse(text));
  } catch (const Unsupported& error) {
    return Refused(error.what());
  } catch (const std::exception& error) {
    constexpr size_t kShown = 200;
    std::string_view why = error.what();
    if (why.starts_with('[')) why.remove_prefix(why.find(' ') + 1);
    return Damaged(what, " cannot be decoded: ", why.substr(0, kShown));
  }
}

}  // namespace

absl::StatusOr<ExportedProgram> DecodeProgram(std::string_view json) {
  return Decode(json, "its graph", ToProgram);
}

absl::StatusOr<std::vector<Payload>> DecodePayloads(std::string_view json) {
  return Decode(json, "its list of weights", [&](const Json& root) {
    const Json& config = root.at("config");
    KeyLister lister(2);
    Json::sax_parse(json, &lister);
    std::set<std::string> seen;
    std::vector<Payload> payloads;
    for (const std::string& name : lister.keys) {
      if (config.contains(name) && seen.insert(name).second) {
        payloads.push_back(ToPayload(name, config.at(name)));
      }
    }
    return payloads;
  });
}

std::string ToClassName(std::string_view dotted) {
  // Where the module ends is not marked, except that a function is no module.
  const size_t dot = dotted.substr(0, dotted.find(".<locals>")).rfind('.');
  std::string name(dotted);
  if (dot != dotted.npos) name[dot] = ':';
  return name;
}

}  // namespace wick::pt2
