#include "frontend/pt2/functionalized.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/strip.h"
#include "frontend/pt2/failures.h"
#include "frontend/pt2/operator_calls.h"
#include "ir/operators.h"
#include "ir/support/status_macros.h"

namespace wick::pt2 {
namespace {

using ir::Operand;
using ir::Type;

// Makes the tensors that the operator writes to.
class Targets {
 public:
  Targets(Builder& builder, std::map<std::string, Operand>& keywords)
      : builder_(builder), keywords_(keywords) {
    if (!keywords.contains("_all_bases")) return;
    has_bases_ = true;
    const Operand bases = Take("_all_bases");
    if (const auto* items = bases.As<Operand::List>()) {
      for (const Operand& base : *items) copies_.push_back(Copy(base));
    }
  }

  // In the order in which the node gives them.
  const std::vector<Operand>& copies() const { return copies_; }

  absl::StatusOr<Operand> For(const std::string& argument) {
    if (!has_bases_) return copies_.emplace_back(Copy(Take(argument)));
    const std::string prefix = "_" + argument;
    if (!keywords_.contains(prefix + "_length")) return View(prefix);
    const Operand length = Take(prefix + "_length");
    if (length.As<int64_t>() == nullptr) return Operand();
    Operand::List views;
    for (int64_t i = 0; i < *length.As<int64_t>(); ++i) {
      WICK_ASSIGN_OR_RETURN(views.emplace_back(),
                            View(absl::StrCat(prefix, "_", i)));
    }
    return views;
  }

 private:
  Operand Take(const std::string& keyword) {
    auto entry = keywords_.extract(keyword);
    return entry ? entry.mapped() : Operand();
  }

  Operand Copy(const Operand& tensors) {
    return tensors.MapValues([&](ir::Value* tensor) {
      return builder_.Operator("aten.clone.default", {tensor}, tensor->type());
    });
  }

  absl::StatusOr<Operand> View(const std::string& prefix) {
    if (!keywords_.contains(prefix + "_base_index")) {
      return Refused("an operator that writes has no tensor for '",
                     prefix.substr(1),
                     "'; save the program before "
                     "run_decompositions()");
    }
    const Operand index = Take(prefix + "_base_index");
    if (index.is_none()) return Operand();
    const int64_t* at = index.As<int64_t>();
    if (at == nullptr || *at < 0 ||
        std::cmp_greater_equal(*at, copies_.size())) {
      return Damaged("an operator writes to a tensor that is not there");
    }
    const Operand& base = copies_[*at];
    const Type type = TypeOrNone(base);
    Take(prefix + "_alias");
    if (keywords_.contains(prefix + "_slice_dim")) {
      return builder_.Operator(
          "aten.slice.Tensor",
          {base, Take(prefix + "_slice_dim"), Take(prefix + "_slice_start"),
           Take(prefix + "_slice_end")},
          WithoutSizes(type));
    }
    const Operand sizes = Take(prefix + "_size");
    if (sizes.As<Operand::List>() == nullptr) return base;
    return builder_.Operator(
        "aten.as_strided.default",
        {base, sizes, Take(prefix + "_stride"),
         Take(prefix + "_storage_offset")},
        type.WithSizes(std::vector(sizes.As<Operand::List>()->size(),
                                   ir::SizeExpr::Unknown())));
  }

  Builder& builder_;
  std::map<std::string, Operand>& keywords_;
  std::vector<Operand> copies_;
  bool has_bases_ = false;
};

absl::Status BindCopy(Scope& scope, const Argument& output,
                      const Operand& copy) {
  const auto* items = copy.As<Operand::List>();
  if (items == nullptr) {
    scope.Bind(output, {copy});
    return absl::OkStatus();
  }
  std::vector<Binding> bindings;
  for (const Operand& item : *items) bindings.push_back({item});
  return scope.BindAll(output.items, bindings);
}

}  // namespace

absl::Status ImportFunctionalized(Scope& scope, const Node& node) {
  const std::string name(
      absl::StripPrefix(node.inputs[0].argument.name, "torch.ops."));
  const ir::OperatorSchema* schema = ir::FindOperator(name);
  if (schema == nullptr) return RefuseUnregistered(name);
  std::map<std::string, Operand> keywords;
  for (const Input& input : std::span(node.inputs).subspan(1)) {
    WICK_ASSIGN_OR_RETURN(keywords[input.name], scope.Resolve(input.argument));
  }
  Targets targets(scope.builder(), keywords);
  std::vector<NamedOperand> arguments;
  for (const ir::OperatorSchema::Argument& argument : schema->arguments) {
    if (!argument.is_written) continue;
    WICK_ASSIGN_OR_RETURN(Operand target, targets.For(argument.name));
    arguments.push_back({argument.name, std::move(target), true});
  }
  for (const auto& [keyword, operand] : keywords) {
    arguments.push_back({keyword, operand, true});
  }
  const std::span<const Argument> outputs = node.outputs;
  const size_t first_copy = std::max<size_t>(schema->result_count, 1);
  if (outputs.size() != first_copy + targets.copies().size()) {
    return Damaged("a call of ", name, " has the wrong number of results");
  }
  WICK_RETURN_IF_ERROR(CallOperator(scope, name, arguments,
                                    outputs.first(schema->result_count)));
  for (size_t i = 0; i < targets.copies().size(); ++i) {
    WICK_RETURN_IF_ERROR(
        BindCopy(scope, outputs[first_copy + i], targets.copies()[i]));
  }
  return absl::OkStatus();
}

}  // namespace wick::pt2
