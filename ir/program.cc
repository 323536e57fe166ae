#include "ir/program.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "ir/nearest_first.h"

namespace wick::ir {
namespace {

// In the order of the enums.
constexpr std::string_view kParameterKinds[] = {"positional", "either",
                                                "keyword", "args", "kwargs"};
constexpr std::string_view kWeightKeyKinds[] = {"parameter", "fixed_parameter",
                                                "buffer", "transient_buffer"};

template <typename Enum>
std::optional<Enum> Find(std::span<const std::string_view> names,
                         std::string_view name) {
  auto found = std::ranges::find(names, name);
  if (found == names.end()) return std::nullopt;
  return static_cast<Enum>(found - names.begin());
}

}  // namespace

std::string_view NameOf(Parameter::Kind kind) {
  return kParameterKinds[static_cast<int>(kind)];
}
std::string_view NameOf(WeightKey::Kind kind) {
  return kWeightKeyKinds[static_cast<int>(kind)];
}
std::optional<Parameter::Kind> ParameterKindNamed(std::string_view name) {
  return Find<Parameter::Kind>(kParameterKinds, name);
}
std::optional<WeightKey::Kind> WeightKeyKindNamed(std::string_view name) {
  return Find<WeightKey::Kind>(kWeightKeyKinds, name);
}

std::vector<std::string> Method::InputPaths() const {
  std::vector<std::string> paths;
  for (const Parameter& parameter : parameters) {
    bool by_keyword = parameter.kind == Parameter::Kind::kExtraKeywords;
    parameter.tree.AppendLeafPaths(by_keyword ? "" : parameter.name, paths);
  }
  return paths;
}

std::vector<std::string> Method::OutputPaths() const {
  std::vector<std::string> paths;
  result.AppendLeafPaths("output", paths);
  return paths;
}

Program Program::Clone() const {
  Program copy{{}, methods, modules, weights, keys, states, metadata, frozen};
  for (const auto& function : functions) {
    copy.functions.push_back(function->Clone());
  }
  return copy;
}

Function* Program::FindFunction(std::string_view name) const {
  thread_local size_t latest = 0;
  for (size_t i = 0; i < functions.size(); ++i) {
    const size_t at = NearestFirst(latest, i, functions.size());
    if (functions[at]->name() == name) return functions[latest = at].get();
  }
  return nullptr;
}

const Method* Program::FindMethod(std::string_view name) const {
  auto found = std::ranges::find(methods, name, &Method::name);
  return found == methods.end() ? nullptr : &*found;
}

std::string Program::AddWeight(std::string_view name, Weight weight) {
  std::string unique(name);
  // Starting from the count finds a free suffix at once.
  for (size_t n = weights.size(); weights.contains(unique); ++n) {
    unique = absl::StrCat(name, "#", n);
  }
  weights.emplace(unique, std::move(weight));
  return unique;
}

Method PlainMethodFor(const Function& function) {
  Method method{function.name(), function.name(), {}, {}};
  for (const Value* argument : function.body().arguments()) {
    method.parameters.emplace_back().name =
        argument->name().empty() ? absl::StrCat("arg", method.parameters.size())
                                 : argument->name();
  }
  if (function.result_types.size() != 1) {
    method.result = Tree::Of(Tree::Kind::kTuple);
    method.result.children.resize(function.result_types.size());
  }
  return method;
}

}  // namespace wick::ir
