#include "passes/transform/sites.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "ir/effects.h"
#include "ir/operators.h"
#include "ir/quantizer.h"

namespace wick::transform {
namespace {

using ir::Node;
using ir::Value;

constexpr std::pair<std::string_view, std::string_view> kCategories[] = {
    {kLinear, "linear"},
    {kConvolution,
     "conv1d conv2d conv3d convolution _convolution conv_transpose1d "
     "conv_transpose2d conv_transpose3d"},
    {"matmul", "matmul linalg_matmul mm bmm mv dot addmm addmv baddbmm"},
    {"attention", "scaled_dot_product_attention"},
    {"embedding", "embedding"},
    {"add", "add"},
    {"sub", "sub subtract rsub"},
    {"mul", "mul multiply"},
    {"norm",
     "batch_norm native_batch_norm _native_batch_norm_legit "
     "_native_batch_norm_legit_no_training _native_batch_norm_legit_functional "
     "instance_norm group_norm native_group_norm layer_norm native_layer_norm "
     "rms_norm _fused_rms_norm"},
    {"activation",
     "relu relu6 leaky_relu prelu rrelu elu selu celu gelu silu mish glu "
     "sigmoid log_sigmoid tanh hardtanh hardsigmoid hardswish hardshrink "
     "softshrink softplus threshold softmax _softmax log_softmax _log_softmax"},
};

const std::map<std::string_view, std::string_view>& CategoryByOperator() {
  static const auto& table = *[] {
    auto* made = new std::map<std::string_view, std::string_view>();
    for (const auto& [category, operators] : kCategories) {
      for (const std::string_view name : absl::StrSplit(operators, ' '))
        made->emplace(name, category);
    }
    return made;
  }();
  return table;
}

// "relu" for "aten.relu_.default". The tuned kernels have aten's names.
std::string_view PlainNameOf(const Node& node) {
  std::string_view name = ir::BaseNameOf(node);
  if (!absl::ConsumePrefix(&name, "aten.") &&
      !absl::ConsumePrefix(&name, "wick.")) {
    return {};
  }
  return absl::StripSuffix(name, "_");
}

// Reads the sites of a program, whose nodes it must be given in order.
class SiteReader {
 public:
  explicit SiteReader(const ir::Program& program) {
    using enum ir::WeightKey::Kind;
    for (const ir::WeightKey& key : program.keys) {
      if (key.kind == kBuffer || key.kind == kTransientBuffer)
        buffers_.insert(key.weight);
    }
  }

  std::optional<Site> Read(Node& node) {
    NoteIfFixed(node);
    const std::string_view name = PlainNameOf(node);
    const auto entry = CategoryByOperator().find(name);
    if (entry == CategoryByOperator().end() || PartOf(&node) ||
        ir::FindOperator(node.name()) == nullptr || node.results().empty()) {
      return std::nullopt;
    }
    site_ = {&node, entry->second};
    if (site_.category == kLinear) {
      Add(Role::kInput, 0, -1, {-1});
      Add(Role::kWeight, 1, 0, {-1});
      Add(Role::kBias, 2, -1, {-1});
    } else if (site_.category == kConvolution) {
      ReadConvolution(name.starts_with("conv_transpose") ||
                      ArgumentOf(node, "transposed") == true);
    } else if (site_.category == "matmul") {
      ReadProduct(name.find("add") != name.npos);
    } else if (site_.category == "attention") {
      Add(Role::kInput, 0, -1, {-1});
      Add(Role::kInput, 1, -1, {-1});
      Add(Role::kInput, 2, -1, {-2});
    } else if (site_.category == "embedding") {
      Add(Role::kWeight, 0, 0, {-1});
    } else if (site_.category == "norm" || site_.category == "activation") {
      const bool channels_come_first =
          name.ends_with("group_norm") || name == "instance_norm" ||
          name == "prelu" || name.find("batch_norm") != name.npos;
      Add(Role::kInput, 0, channels_come_first ? 1 : -1, {-1});
      AddNamed(Role::kWeight);
      AddNamed(Role::kBias);
    } else if (!fixed_.contains(node.result())) {
      const Role own = site_.category == "mul" ? Role::kWeight : Role::kBias;
      for (const size_t i : {0, 1})
        Add(IsFromWeights(i) ? own : Role::kInput, i, -1, {-1});
    }
    if (site_.slots.empty()) return std::nullopt;
    return std::move(site_);
  }

 private:
  void NoteIfFixed(const Node& node) {
    const bool is_param = node.kind() == ir::NodeKind::kParam;
    bool has_fixed = is_param, has_others = false;
    bool has_weights = is_param && !buffers_.contains(node.name());
    node.ForEachInput([&](const Value* input) {
      if (!input->type().holds_tensors()) return;
      (fixed_.contains(input) ? has_fixed : has_others) = true;
      has_weights |= from_weights_.contains(input);
    });
    if (!has_fixed || has_others || !ir::EffectsOf(node).IsRemovable()) return;
    fixed_.insert(node.results().begin(), node.results().end());
    if (has_weights)
      from_weights_.insert(node.results().begin(), node.results().end());
  }

  int RankOf(size_t index) const {
    const Value* value = TensorAt(index);
    return value == nullptr ? 0 : value->type().rank();
  }

  Value* TensorAt(size_t index) const {
    const auto& operands = site_.node->operands();
    Value* value = index < operands.size() ? operands[index].value() : nullptr;
    return value != nullptr && value->type().is_tensor() ? value : nullptr;
  }

  bool IsFromWeights(size_t index) const {
    if (TensorAt(index) == nullptr) return false;
    const auto path = WeightPath::To(*site_.node, index);
    return from_weights_.contains(path ? path->effective() : TensorAt(index));
  }

  void ReadConvolution(bool is_transposed) {
    const int64_t features = 1 - RankOf(1), channel = is_transposed ? 1 : 0;
    std::vector<int64_t> others;
    for (int64_t d = 0; d < RankOf(1); ++d) {
      if (d != channel) others.push_back(d);
    }
    Add(Role::kInput, 0, features, {features});
    Add(Role::kWeight, 1, channel, std::move(others));
    Add(Role::kBias, 2, -1, {-1});
  }

  void ReadProduct(bool has_bias) {
    const size_t left = has_bias ? 1 : 0, right = left + 1;
    if (IsFromWeights(right)) {
      if (RankOf(right) == 2) site_.category = kLinear;
      Add(Role::kInput, left, -1, {-1});
      Add(Role::kWeight, right, -1, {-2});
    } else if (IsFromWeights(left)) {
      if (RankOf(left) == 2) site_.category = kLinear;
      Add(Role::kInput, right, -2, {-2});
      Add(Role::kWeight, left, -2, {-1});
    } else {
      Add(Role::kInput, left, -1, {-1});
      Add(Role::kInput, right, -2, {-2});
    }
    if (has_bias) Add(Role::kBias, 0, -1, {-1});
  }

  void AddNamed(Role role) {
    const auto index =
        ir::FindOperator(site_.node->name())->IndexOf(NameOf(role));
    if (index) Add(role, *index, -1, {-1});
  }

  // Dimensions may count from the end. One that is missing means the nearest.
  void Add(Role role, size_t index, int64_t channel, std::vector<int64_t> row) {
    const Value* tensor = TensorAt(index);
    if (tensor == nullptr || !ir::LargestOf(tensor->type().dtype())) return;
    Slot slot = {role, index};
    if (role != Role::kInput) slot.path = WeightPath::To(*site_.node, index);
    if (slot.path && !ir::LargestOf(slot.path->effective()->type().dtype()))
      slot.path.reset();
    slot.type = (slot.path ? slot.path->effective() : tensor)->type();
    const int64_t rank = slot.type.rank();
    auto place = [&](int64_t d) {
      d = std::clamp<int64_t>(d < 0 ? d + rank : d, 0, rank - 1);
      return slot.path && slot.path->is_transposed ? 1 - d : d;
    };
    if (rank > 0) {
      slot.channel_dim = place(channel);
      std::ranges::transform(row, row.begin(), place);
      slot.row_dims = std::move(row);
    }
    site_.slots.push_back(std::move(slot));
  }

  // A table of positions or a mask is no weight to round, unless a layer says
  // so.
  std::set<std::string> buffers_;
  absl::flat_hash_set<const Value*>
      fixed_;  // No input of the program is in them.
  absl::flat_hash_set<const Value*> from_weights_;
  Site site_;
};

}  // namespace

std::string_view NameOf(Role role) {
  constexpr std::string_view kNames[] = {"input", "weight", "bias"};
  return kNames[static_cast<int>(role)];
}

const Slot* Site::Find(Role role) const {
  const auto found = std::ranges::find(slots, role, &Slot::role);
  return found == slots.end() ? nullptr : &*found;
}

std::vector<std::string> SiteNames() {
  std::set<std::string> names;
  for (const auto& [name, category] : CategoryByOperator()) {
    names.emplace(name);
    names.emplace(category);
  }
  return {names.begin(), names.end()};
}

bool HasName(const Site& site, std::string_view name) {
  const bool is_category = std::ranges::any_of(
      kCategories, [&](const auto& entry) { return entry.first == name; });
  return name == (is_category ? site.category : PlainNameOf(*site.node));
}

std::vector<Site> FindSites(const ir::Program& program) {
  std::vector<Site> sites;
  SiteReader reader(program);
  for (const auto& function : program.functions) {
    for (Node* node : ir::CollectPreOrder(function->body())) {
      if (auto site = reader.Read(*node)) sites.push_back(*std::move(site));
    }
  }
  return sites;
}

absl::Status RefuseTunedKernels(const ir::Program& program) {
  for (const auto& function : program.functions) {
    for (const Node* node : ir::CollectPreOrder(function->body())) {
      if (node->IsOperator(ir::kTunedLinear) ||
          node->IsOperator(ir::kTunedConvolution)) {
        return absl::FailedPreconditionError(
            "the program's layers are fused into tuned kernels; run this pass "
            "before `optimize`");
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace wick::transform
