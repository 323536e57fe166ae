#include "passes/graph/simplify/simplify.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "ir/module_calls.h"
#include "ir/operators.h"
#include "ir/region_edits.h"
#include "ir/rewriter.h"
#include "ir/support/spelling.h"
#include "ir/user_metadata.h"
#include "passes/manager/registry.h"

namespace wick {
namespace {

using ir::ArgumentOf;
using ir::Node;
using ir::Operand;
using ir::Rewriter;
using ir::Type;
using ir::Value;

Value* InputOf(const Node& node) { return node.operand(0).value(); }

bool HasTypeOfResult(const Rewriter& rewriter, const Node& node, Value* input) {
  const Type& result = node.result()->type();
  return input && input->type().is_tensor() &&
         input->type().dtype() == result.dtype() &&
         input->type().device() == result.device() &&
         ir::CanReplace(rewriter.program(), *node.result(), input);
}

// Whether taking it out would let gradients through that the model stops.
bool StopsGradients(const Rewriter& rewriter, const Node& node) {
  return !rewriter.program().frozen &&
         node.mode.grad != ir::Mode::Grad::kInherit;
}

// The node that made the input, if it is the same operator on a tensor.
const Node* TwinBefore(const Node& node) {
  const Node* twin = InputOf(node) ? InputOf(node)->node() : nullptr;
  return twin && twin->IsOperator(node.name()) && InputOf(*twin) ? twin
                                                                 : nullptr;
}

// `equal`, if it can stand for the fresh tensor that `node` makes.
Value* InsteadOfCopy(Rewriter& rewriter, const Node& node, Value* equal) {
  if (!HasTypeOfResult(rewriter, node, equal) ||
      !rewriter.aliases().CanShareMemory(node.result(), equal) ||
      !rewriter.CanChangeStrides(node.result())) {
    return nullptr;
  }
  rewriter.ChangeStrides(equal);
  return equal;
}

// `base`, if it can stand for the view of it that `node` makes. A write could
// change the shape of one of the two.
Value* InsteadOfView(Rewriter& rewriter, const Node& node, Value* base) {
  return HasTypeOfResult(rewriter, node, base) &&
                 !rewriter.aliases().IsWritten(base)
             ? base
             : nullptr;
}

// For a rule that has looked past the node that made its input.
Value* Past(const Node& maker, const Node& node, Value* replacement) {
  if (replacement != nullptr) ir::NoteFusion(maker, node);
  return replacement;
}

Value* ByOne(Rewriter& rewriter, Node& node) {
  // A complex product makes NaN of an infinity.
  if (node.operands().size() != 2 || node.operand(1).AsReal() != 1.0 ||
      node.result()->type().dtype() >= ir::DType::kC32) {
    return nullptr;
  }
  return InsteadOfCopy(rewriter, node, InputOf(node));
}

Value* ByZero(Rewriter& rewriter, Node& node) {
  // -0.0 + 0 is 0.0, so floats are left alone.
  if (node.operand(1) != 0 || node.result()->type().dtype() > ir::DType::kI64) {
    return nullptr;
  }
  return InsteadOfCopy(rewriter, node, InputOf(node));
}

Value* DoubleNegation(Rewriter& rewriter, Node& node) {
  const Node* twin = TwinBefore(node);
  if (twin == nullptr || StopsGradients(rewriter, *twin) ||
      rewriter.aliases().IsWritten(twin->result())) {
    return nullptr;
  }
  return Past(*twin, node, InsteadOfCopy(rewriter, node, InputOf(*twin)));
}

Value* NeedlessCopy(Rewriter& rewriter, Node& node) {
  return InsteadOfCopy(rewriter, node, InputOf(node));
}

// These return the very tensor that they are given.
Value* NeedlessCast(Rewriter& rewriter, Node& node) {
  const Operand& copy = ArgumentOf(node, "copy");
  const bool is_needless = HasTypeOfResult(rewriter, node, InputOf(node)) &&
                           (copy.is_none() || copy == false) &&
                           ArgumentOf(node, "memory_format").is_none();
  return is_needless ? InputOf(node) : nullptr;
}

Value* NeedlessDetach(Rewriter& rewriter, Node& node) {
  if (!rewriter.program().frozen) return nullptr;
  return InsteadOfView(rewriter, node, InputOf(node));
}

Value* WholeView(Rewriter& rewriter, Node& node) {
  if (!InputOf(node) ||
      !InputOf(node)->type().SameTensorAs(node.result()->type()) ||
      !rewriter.CanChangeStrides(node.result())) {
    return nullptr;
  }
  return InsteadOfView(rewriter, node, InputOf(node));
}

// For each dimension of the result, the dimension of the input that it shows.
std::optional<std::vector<int64_t>> PermutationOf(const Node* node) {
  if (node == nullptr || node->results().size() != 1 ||
      node->operands().empty())
    return {};
  const int rank = node->result()->type().rank();
  std::optional<std::vector<int64_t>> dims;
  if (node->IsOperator("aten.permute.default")) {
    dims = ArgumentOf(*node, "dims").AsInts();
  } else if (node->IsOperator("aten.transpose.int")) {
    dims = Operand({ArgumentOf(*node, "dim0"), ArgumentOf(*node, "dim1")})
               .AsInts();
  } else if (node->IsOperator("aten.t.default")) {
    dims = {0, -1};
  }
  auto is_valid = [&](int64_t d) { return d >= -rank && d < rank; };
  if (!dims || !std::ranges::all_of(*dims, is_valid)) return {};
  for (int64_t& d : *dims) d += d < 0 ? rank : 0;
  if (node->IsOperator("aten.permute.default"))
    return dims->size() == rank ? dims : std::nullopt;
  std::vector<int64_t> order(rank);
  for (int d = 0; d < rank; ++d) order[d] = d;
  std::swap(order[dims->front()], order[dims->back()]);
  return order;
}

Value* UndonePermutation(Rewriter& rewriter, Node& node) {
  const Node* before = InputOf(node) ? InputOf(node)->node() : nullptr;
  const auto outer = PermutationOf(&node), inner = PermutationOf(before);
  if (!outer || !inner || outer->size() != inner->size() ||
      StopsGradients(rewriter, *before)) {
    return nullptr;
  }
  for (size_t d = 0; d < outer->size(); ++d) {
    if ((*inner)[(*outer)[d]] != d) return nullptr;
  }
  return Past(*before, node, InsteadOfView(rewriter, node, InputOf(*before)));
}

Value* ProductAsLinear(Rewriter& rewriter, Node& node) {
  const bool has_bias = node.IsOperator("aten.addmm.default");
  if (node.operands().size() != (has_bias ? 3 : 2) || node.mode.autocast)
    return nullptr;
  const Operand& weight = node.operands().back();
  const Operand bias = has_bias ? node.operand(0) : Operand();
  if (!weight.value() || weight.value()->type().rank() != 2 ||
      !rewriter.IsFixed(weight) ||
      !ir::IsFloatingPoint(weight.value()->type().dtype()) ||
      (has_bias && (!bias.value() || bias.value()->type().rank() != 1))) {
    return nullptr;
  }
  const Type& type = weight.value()->type();
  Value* transposed =
      rewriter.Emit(node, "aten.t.default", {weight},
                    type.WithSizes({type.sizes()[1], type.sizes()[0]}));
  return rewriter.Emit(node, "aten.linear.default",
                       {node.operand(has_bias ? 1 : 0), transposed, bias},
                       node.result()->type());
}

struct Rule {
  std::string name;
  std::vector<std::string_view> operators;  // Each overload of these.
  // Returns what replaces the node's result, or null.
  Value* (*apply)(Rewriter&, Node&);
};

const std::vector<Rule>& Rules() {
  static const auto& rules = *new std::vector<Rule>{
      {"by_one", {"aten.mul", "aten.div", "aten.pow"}, ByOne},
      {"by_zero", {"aten.add", "aten.sub"}, ByZero},
      {"double_negation", {"aten.neg", "aten.bitwise_not"}, DoubleNegation},
      {"needless_copy", {"aten.clone", "aten.lift_fresh_copy"}, NeedlessCopy},
      {"needless_cast", {"aten.to", "aten.type_as"}, NeedlessCast},
      {"needless_detach", {"aten.detach", "aten.alias"}, NeedlessDetach},
      {"whole_view",
       {"aten.view", "aten.reshape", "aten.expand", "aten.slice"},
       WholeView},
      {"undone_permutation",
       {"aten.permute", "aten.transpose", "aten.t"},
       UndonePermutation},
      {"product_as_linear",
       {"aten.addmm", "aten.mm", "aten.matmul"},
       ProductAsLinear},
  };
  return rules;
}

// Overloads with `out=` write, and the rules read their operands by position.
bool IsPlainCall(const Node& node) {
  const ir::OperatorSchema* schema = ir::FindOperator(node.name());
  return schema != nullptr && node.results().size() == 1 &&
         node.result()->type().is_tensor() &&
         node.operands().size() <= schema->arguments.size() &&
         std::ranges::all_of(schema->arguments, [&](const auto& argument) {
           return !argument.is_written &&
                  (argument.default_value ||
                   &argument <
                       schema->arguments.data() + node.operands().size());
         });
}

}  // namespace

absl::StatusOr<bool> Simplify(ir::Program& program,
                              const SimplifyOptions& options) {
  std::vector<std::string> names;
  for (const Rule& rule : Rules()) names.push_back(rule.name);
  for (const std::string& name : options.skip()) {
    if (std::ranges::count(names, name) > 0) continue;
    return absl::InvalidArgumentError(
        absl::StrCat("there is no rule '", name, "'", DidYouMean(name, names)));
  }
  return ir::RewriteNodes(program, [&](Rewriter& rewriter, Node& node) {
    // What a user has attached would go with the node.
    const bool is_marked = !ir::UserMetadataIn(node.metadata).empty();
    if (node.primitive() == ir::Primitive::kSame && !is_marked &&
        ir::CanReplace(program, *node.result(), node.operand(0))) {
      rewriter.ReplaceAndErase(node, Operand(node.operand(0)));
      return true;
    }
    if (StopsGradients(rewriter, node)) return false;
    for (const Rule& rule : Rules()) {
      if (std::ranges::count(rule.operators, ir::BaseNameOf(node)) == 0 ||
          std::ranges::count(options.skip(), rule.name) > 0 ||
          (is_marked && rule.apply != ProductAsLinear) || !IsPlainCall(node)) {
        continue;
      }
      if (Value* replacement = rule.apply(rewriter, node)) {
        rewriter.ReplaceAndErase(node, replacement);
        return true;
      }
    }
    return false;
  });
}

WICK_REGISTER_GRAPH_PASS("simplify", Simplify,
                         "Applies exact algebraic identities.");

}  // namespace wick
