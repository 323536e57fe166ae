#include "runtime/tree/boundary_checks.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "ir/diagnostic.h"
#include "ir/support/status_macros.h"
#include "ir/tensors.h"

namespace wick::tree {
namespace {

using runtime::Arguments;
using runtime::Stack;
using Kind = ir::Type::Kind;
namespace note = ir::call_note;

constexpr const char* kCaptureAgain =
    "make that change in the eager model, and capture it again";

// One of the values that cross, with what the program has in its place.
struct Crossing {
  std::string name;
  ir::Type type;
  const c10::IValue* value;
};

std::vector<Crossing> OperandsOf(const Site& site, Values operands) {
  std::vector<Crossing> crossings;
  crossings.reserve(operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    crossings.push_back({"a value from outside",
                         ir::TypeOf(site.node->operand(i)).value_or(ir::Type()),
                         &operands[i]});
  }
  const std::vector<std::string> paths = site.method.InputPaths();
  for (size_t i = 0; i < paths.size(); ++i)
    crossings[site.leaf_of_input[i]].name = absl::StrCat("'", paths[i], "'");
  return crossings;
}

std::vector<Crossing> ResultsOf(const Site& site, Values results) {
  std::vector<Crossing> crossings;
  const std::vector<std::string> paths = site.method.OutputPaths();
  crossings.reserve(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    crossings.push_back({i < paths.size() ? absl::StrCat("'", paths[i], "'")
                                          : "a value from inside",
                         site.node->result(i)->type(), &results[i]});
  }
  return crossings;
}

std::string DescribeBound(const ir::Facts::Bound& bound) {
  const std::string sum = bound.sum.ToString();
  const auto [low, high] = bound.range;
  if (low == high) return absl::StrCat(sum, " == ", low);
  std::vector<std::string> parts;
  if (low != INT64_MIN) parts.push_back(absl::StrCat(sum, " >= ", low));
  if (high != INT64_MAX) parts.push_back(absl::StrCat(sum, " <= ", high));
  for (const int64_t excluded : bound.excluded)
    parts.push_back(absl::StrCat(sum, " != ", excluded));
  return absl::StrJoin(parts, ", ");
}

std::string DescribeSizes(const std::vector<Crossing>& crossings,
                          const ir::CallFacts& facts) {
  std::vector<std::string> parts;
  parts.reserve(crossings.size() + facts.bounds.size());
  for (const auto& [name, type, value] : crossings) {
    parts.push_back(
        absl::StrCat(name, " is ", Describe(*value), " for ", type.ToString()));
  }
  for (const ir::Facts::Bound& bound : facts.bounds)
    parts.push_back("it holds only if " + DescribeBound(bound));
  return absl::StrJoin(parts, "; ");
}

}  // namespace

absl::StatusOr<Stack> BindArguments(const Site& site,
                                    const Arguments& arguments) {
  WICK_ASSIGN_OR_RETURN(Stack inputs,
                        runtime::BindArguments(site.method, arguments));
  Stack leaves(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i)
    leaves[site.leaf_of_input[i]] = std::move(inputs[i]);
  return leaves;
}

absl::StatusOr<Stack> BindResult(const Site& site, const Arguments& result) {
  const ir::Method taker{
      site.method.name,
      "",
      {{"output", ir::Parameter::Kind::kEither, site.result}}};
  absl::StatusOr<Stack> leaves = runtime::BindArguments(taker, result);
  if (leaves.ok()) return leaves;
  const std::string_view why = leaves.status().message();
  return absl::InvalidArgumentError(ir::Diagnostic(
      absl::StrCat("the result of ", site.method.name,
                   " has changed its structure"),
      site.node->origin, why.substr(0, why.find("; to pass")),
      "return what the module did, or make that change in the eager model and "
      "capture it again"));
}

std::string Describe(const c10::IValue& value) {
  if (value.isTensor()) {
    const absl::StatusOr<ir::Type> type = ir::StaticTypeOf(value.toTensor());
    return type.ok() ? type->ToString() : "no dense tensor";
  }
  if (value.isList())
    return absl::StrCat("a list of ", value.toListRef().size());
  const absl::StatusOr<ir::Operand> constant = ir::ToConstant(value);
  return constant.ok() ? constant->ToString() : value.tagKind();
}

bool AreOne(const c10::IValue& a, const c10::IValue& b) {
  if (a.isList() && b.isList())
    return std::ranges::equal(a.toListRef(), b.toListRef(), AreOne);
  if (a.isTensor() || b.isTensor()) return a.is(b);
  const auto ours = ir::ToConstant(a), theirs = ir::ToConstant(b);
  return ours.ok() && theirs.ok() && *ours == *theirs;
}

std::string FindMismatch(const ir::Type& type, const c10::IValue& value,
                         const runtime::DeviceMap& devices,
                         std::vector<SizeEquation>* equations) {
  bool fits = false;
  switch (type.kind()) {
    case Kind::kOptional:
      return value.isNone()
                 ? ""
                 : FindMismatch(type.elements()[0], value, devices, equations);
    case Kind::kList:
      if (!value.isList()) break;
      for (const c10::IValue& item : value.toListRef()) {
        const std::string fault =
            FindMismatch(type.elements()[0], item, devices, equations);
        if (!fault.empty()) return "has an item that " + fault;
      }
      return "";
    case Kind::kTensor: {
      if (!value.isTensor()) break;
      const at::Tensor& tensor = value.toTensor();
      fits = tensor.defined() && !tensor.is_nested() &&
             tensor.layout() == c10::kStrided && tensor.dim() == type.rank() &&
             tensor.scalar_type() == ir::ToScalarType(type.dtype()) &&
             tensor.device().type() == devices.Map(type.device()).type();
      for (int d = 0; fits && equations && d < type.rank(); ++d)
        equations->push_back({type.sizes()[d], tensor.size(d)});
      break;
    }
    case Kind::kInt:
      fits = value.isInt();
      if (fits && equations)
        equations->push_back({type.int_value(), value.toInt()});
      break;
    case Kind::kAnyTensor:
      fits = value.isTensor();
      break;
    case Kind::kFloat:
      fits = value.isDouble();
      break;
    case Kind::kBool:
      fits = value.isBool();
      break;
    case Kind::kNone:
      fits = value.isNone();
      break;
    case Kind::kTuple:
      fits = value.isTuple();
      break;
  }
  return fits ? ""
              : absl::StrCat("is ", Describe(value), ", where the program has ",
                             type.ToString());
}

bool BoundaryChecks::Explains(const std::vector<SizeEquation>& equations,
                              const ir::CallFacts& facts) const {
  return guesses_ != nullptr ? CanExplain(equations, facts.bounds, *guesses_)
                             : CanExplain(equations, facts.bounds, {});
}

absl::Status BoundaryChecks::CheckEntry(Values operands) const {
  auto refuse = [&](std::string_view why) {
    return absl::InvalidArgumentError(ir::Diagnostic(
        absl::StrCat("the graph of ", site_.method.name,
                     " does not hold for these arguments"),
        site_.node->origin, why,
        "pass what the model passes, or capture this module on its own"));
  };
  const std::vector<Crossing> crossings = OperandsOf(site_, operands);
  std::vector<SizeEquation> equations;
  for (size_t i = 0; i < crossings.size(); ++i) {
    const auto& [name, type, value] = crossings[i];
    const std::string fault = FindMismatch(type, *value, devices_,
                                           with_sizes_ ? &equations : nullptr);
    if (!fault.empty()) return refuse(absl::StrCat(name, " ", fault));
    for (size_t j = 0; j < i; ++j) {
      if (site_.node->operand(j) == site_.node->operand(i) &&
          !AreOne(operands[j], *value)) {
        return refuse(absl::StrCat("the model passes one value as ",
                                   crossings[j].name, " and as ", name));
      }
    }
  }
  if (!site_.checks_entry || !with_sizes_) return absl::OkStatus();
  for (const auto& [leaf, number] : site_.entry_facts.numbers) {
    if (leaf >= 0 && std::cmp_less(leaf, operands.size()) &&
        !AreOne(operands[leaf], ir::ToIValue(number))) {
      return refuse(absl::StrCat(crossings[leaf].name, " is known to be ",
                                 ir::Describe(number), " there"));
    }
  }
  if (Explains(equations, site_.entry_facts)) return absl::OkStatus();
  return refuse("its code may depend on sizes, and " +
                DescribeSizes(crossings, site_.entry_facts));
}

absl::Status BoundaryChecks::CheckExit(Values operands, Values results) const {
  auto refuse = [&](std::string_view why) {
    return absl::InvalidArgumentError(
        ir::Diagnostic(absl::StrCat("the graph around ", site_.method.name,
                                    " does not hold for what it now returns"),
                       site_.node->origin, why, kCaptureAgain));
  };
  std::vector<Crossing> crossings = OperandsOf(site_, operands);
  std::vector<SizeEquation> equations;
  for (const auto& [name, type, value] : crossings)
    FindMismatch(type, *value, devices_, with_sizes_ ? &equations : nullptr);
  // The leaves of the arguments, and then those of the result.
  crossings.resize(site_.arguments.CountLeaves());
  for (Crossing& result : ResultsOf(site_, results)) {
    const std::string fault = FindMismatch(result.type, *result.value, devices_,
                                           with_sizes_ ? &equations : nullptr);
    if (!fault.empty()) return refuse(absl::StrCat(result.name, " ", fault));
    crossings.push_back(std::move(result));
  }
  auto is_leaf = [&](int64_t index) {
    return index >= 0 && std::cmp_less(index, crossings.size());
  };
  for (const ir::Operand& entry :
       ir::ListIn(site_.call->metadata, note::kSameLeaves)) {
    const std::vector<int64_t> pair =
        entry.AsInts().value_or(std::vector<int64_t>());
    if (pair.size() != 2 || !std::ranges::all_of(pair, is_leaf) ||
        AreOne(*crossings[pair[0]].value, *crossings[pair[1]].value)) {
      continue;
    }
    return refuse(
        absl::StrCat(crossings[pair[0]].name, " was the very same value as ",
                     crossings[pair[1]].name,
                     ", and the program cannot tell their uses apart"));
  }
  if (!site_.checks_exit || !with_sizes_) return absl::OkStatus();
  for (const auto& [leaf, number] : site_.exit_facts.numbers) {
    if (is_leaf(leaf) &&
        !AreOne(*crossings[leaf].value, ir::ToIValue(number))) {
      return refuse(absl::StrCat(crossings[leaf].name, " is taken to be ",
                                 ir::Describe(number), " afterwards"));
    }
  }
  if (Explains(equations, site_.exit_facts)) return absl::OkStatus();
  return refuse("its caller's code may depend on sizes, and " +
                DescribeSizes(crossings, site_.exit_facts));
}

}  // namespace wick::tree
