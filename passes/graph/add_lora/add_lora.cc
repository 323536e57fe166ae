#include "passes/graph/add_lora/add_lora.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "ir/alteration.h"
#include "ir/module_calls.h"
#include "ir/module_patterns.h"
#include "ir/operators.h"
#include "passes/manager/registry.h"
#include "passes/transform/adapters.h"
#include "passes/transform/layers.h"
#include "passes/transform/seeding.h"
#include "passes/transform/weight_edits.h"
#include "passes/transform/weight_math.h"

namespace wick {
namespace {

using ir::Node;
using ir::Operand;
using ir::Type;
using ir::Value;
using transform::Layer;
using transform::Role;
using transform::Site;

constexpr int kMaxRank = 1 << 16;

absl::Status Check(const ir::Program& program, const AddLoraOptions& options) {
  if (options.rank() < 1 || options.rank() > kMaxRank) {
    return absl::InvalidArgumentError(absl::StrCat(
        "rank must be from 1 to ", kMaxRank, ", not ", options.rank()));
  }
  if (!std::isfinite(options.alpha()))
    return absl::InvalidArgumentError("alpha must be finite");
  if (!(options.dropout() >= 0 && options.dropout() < 1))
    return absl::InvalidArgumentError("dropout must be at least 0 and below 1");
  if (program.frozen) {
    return absl::FailedPreconditionError(
        "the program is frozen, so it cannot be trained; add adapters before "
        "`optimize` and before any pass that folds weights");
  }
  return transform::RequireOwnWeights(program);
}

// Whether it is `input @ weight + bias`, with a result of its own.
bool IsPlainLinear(const Site& site) {
  const Node& node = *site.node;
  const Operand& alpha = ArgumentOf(node, "alpha");
  return site.category == transform::kLinear &&
         site.Find(Role::kInput)->operand < site.Find(Role::kWeight)->operand &&
         (alpha.is_none() || alpha.AsReal() == 1.0) &&
         std::ranges::none_of(ir::FindOperator(node.name())->arguments,
                              &ir::OperatorSchema::Argument::is_written);
}

// "fc.lora_A" for "fc.weight", and "attn.in_proj_lora_A" for its like.
std::string FactorKey(std::string_view key, std::string_view factor) {
  const std::string_view stem = absl::StripSuffix(key, "weight");
  const bool is_joined =
      stem.empty() || stem.ends_with('.') || stem.ends_with('_');
  return absl::StrCat(is_joined ? stem : key, is_joined ? "" : "_", "lora_",
                      factor);
}

// The model's tensors are left as they are: the program gets aliases of them.
absl::Status StopTraining(ir::Program& program, const AddLoraOptions& options,
                          const std::set<std::string>& adapters) {
  const std::vector<std::string> patterns(options.also_train().begin(),
                                          options.also_train().end());
  WICK_ASSIGN_OR_RETURN(const std::set<std::string> modules,
                        ir::SelectModules(program, patterns));
  std::set<std::string> spared = adapters, stopped;
  for (const ir::WeightKey& key : program.keys) {
    auto holds = [&](const std::string& path) {
      return ir::IsUnder(key.key, path);
    };
    if (std::ranges::any_of(modules, holds)) spared.insert(key.weight);
  }
  for (ir::WeightKey& key : program.keys) {
    if (key.kind != ir::WeightKey::Kind::kParameter ||
        spared.contains(key.weight))
      continue;
    key.kind = ir::WeightKey::Kind::kFixedParameter;
    ir::Weight& weight = program.weights.at(key.weight);
    if (weight.data == nullptr || !stopped.insert(key.weight).second) continue;
    WICK_ASSIGN_OR_RETURN(const ir::Weight alias,
                          transform::Compute("aten.detach.default", {weight}));
    weight.data = alias.data;
  }
  return absl::OkStatus();
}

// The weights of the adapters that earlier runs have added.
std::set<std::string> AdapterWeights(const std::vector<Layer>& layers) {
  std::set<std::string> names;
  for (const Layer& layer : layers) {
    for (const transform::Adapter& adapter :
         transform::AdaptersOn(*layer.sites.front().node)) {
      names.insert({adapter.a->name(), adapter.b->name()});
    }
  }
  return names;
}

class Adapting {
 public:
  Adapting(ir::Program& program, const AddLoraOptions& options,
           transform::WeightEdits& edits)
      : program_(program), options_(options), edits_(edits) {
    for (const ir::ModuleInfo& module : program.modules) {
      if (module.training) training_.insert(module.path);
    }
  }

  // Tells a tree of modules which of their modes are now part of the graph.
  void NoteModesRead() const {
    for (const auto& function : program_.functions) {
      if (function->calls.empty()) continue;
      ir::Metadata& notes = function->calls.front().metadata;
      if (!notes.contains(ir::call_note::kModesRead)) continue;
      Operand::List paths = ir::ListIn(notes, ir::call_note::kModesRead);
      std::set<std::string> missing = modes_read_;
      for (const Operand& path : paths) {
        if (const auto* text = path.As<std::string>()) missing.erase(*text);
      }
      paths.insert(paths.end(), missing.begin(), missing.end());
      notes[ir::call_note::kModesRead] = std::move(paths);
    }
  }

  absl::Status Adapt(const Layer& layer) {
    if (!transform::AdaptersOn(*layer.sites.front().node).empty()) {
      return absl::FailedPreconditionError(absl::StrCat(
          "'", layer.key, "' has an adapter already; run merge_lora first"));
    }
    const Type& type = layer.weight_slot().type;
    const int64_t inputs = type.sizes()[layer.in_dim()].offset();
    const int64_t outputs = type.sizes()[layer.out_dim()].offset();
    // A starts as the weight of an nn.Linear does.
    std::mt19937 random = transform::GeneratorFor(options_.seed(), layer.key);
    std::vector<float> start(inputs * options_.rank());
    for (float& number : start) {
      const double unit = std::ldexp(static_cast<double>(random()), -31) - 1;
      number = static_cast<float>(unit / std::sqrt(inputs));
    }
    WICK_ASSIGN_OR_RETURN(
        const std::string a,
        AddFactor(layer, "A", type.WithSizes({options_.rank(), inputs}),
                  start));
    WICK_ASSIGN_OR_RETURN(
        const std::string b,
        AddFactor(layer, "B", type.WithSizes({outputs, options_.rank()}),
                  std::vector<float>(outputs * options_.rank())));
    for (const Site& site : layer.sites) Attach(site, a, b);
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<std::string> AddFactor(const Layer& layer,
                                        std::string_view factor,
                                        const Type& type,
                                        const std::vector<float>& numbers) {
    const ir::Weight wide = transform::WeightFrom(
        Type::Tensor(ir::DType::kF32, type.sizes(), type.device()),
        {reinterpret_cast<const char*>(numbers.data()),
         numbers.size() * sizeof(float)});
    WICK_ASSIGN_OR_RETURN(ir::Weight weight,
                          transform::Compute("aten._to_copy.default",
                                             {wide, Operand(type.dtype())}));
    const std::string key = FactorKey(layer.key, factor);
    std::string name = edits_.Add(key, std::move(weight));
    edits_.AddKey(name, key, ir::WeightKey::Kind::kParameter);
    return name;
  }

  bool ReadTrainingMode(const Node& node) {
    const std::string& path = transform::ModulePathOf(node);
    modes_read_.insert(path);
    return training_.contains(path);
  }

  void Attach(const Site& site, const std::string& a, const std::string& b) {
    Node& product = *site.node;
    // Nodes go before others, so a mark is put behind the product.
    Node& next =
        *product.InsertBefore(ir::NodeKind::kPrimitive, "placeholder", {});
    product.MoveBefore(next);
    const transform::Inserter inserter(next, product);
    const Type& used =
        product.operand(site.Find(Role::kWeight)->operand).value()->type();
    const Type& result = product.result()->type();
    auto times = [&](Value* input, const std::string& factor, Type type) {
      const Type& own = program_.weights.at(factor).type;
      Value* weight = inserter.Param(factor, own);
      if (own.dtype() != used.dtype() || own.device() != used.device()) {
        weight = inserter.Op("aten.to.device",
                             {weight, ir::Device{used.device()}, used.dtype()},
                             used.WithSizes(own.sizes()));
      }
      Value* output =
          inserter.Op("aten.linear.default", {input, weight}, std::move(type));
      output->node()->mode = product.mode;
      return output;
    };
    Value* input = product.operand(site.Find(Role::kInput)->operand).value();
    if (options_.dropout() > 0 && ReadTrainingMode(product))
      input = inserter.Same("aten.dropout.default",
                            {input, options_.dropout(), true});
    std::vector<ir::SizeExpr> narrow = result.sizes();
    narrow.back() = options_.rank();
    Value* update = times(times(input, a, result.WithSizes(narrow)), b, result);
    const double scale =
        options_.has_alpha() ? options_.alpha() / options_.rank() : 1.0;
    Value* sum = inserter.Op("aten.add.Tensor", {update, update, scale}, result,
                             transform::Part::kAdapterSum);
    product.result()->ReplaceAllUsesWith(sum);
    sum->node()->set_operand(0, product.result());
    next.Erase();
  }

  ir::Program& program_;
  const AddLoraOptions& options_;
  transform::WeightEdits& edits_;
  std::set<std::string> training_, modes_read_;  // Paths of modules.
};

}  // namespace

absl::StatusOr<bool> AddLora(ir::Program& program,
                             const AddLoraOptions& options) {
  WICK_RETURN_IF_ERROR(Check(program, options));
  transform::WeightEdits edits(program);
  std::vector<Layer> layers = transform::FindLayers(program, edits.keys());
  WICK_RETURN_IF_ERROR(StopTraining(program, options, AdapterWeights(layers)));
  std::erase_if(layers, [](const Layer& layer) {
    return !std::ranges::all_of(layer.sites, IsPlainLinear);
  });

  std::set<const Layer*> chosen;
  for (int i = 0; i < std::max(options.modules_size(), 1); ++i) {
    std::vector<std::string> pattern;
    if (i < options.modules_size()) pattern.push_back(options.modules(i));
    WICK_ASSIGN_OR_RETURN(const auto modules,
                          transform::ModuleSelection::Of(program, pattern));
    bool has_matched = false;
    for (const Layer& layer : layers) {
      if (!layer.IsIn(modules, edits.keys())) continue;
      chosen.insert(&layer);
      has_matched = true;
    }
    if (has_matched) continue;
    return absl::InvalidArgumentError(absl::StrCat(
        "there is no linear layer with a weight of its own in ",
        pattern.empty() ? "the program" : absl::StrCat("'", pattern[0], "'")));
  }
  Adapting adapting(program, options, edits);
  for (const Layer& layer : layers) {
    if (chosen.contains(&layer)) WICK_RETURN_IF_ERROR(adapting.Adapt(layer));
  }
  adapting.NoteModesRead();
  edits.Finish("");
  ir::NoteAlteration(program, "add_lora");
  return true;
}

WICK_REGISTER_GRAPH_PASS("add_lora", AddLora,
                         "Gives linear layers low-rank adapters to train.");

}  // namespace wick
