#include "ir/checkpoint/binding.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "ir/checkpoint/assembled_weight.h"
#include "ir/checkpoint/checkpoint.h"
#include "ir/checkpoint/numbers.h"
#include "ir/checkpoint/stored_forms.h"
#include "ir/support/status_macros.h"
#include "ir/weight_comparison.h"
#include "ir/weight_inputs.h"

namespace wick::ir {
namespace {

using Data = std::shared_ptr<const WeightData>;
using Names = std::vector<std::string>;
// Null if the source lacks that key.
using Finder =
    absl::FunctionRef<absl::StatusOr<Data>(const std::string&, const Type&)>;

// What a model calls one weight.
struct Naming {
  Names keys;
  bool is_saved = false;  // It is in the `state_dict`.
};

std::map<std::string, Naming> NamingsOf(const Program& program) {
  std::map<std::string, Naming> namings;
  for (const WeightKey& key : program.keys) {
    namings[key.weight].keys.push_back(key.key);
    namings[key.weight].is_saved |=
        key.kind != WeightKey::Kind::kTransientBuffer;
  }
  for (const auto& [name, weight] : program.weights)
    namings.try_emplace(name, Naming{{name}});
  return namings;
}

std::set<std::string> NeededWeights(const Program& program) {
  std::set<std::string> names;
  for (const auto& function : program.functions) {
    for (const Node* node : CollectPreOrder(function->body())) {
      if (node->kind() == NodeKind::kParam) names.insert(node->name());
    }
  }
  for (const auto& [name, state] : program.states) {
    if (state.initial_weight) names.insert(*state.initial_weight);
  }
  return names;
}

std::string Listed(const Names& names) {
  const size_t shown = std::min<size_t>(names.size(), 4);
  return absl::StrCat("'", absl::StrJoin(std::span(names).first(shown), "', '"),
                      "'",
                      shown < names.size()
                          ? absl::StrCat(" and ", names.size() - shown, " more")
                          : "");
}

absl::Status NeverSaved(const Names& names) {
  return absl::FailedPreconditionError(absl::StrCat(
      "there are no numbers for ", Listed(names),
      ", which the model made on the meta device, and which a state_dict "
      "leaves out; build the model under wick.parameters_on_meta(), or first "
      "give them by name, with program.with_weights({name: tensor})"));
}

absl::Status Lacking(const Names& missing, const Names& unused) {
  std::string hint;
  if (!unused.empty()) {
    hint = absl::StrCat("; they hold ", Listed(unused),
                        ", which the program lacks");
  }
  return absl::InvalidArgumentError(
      absl::StrCat("the weights lack ", Listed(missing), hint,
                   "; to bind the rest, pass allow_missing=True"));
}

absl::StatusOr<Data> FindTied(const Naming& naming, const Type& type,
                              Finder find) {
  Data first;
  const std::string* first_key = nullptr;
  for (const std::string& key : naming.keys) {
    WICK_ASSIGN_OR_RETURN(Data data, find(key, type));
    if (data == nullptr) continue;
    if (first_key == nullptr) {
      first = std::move(data);
      first_key = &key;
      continue;
    }
    WICK_ASSIGN_OR_RETURN(const HostTensor ours, first->ToHost());
    WICK_ASSIGN_OR_RETURN(const HostTensor theirs, data->ToHost());
    if (AreEqualAs(ours, theirs, type.dtype())) continue;
    return absl::InvalidArgumentError(absl::StrCat(
        "the weights '", *first_key, "' and '", key,
        "' differ, and were tied in the captured model; capture a model in "
        "which they are not"));
  }
  return first;
}

template <typename Source>
absl::StatusOr<Names> Bind(Program& program, const Source& source,
                           const std::set<std::string>& taken, Finder find,
                           const BindOptions& options) {
  if (TakesWeights(program)) {
    return absl::FailedPreconditionError(
        "this program was captured with specialize=False, so it takes its "
        "weights with each call");
  }
  const std::set<std::string> needed = NeededWeights(program);
  std::map<std::string, Data> found;
  Names missing, never_saved, unused;
  for (const auto& [name, naming] : NamingsOf(program)) {
    const Weight& weight = program.weights.at(name);
    WICK_ASSIGN_OR_RETURN(Data data, FindTied(naming, weight.type, find));
    if (data != nullptr) {
      found[name] = std::move(data);
    } else if (needed.contains(name) && naming.is_saved) {
      missing.push_back(naming.keys[0]);
    } else if (needed.contains(name) && weight.data == nullptr) {
      never_saved.push_back(naming.keys[0]);
    }
  }
  for (const auto& [key, tensor] : source) {
    if (!taken.contains(key)) unused.push_back(key);
  }
  if (!options.allow_missing) {
    if (!missing.empty()) return Lacking(missing, unused);
    if (!never_saved.empty()) return NeverSaved(never_saved);
  }
  if (program.frozen) {
    // What has numbers may have been folded into other weights, or even gone.
    auto is_replaced = [&](const auto& entry) {
      const Weight& old = program.weights.at(entry.first);
      return old.data != nullptr &&
             !HaveSameNumbers(old, {old.type, entry.second});
    };
    const bool is_all_bound = RequireBound(program).ok();
    if (is_all_bound || std::ranges::any_of(found, is_replaced)) {
      return absl::FailedPreconditionError(
          "an optimized program has relied on the numbers that it has; bind "
          "the weights first, and optimize then");
    }
  }
  for (auto& [name, data] : found) {
    const Data copy = program.frozen ? data->Snapshot() : nullptr;
    program.weights.at(name).data = copy != nullptr ? copy : data;
  }
  return unused;
}

}  // namespace

absl::StatusOr<Names> BindCheckpoint(Program& program,
                                     std::span<const std::string> paths,
                                     const BindOptions& options) {
  Checkpoint checkpoint;
  for (const std::string& path : paths)
    WICK_RETURN_IF_ERROR(AddToCheckpoint(path, checkpoint));
  for (const WeightKey& key : program.keys) {
    if (!checkpoint.contains(key.key + "_packed")) continue;
    return absl::InvalidArgumentError(absl::StrCat(
        "the weights hold '", key.key,
        "' as integers; they are packed for the model's own library to load"));
  }
  WICK_ASSIGN_OR_RETURN(const StoredForms forms, StoredForms::Of(program));
  std::set<std::string> taken;
  auto find = [&](const std::string& key,
                  const Type& type) -> absl::StatusOr<Data> {
    WICK_ASSIGN_OR_RETURN(std::vector<WeightPart> parts,
                          forms.Find(checkpoint, key, type, taken));
    if (parts.empty()) return Data();
    return AssembleWeight(type.dtype(), *type.StaticSizes(), std::move(parts));
  };
  return Bind(program, checkpoint, taken, find, options);
}

absl::StatusOr<Names> BindWeights(Program& program,
                                  const std::map<std::string, Weight>& given,
                                  const BindOptions& options) {
  std::set<std::string> taken;
  auto find = [&](const std::string& key,
                  const Type& type) -> absl::StatusOr<Data> {
    const auto entry = given.find(key);
    if (entry == given.end() || entry->second.data == nullptr) return Data();
    const Weight& weight = entry->second;
    const std::vector<int64_t> sizes = type.StaticSizes().value();
    WICK_RETURN_IF_ERROR(CheckFit(key, weight.type.dtype(),
                                  weight.type.StaticSizes().value(),
                                  type.dtype(), sizes));
    taken.insert(key);
    if (weight.type.dtype() == type.dtype()) return weight.data;
    WICK_ASSIGN_OR_RETURN(HostTensor tensor, weight.data->ToHost());
    // At once, so that it makes no difference when the caller next writes.
    Data converted = AssembleWeight(
        type.dtype(), sizes, {{std::move(tensor), 0, DenseStrides(sizes)}});
    WICK_ASSIGN_OR_RETURN(HostTensor copy, converted->ToHost());
    return MakeWeightData(std::move(copy));
  };
  return Bind(program, given, taken, find, options);
}

absl::Status SetTransientBuffers(Program& program,
                                 const std::map<std::string, Weight>& buffers) {
  const std::set<std::string> needed = NeededWeights(program);
  std::set<std::string> replaced;
  auto is_replaced = [&](const WeightKey& key) {
    return buffers.contains(key.key);
  };
  for (const WeightKey& key : program.keys) {
    if (!is_replaced(key)) continue;
    if (key.kind != WeightKey::Kind::kTransientBuffer ||
        needed.contains(key.weight)) {
      return absl::InvalidArgumentError(
          absl::StrCat("'", key.key, "' is one of the model's own weights"));
    }
    replaced.insert(key.weight);
  }
  std::erase_if(program.keys, is_replaced);
  for (const WeightKey& key : program.keys) replaced.erase(key.weight);
  for (const std::string& name : replaced) program.weights.erase(name);
  for (const auto& [key, weight] : buffers) {
    program.keys.push_back({key, WeightKey::Kind::kTransientBuffer,
                            program.AddWeight(key, weight)});
  }
  return absl::OkStatus();
}

absl::Status RequireBound(const Program& program) {
  auto is_bound = [](const auto& entry) {
    return entry.second.data != nullptr;
  };
  if (std::ranges::all_of(program.weights, is_bound)) return absl::OkStatus();
  const std::map<std::string, Naming> namings = NamingsOf(program);
  Names saved, never_saved;
  for (const std::string& name : NeededWeights(program)) {
    if (program.weights.at(name).data != nullptr) continue;
    const Naming& naming = namings.at(name);
    (naming.is_saved ? saved : never_saved).push_back(naming.keys[0]);
  }
  if (saved.empty())
    return never_saved.empty() ? absl::OkStatus() : NeverSaved(never_saved);
  return absl::FailedPreconditionError(absl::StrCat(
      "the program has no numbers for ", Listed(saved),
      "; bind a checkpoint first, with program.with_weights(path) or with the "
      "flag --weights"));
}

}  // namespace wick::ir
