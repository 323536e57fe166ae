#include "ir/node_names.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "ir/module_patterns.h"
#include "ir/python_calls.h"

namespace wick::ir {
namespace {

// Without "1d", "2d" and "3d".
constexpr std::string_view kLayerFunctions =
    " adaptive_avg_pool adaptive_max_pool alpha_dropout avg_pool batch_norm"
    " bilinear binary_cross_entropy binary_cross_entropy_with_logits celu"
    " channel_shuffle col2im conv conv_transpose convolution cosine_similarity"
    " cross_entropy_loss dropout elu embedding embedding_bag"
    " feature_alpha_dropout feature_dropout fractional_max_pool gelu glu"
    " group_norm gru gru_cell hardshrink hardsigmoid hardswish hardtanh"
    " huber_loss im2col instance_norm kl_div l1_loss layer_norm leaky_relu"
    " linear log_sigmoid log_softmax lstm lstm_cell max_pool max_unpool mish"
    " mse_loss nll_loss_nd pad pairwise_distance pixel_shuffle pixel_unshuffle"
    " prelu relu relu6 rms_norm rnn_relu rnn_relu_cell rnn_tanh rnn_tanh_cell"
    " rrelu selu sigmoid silu smooth_l1_loss softmax softplus softshrink tanh"
    " threshold upsample_bicubic upsample_bilinear upsample_linear"
    " upsample_nearest upsample_trilinear ";

constexpr std::string_view kImplicitOperators =
    " _assert_tensor_metadata _to_copy _unsafe_view alias as_strided"
    " broadcast_to chunk clone contiguous detach expand expand_as flatten"
    " is_nonzero item lift_fresh_copy mT moveaxis movedim narrow numpy_T"
    " permute ravel reshape reshape_as select slice split split_with_sizes"
    " squeeze swapaxes swapdims t tensor_split to transpose type_as unbind"
    " unflatten unfold unsqueeze view view_as ";

bool Lists(std::string_view words, std::string_view word) {
  return words.find(absl::StrCat(" ", word, " ")) != std::string_view::npos;
}

std::string_view WithoutRank(std::string_view name) {
  const bool has_rank = name.size() > 2 && name.ends_with('d') &&
                        absl::ascii_isdigit(name[name.size() - 2]);
  return has_rank ? name.substr(0, name.size() - 2) : name;
}

std::string NameOfPythonCall(const Node& node) {
  const std::string callee = CalleeOf(node);
  std::string_view name = callee;
  if (absl::ConsumeSuffix(&name, ".forward")) return SnakeCaseOfClass(name);
  return std::string(ShortClassName(name));
}

std::string NameOfOperator(const Node& node) {
  if (node.IsOperator(kPythonCall)) return NameOfPythonCall(node);
  std::string_view name = node.name();
  name.remove_prefix(name.find('.') + 1);
  name = name.substr(0, name.find('.'));
  if (!name.ends_with("__")) absl::ConsumeSuffix(&name, "_");
  absl::ConsumeSuffix(&name, "_with_indices");
  // This is how nn.ReLU6 computes.
  const bool is_relu6 = name == "hardtanh" && node.operands().size() == 3 &&
                        node.operand(1).AsReal() == 0.0 &&
                        node.operand(2).AsReal() == 6.0;
  return is_relu6 ? "relu6" : std::string(name);
}

}  // namespace

std::string_view NameOf(Category category) {
  constexpr std::string_view kNames[] = {
      "input",    "output",   "attribute", "layer",  "layer_function",
      "function", "implicit", "leaf",      "control"};
  return kNames[static_cast<int>(category)];
}

Category CategoryOf(const Node& node) {
  switch (node.kind()) {
    case NodeKind::kOperator:
      break;
    case NodeKind::kPrimitive:
      return Category::kImplicit;
    case NodeKind::kParam:
    case NodeKind::kReadState:
    case NodeKind::kWriteState:
      return Category::kAttribute;
    case NodeKind::kCall:
      return Category::kLayer;
    case NodeKind::kYield:
      return node.parent().owner() ? Category::kControl : Category::kOutput;
    case NodeKind::kGuard:
    case NodeKind::kRaise:
    case NodeKind::kIf:
    case NodeKind::kLoop:
      return Category::kControl;
  }
  if (node.IsOperator(kPythonCall)) return Category::kLeaf;
  if (!node.name().starts_with("aten.") && !node.name().starts_with("wick."))
    return Category::kFunction;
  const std::string name = NameOfOperator(node);
  if (Lists(kImplicitOperators, name)) return Category::kImplicit;
  return Lists(kLayerFunctions, WithoutRank(name)) ? Category::kLayerFunction
                                                   : Category::kFunction;
}

std::string ShortOperatorName(const Node& node) {
  switch (node.kind()) {
    case NodeKind::kOperator:
      return NameOfOperator(node);
    case NodeKind::kPrimitive:
      return node.name();
    case NodeKind::kParam:
      return "param";
    case NodeKind::kReadState:
      return "read";
    case NodeKind::kWriteState:
      return "write";
    case NodeKind::kCall:
      return "call";
    case NodeKind::kGuard:
      return "guard";
    case NodeKind::kRaise:
      return "raise";
    case NodeKind::kIf:
      return "if";
    case NodeKind::kLoop:
      return "loop";
    case NodeKind::kYield:
      break;
  }
  return node.parent().owner() ? "yield" : "output";
}

std::string SnakeCaseOfClass(std::string_view class_name) {
  const std::string_view name = ShortClassName(class_name);
  std::string snake;
  for (size_t i = 0; i < name.size(); ++i) {
    const bool starts_word = i > 0 && i + 1 < name.size() &&
                             absl::ascii_isupper(name[i]) &&
                             absl::ascii_islower(name[i + 1]);
    if (starts_word && name[i - 1] != '_') snake += '_';
    snake += absl::ascii_tolower(name[i]);
  }
  return snake;
}

std::string NodeNamer::Name(const Node& node) {
  if (node.kind() == NodeKind::kParam) return Unique(node.name());
  const ModuleCall* call = node.origin.call;
  const std::string op = ShortOperatorName(node);
  if (call == nullptr || call->path.empty()) return Unique(op);
  return Unique(absl::StrCat(call->path, "/", op));
}

std::string NodeNamer::Unique(const std::string& stem) {
  std::string name = stem;
  while (!taken_.insert(name).second)
    name = absl::StrCat(stem, "@", ++counts_[stem]);
  return name;
}

}  // namespace wick::ir
