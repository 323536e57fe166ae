#include "tools/command/call_inputs.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include "ATen/ops/scalar_tensor.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "ir/checkpoint/binding.h"
#include "ir/lists.h"
#include "ir/support/spelling.h"
#include "ir/support/status_macros.h"
#include "ir/tensors.h"
#include "ir/weight_inputs.h"
#include "tools/command/list_inputs.h"
#include "tools/command/tensor_files.h"

namespace wick::command {
namespace {

using Kind = ir::Type::Kind;

absl::StatusOr<c10::IValue> ParseScalar(const Port& port,
                                        const std::string& text) {
  const ir::Type& type = port.type;
  Kind kind = type.kind();
  if (type.is_tensor() && type.rank() == 0) {
    kind = type.dtype() == ir::DType::kBool  ? Kind::kBool
           : type.dtype() <= ir::DType::kI64 ? Kind::kInt
                                             : Kind::kFloat;
  }
  c10::IValue value;
  if (bool flag; kind == Kind::kBool && absl::SimpleAtob(text, &flag))
    value = flag;
  if (int64_t number; kind == Kind::kInt && absl::SimpleAtoi(text, &number))
    value = number;
  if (double number; kind == Kind::kFloat && absl::SimpleAtod(text, &number))
    value = number;
  if (value.isNone()) {
    return absl::InvalidArgumentError(
        absl::StrCat("input '", port.name, "' is of type ",
                     kind == Kind::kInt ? "int" : type.ToString(), ", which '",
                     text, "' is not"));
  }
  if (!type.is_tensor()) return value;
  return at::scalar_tensor(value.toScalar(), ir::ToScalarType(type.dtype()));
}

using Weights = std::map<std::string, at::Tensor>;

absl::StatusOr<Weights> ReadWeights(const ir::Program& program,
                                    const std::vector<std::string>& paths) {
  Weights weights;
  for (const std::string& path : paths) {
    WICK_ASSIGN_OR_RETURN(const NamedTensors tensors, ReadTensors(path));
    for (const auto& [key, tensor] : tensors) {
      if (program.states.contains(key)) {
        return absl::InvalidArgumentError(absl::StrCat(
            "'", key, "' in '", path,
            "' is state, which the program keeps for itself; leave it out"));
      }
      if (!weights.emplace(key, tensor).second) {
        return absl::InvalidArgumentError(
            absl::StrCat("the weight '", key, "' is given twice"));
      }
    }
  }
  return weights;
}

// Undefined if none of the tied `keys` is given.
absl::StatusOr<at::Tensor> FindWeight(const Weights& given,
                                      const std::vector<std::string>& keys) {
  const Weights::value_type* first = nullptr;
  for (const std::string& key : keys) {
    const auto found = given.find(key);
    if (found == given.end()) continue;
    if (first == nullptr) {
      first = &*found;
    } else if (!first->second.equal(found->second)) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the weights '", first->first, "' and '", key,
          "' differ, and were tied in the captured model; capture a model in "
          "which they are not"));
    }
  }
  return first != nullptr ? first->second : at::Tensor();
}

c10::IValue OnDevice(const c10::IValue& input, const ir::Type& type,
                     std::optional<c10::Device> device) {
  if (input.isTensor() && type.is_tensor())
    return input.toTensor().to(device.value_or(c10::Device(type.device())));
  if (!input.isList() || type.kind() != ir::Type::Kind::kList) return input;
  std::vector<c10::IValue> items;
  items.reserve(input.toListRef().size());
  for (const c10::IValue& item : input.toListRef())
    items.push_back(OnDevice(item, type.elements()[0], device));
  return ir::ListOf(items);
}

class Gatherer {
 public:
  explicit Gatherer(std::vector<Port> ports)
      : ports_(std::move(ports)), inputs_(ports_.size()) {}

  absl::Status AddScalar(const std::string& flag) {
    const size_t equals = flag.find('=');
    WICK_ASSIGN_OR_RETURN(const size_t index,
                          FindPort(ports_, flag.substr(0, equals), "input"));
    WICK_ASSIGN_OR_RETURN(c10::IValue value,
                          ParseScalar(ports_[index], flag.substr(equals + 1)));
    return Set(index, std::move(value));
  }

  absl::Status AddFile(const std::string& flag) {
    const auto [given_name, path] = SplitNamedFile(flag);
    WICK_ASSIGN_OR_RETURN(const NamedTensors tensors, ReadTensors(path));
    if (!given_name.empty() && tensors.size() != 1) {
      return absl::InvalidArgumentError(
          absl::StrCat("'", path, "' holds ", tensors.size(),
                       " tensors; leave out '", given_name, "='"));
    }
    for (const auto& [own_name, tensor] : tensors) {
      const std::string& name = given_name.empty() ? own_name : given_name;
      if (name.empty()) {
        unnamed_.emplace_back(path, tensor);
        continue;
      }
      if (lists_.Takes(name)) {
        WICK_RETURN_IF_ERROR(lists_.Add(name, tensor));
        continue;
      }
      if (std::ranges::count(ports_, name, &Port::name) == 0)
        return NoSuchInput(name, tensors);
      WICK_ASSIGN_OR_RETURN(const size_t index,
                            FindPort(ports_, name, "input"));
      const bool is_number =
          ports_[index].type.is_number() && tensor.dim() == 0;
      WICK_RETURN_IF_ERROR(
          Set(index, is_number ? c10::IValue(tensor.item()) : tensor));
    }
    return absl::OkStatus();
  }

  absl::Status NoSuchInput(const std::string& name,
                           const NamedTensors& given) const {
    std::vector<std::string> others;
    for (const Port& port : ports_) {
      if (std::ranges::count(given, port.name,
                             &NamedTensors::value_type::first) == 0)
        others.push_back(port.name);
    }
    return absl::InvalidArgumentError(absl::StrCat(
        "the program has no input '", name, "'", DidYouMean(name, others),
        "\n  fix:  if the model needs it, capture it again with this file as "
        "the example: wick capture ... --input FILE"));
  }

  // Tensors that the program does not use are passed over.
  absl::Status AddWeights(const ir::Program& program,
                          const std::vector<std::string>& paths) {
    WICK_ASSIGN_OR_RETURN(const Weights given, ReadWeights(program, paths));
    for (const auto& keys : ir::KeysOfWeightInputs(program)) {
      WICK_ASSIGN_OR_RETURN(const at::Tensor weight, FindWeight(given, keys));
      if (!weight.defined()) continue;
      WICK_ASSIGN_OR_RETURN(
          const size_t index,
          FindPort(ports_, ir::JoinPath(ir::kWeightsParameter, keys.front()),
                   "input"));
      WICK_RETURN_IF_ERROR(Set(index, weight));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<c10::IValue>> Finish(const ir::Method& method,
                                                  size_t weight_count) {
    WICK_RETURN_IF_ERROR(lists_.MoveTo(inputs_));
    auto next = unnamed_.begin();
    for (size_t i = 0; i < ports_.size(); ++i) {
      if (!inputs_[i].isNone()) continue;
      const Port& port = ports_[i];
      if (i < weight_count) {
        return absl::InvalidArgumentError(absl::StrCat(
            "the weight '", port.name, "' is missing; give it with --weights"));
      }
      auto parameter =
          std::ranges::find(method.parameters, port.name, &ir::Parameter::name);
      if (port.type.is_tensor() && next != unnamed_.end()) {
        inputs_[i] = (next++)->second;
      } else if (parameter != method.parameters.end() &&
                 parameter->default_value &&
                 !parameter->default_value->is_none()) {
        inputs_[i] = ir::ToIValue(*parameter->default_value);
      } else {
        return absl::InvalidArgumentError(absl::StrCat(
            "input '", port.name, "' is missing; give it with ",
            port.type.is_tensor() ? "--input"
                                  : "--arg " + port.name + "=VALUE"));
      }
    }
    if (next == unnamed_.end()) return std::move(inputs_);
    return absl::InvalidArgumentError(
        absl::StrCat("no input is left for '", next->first, "'"));
  }

 private:
  absl::Status Set(size_t index, c10::IValue value) {
    if (std::exchange(inputs_[index], std::move(value)).isNone())
      return absl::OkStatus();
    return absl::InvalidArgumentError(
        absl::StrCat("input '", ports_[index].name, "' is given twice"));
  }

  std::vector<Port> ports_;
  std::vector<c10::IValue> inputs_;
  ListInputs lists_{ports_};
  NamedTensors unnamed_;  // With their files' paths.
};

}  // namespace

absl::StatusOr<size_t> FindPort(const std::vector<Port>& ports,
                                const std::string& name,
                                std::string_view role) {
  std::vector<std::string> names;
  for (const Port& port : ports) {
    if (port.name == name) return names.size();
    names.push_back(port.name);
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "the program has no ", role, " '", name, "'", DidYouMean(name, names)));
}

std::pair<std::string, std::string> SplitNamedFile(const std::string& flag) {
  const size_t equals = flag.find('=');
  std::error_code ignored;
  if (equals == flag.npos || flag.find('/') < equals ||
      std::filesystem::exists(flag, ignored)) {
    return {"", flag};
  }
  return {flag.substr(0, equals), flag.substr(equals + 1)};
}

absl::StatusOr<std::vector<c10::IValue>> GatherInputs(
    const ir::Program& program, const ir::Method& method,
    const CallFlags& flags) {
  const auto& arguments =
      program.FindFunction(method.function)->body().arguments();
  std::vector<Port> ports;
  ports.reserve(arguments.size());
  for (std::string& path : method.InputPaths()) {
    ports.push_back({std::move(path), arguments[ports.size()]->type()});
  }
  Gatherer gatherer(std::move(ports));
  for (const std::string& flag : flags.inputs.scalars)
    WICK_RETURN_IF_ERROR(gatherer.AddScalar(flag));
  for (const std::string& flag : flags.inputs.files)
    WICK_RETURN_IF_ERROR(gatherer.AddFile(flag));
  if (ir::TakesWeights(program))
    WICK_RETURN_IF_ERROR(gatherer.AddWeights(program, flags.weights));
  WICK_ASSIGN_OR_RETURN(
      std::vector<c10::IValue> inputs,
      gatherer.Finish(method, ir::KeysOfWeightInputs(program).size()));
  const std::optional<c10::Device> device = ModuleOptionsOf(flags).device;
  for (size_t i = 0; i < inputs.size(); ++i)
    inputs[i] = OnDevice(inputs[i], arguments[i]->type(), device);
  return inputs;
}

absl::StatusOr<ir::Program> LoadWithWeights(const std::string& path,
                                            const CallFlags& flags) {
  WICK_ASSIGN_OR_RETURN(ir::Program program, Load(path, flags.load));
  if (!flags.weights.empty() && !ir::TakesWeights(program))
    WICK_RETURN_IF_ERROR(ir::BindCheckpoint(program, flags.weights).status());
  return program;
}

ModuleOptions ModuleOptionsOf(const CallFlags& flags) {
  ModuleOptions options{.threads = flags.threads};
  if (!flags.device.empty()) options.device = c10::Device(flags.device);
  return options;
}

}  // namespace wick::command
