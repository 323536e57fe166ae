#include "passes/analysis/size_names.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "ir/diagnostic.h"
#include "passes/analysis/places.h"

namespace wick::analysis {
namespace {

std::string Identifier(std::string_view path) {
  std::string name = absl::StrReplaceAll(path, {{".*", ""}, {"#", ""}});
  std::ranges::replace_if(
      name, [](unsigned char letter) { return !absl::ascii_isalnum(letter); },
      '_');
  return name.empty() || absl::ascii_isdigit(name[0]) ? "_" + name : name;
}

std::string WithDim(std::string stem, int dim) {
  if (dim >= 0) absl::StrAppend(&stem, "_", dim);
  return stem;
}

std::string WordFor(const ir::Node& node) {
  if (node.kind() == ir::NodeKind::kIf) return "branch";
  const std::string operation = OperationOf(node);
  return Identifier(operation.substr(operation.rfind('.') + 1));
}

std::string PlaceOf(const ir::Node& node) {
  const Cell source = SourceOf(node);
  return absl::StrCat(" in ", ir::SelfPath(ModuleOf(node)),
                      source.is_none() ? "" : ", " + *source.As<std::string>());
}

}  // namespace

SizeNames::SizeNames(const ir::Program& program, const GivenSizes& given) {
  for (const auto& [name, size] : given) given_[Identifier(name)] = size;
  std::map<std::string, int> counts;
  for (const auto& function : program.functions) {
    for (const ir::Node* node : ir::CollectPreOrder(function->body())) {
      ordinals_[node] = ++counts[WordFor(*node)];
    }
  }
}

std::string SizeNames::Add(std::string name, std::string meaning) {
  const auto [entry, is_new] = names_.try_emplace({name, meaning});
  if (!is_new) return entry->second;
  while (!taken_.insert(name).second) name += "_";
  symbols_.push_back({name, std::move(meaning)});
  return entry->second = std::move(name);
}

std::string SizeNames::Stem(const ir::Node& node, const ir::Node* site) const {
  const int ordinal = ordinals_.at(&node);
  return absl::StrCat(ordinal > 1 ? absl::StrCat(ordinal) : "",
                      site ? absl::StrCat("_call", ordinals_.at(site)) : "");
}

std::string SizeNames::OfInput(std::string_view path, int dim) {
  return Add(WithDim(Identifier(path), dim),
             dim < 0 ? absl::StrCat("the input ", path)
                     : absl::StrCat(path, ".size(", dim, ")"));
}

std::string SizeNames::OfLength(std::string_view path) {
  return Add(Identifier(path) + "_length", absl::StrCat("len(", path, ")"));
}

std::string SizeNames::OfValue(const ir::Value& value, int dim,
                               const ir::Node* site) {
  const ir::Node* maker = value.node() ? value.node() : value.region().owner();
  const std::string what = dim < 0 ? "" : absl::StrCat("size ", dim, " of ");
  if (maker != nullptr && maker->kind() == ir::NodeKind::kReadState) {
    return Add(WithDim(Identifier(maker->name()), dim),
               absl::StrCat(what, "the state ", maker->name()));
  }
  const auto& siblings =
      value.node() ? maker->results() : value.region().arguments();
  const int64_t index = std::ranges::find(siblings, &value) - siblings.begin();
  if (maker == nullptr) maker = site;
  const std::string stem =
      absl::StrCat(WordFor(*maker), Stem(*maker, site),
                   index > 0 ? absl::StrCat("_", index) : "");
  const std::string subject = value.name().empty() ? "a result" : value.name();
  return Add(WithDim(stem, dim),
             absl::StrCat(what, subject, " from ", OperationOf(*maker),
                          PlaceOf(*maker)));
}

std::string SizeNames::OfTurns(const ir::Node& loop, const ir::Node* site) {
  return Add("turns" + Stem(loop, site),
             "the turns of the loop" + PlaceOf(loop));
}

std::optional<int64_t> SizeNames::Given(const std::string& name) const {
  const auto found = given_.find(name);
  return found == given_.end() ? std::nullopt : std::optional(found->second);
}

absl::Status SizeNames::CheckGiven() const {
  for (const auto& [name, size] : given_) {
    if (taken_.contains(name)) continue;
    constexpr size_t kMaxListed = 24;
    std::vector<std::string> known;
    known.reserve(kMaxListed);
    for (size_t i = 0; i < std::min(kMaxListed, symbols_.size()); ++i) {
      known.push_back(symbols_[i].name);
    }
    return absl::InvalidArgumentError(
        absl::StrCat("there is no size '", name, "'; the sizes are ",
                     absl::StrJoin(known, ", "),
                     symbols_.size() > kMaxListed ? ", ..." : ""));
  }
  return absl::OkStatus();
}

}  // namespace wick::analysis
