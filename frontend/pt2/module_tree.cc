#include "frontend/pt2/module_tree.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "ir/module_calls.h"
#include "ir/verifier.h"

namespace wick::pt2 {
namespace {

using Names = std::vector<std::string>;

std::string ParentOf(std::string_view path) {
  const size_t dot = path.rfind('.');
  return std::string(path.substr(0, dot == path.npos ? 0 : dot));
}

std::string Below(std::string_view root, std::string_view path) {
  return path.empty() ? std::string(root) : ir::JoinPath(root, path);
}

// `names[slice(1, None, None)]`. Null if the step is no such slice.
std::optional<Names> Slice(const Names& names, std::string_view step) {
  if (!absl::ConsumePrefix(&step, "slice(") ||
      !absl::ConsumeSuffix(&step, ")")) {
    return std::nullopt;
  }
  std::vector<std::optional<int64_t>> bounds;
  for (std::string_view text : absl::StrSplit(step, ", ")) {
    int32_t bound = 0;
    bounds.push_back(absl::SimpleAtoi(text, &bound) ? std::optional(bound)
                                                    : std::nullopt);
  }
  if (bounds.size() != 3 || bounds[2] == 0) return std::nullopt;
  const int64_t size = std::ssize(names), stride = bounds[2].value_or(1);
  const int64_t low = stride > 0 ? 0 : -1, high = low + size;
  auto place = [&](std::optional<int64_t> bound, int64_t otherwise) {
    if (!bound) return otherwise;
    return std::clamp(*bound < 0 ? *bound + size : *bound, low, high);
  };
  const int64_t end = place(bounds[1], stride > 0 ? high : low);
  Names chosen;
  for (int64_t i = place(bounds[0], stride > 0 ? low : high);
       stride > 0 ? i < end : i > end; i += stride) {
    chosen.push_back(names[i]);
  }
  return chosen;
}

bool IsNumbered(const Names& names) {
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i] != absl::StrCat(i)) return false;
  }
  return !names.empty();
}

// A module that has children and was never called is most likely a container.
void DescribeContainer(const Names& children, ir::ModuleInfo& info) {
  const bool is_unknown = info.class_name.empty();
  const bool is_sequence =
      IsNumbered(children) || info.class_name.ends_with(":Sequential");
  if (is_sequence || (is_unknown && !children.empty())) {
    info.metadata[ir::module_note::kContainer] =
        is_sequence ? "sequence" : "mapping";
  }
  if (!is_unknown) return;
  info.class_name = is_sequence ? "torch.nn.modules.container:ModuleList"
                                : "torch.nn.modules.module:Module";
}

// Each tensor below a module: its path from there, and its weight.
using Holdings = std::vector<std::pair<std::string, std::string>>;

std::map<std::string, Holdings> HoldingsByModule(const ir::Program& program) {
  std::map<std::string, Holdings> holdings;
  for (const ir::WeightKey& key : program.keys) {
    // A strict export keeps such a buffer only at the path where it is read.
    if (key.kind == ir::WeightKey::Kind::kTransientBuffer) continue;
    for (std::string owner = ParentOf(key.key); !owner.empty();
         owner = ParentOf(owner)) {
      holdings[owner].emplace_back(key.key.substr(owner.size()), key.weight);
    }
  }
  return holdings;
}

void SortKeys(ir::Program& program) {
  std::map<std::string_view, size_t> places;
  for (const ir::ModuleInfo& module : program.modules) {
    places.try_emplace(module.path, places.size());
  }
  std::ranges::stable_sort(program.keys, {}, [&](const ir::WeightKey& key) {
    const auto owner = places.find(ParentOf(key.key));
    return std::pair(owner == places.end() ? places.size() : owner->second,
                     key.kind >= ir::WeightKey::Kind::kBuffer);
  });
}

}  // namespace

struct ModuleTree::Entry {
  std::string_view key;
  std::string_view path;
  std::string_view class_name;
};

// Nothing in "key,path,class;..." is escaped. A key either ends in the path,
// and so has as many commas, or is an address and has none.
std::vector<ModuleTree::Entry> ModuleTree::Split(std::string_view stack) {
  std::vector<Entry> entries;
  for (std::string_view text : absl::StrSplit(stack, ';')) {
    const size_t last = text.rfind(',');
    size_t first = text.find(',');
    if (first == last) continue;
    if (!absl::ascii_isdigit(text[0])) {
      for (auto more = (std::ranges::count(text, ',') - 2) / 2; more > 0;
           --more) {
        first = text.find(',', first + 1);
      }
    }
    entries.push_back({text.substr(0, first),
                       text.substr(first + 1, last - first - 1),
                       text.substr(last + 1)});
  }
  return entries;
}

ModuleTree::ModuleTree(const PackagedProgram& packaged,
                       const ModuleStacks& stacks) {
  modules_[""];
  for (const ModuleEntry& entry : packaged.exported.modules) {
    Add(entry.signature ? entry.path.substr(0, entry.path.rfind('@'))
                        : entry.path);
  }
  for (const Payload& weight : packaged.weights) Add(ParentOf(weight.name));
  std::map<std::string_view, std::vector<Entry>> split;
  for (const auto& [node, stack] : stacks) {
    if (!split.contains(stack)) split[stack] = Split(stack);
  }
  for (const auto& [stack, entries] : split) {
    for (const Entry& entry : entries) NoteSlices(entry);
  }
  for (const auto& [stack, entries] : split) {
    std::vector<Frame> frames;
    bool says_something = false;
    for (const Entry& entry : entries) {
      std::optional<std::string> path = Resolve(entry.path);
      if (!path) continue;
      says_something = true;
      Module& module = modules_.at(*path);
      if (!entry.class_name.empty())
        module.class_name = ToClassName(entry.class_name);
      if (!entry.key.empty() && absl::ascii_isdigit(entry.key[0])) {
        module.identity = entry.key.substr(0, entry.key.find('@'));
      }
      if (!path->empty())
        frames.push_back({std::string(entry.key), *std::move(path)});
    }
    if (says_something) frames_[stack] = std::move(frames);
  }
}

void ModuleTree::Add(const std::string& path) {
  if (modules_.contains(path) || path.starts_with('.') || path.ends_with('.') ||
      std::ranges::count(path, '.') > ir::kMaxNesting) {
    return;
  }
  const std::string parent = ParentOf(path);
  Add(parent);
  if (!modules_.contains(parent)) return;
  modules_[parent].children.push_back(path.substr(path.rfind('.') + 1));
  modules_[path];
}

void ModuleTree::NoteSlices(const Entry& entry) {
  called_paths_.emplace(entry.path);
  std::string before;
  for (std::string_view step : absl::StrSplit(entry.path, '.')) {
    if (before.ends_with(')') && !step.ends_with(')')) {
      steps_of_slices_[before].emplace(step);
    }
    before = ir::JoinPath(before, step);
  }
}

// A slice of a Sequential keeps its children's names, and one of a ModuleList
// numbers them anew. The file does not say which of the two was sliced.
bool ModuleTree::KeepsKeys(const std::string& slice,
                           const std::string& container,
                           const Names& chosen) const {
  if (called_paths_.contains(slice) || called_paths_.contains(container))
    return true;
  const auto steps = steps_of_slices_.find(slice);
  return steps != steps_of_slices_.end() &&
         std::ranges::any_of(steps->second, [&](const std::string& step) {
           size_t index = 0;
           return !absl::SimpleAtoi(step, &index) || index >= chosen.size();
         });
}

std::optional<std::string> ModuleTree::Resolve(std::string_view path) const {
  std::string real, written;
  std::optional<Names> chosen;
  for (std::string_view step : absl::StrSplit(path, '.', absl::SkipEmpty())) {
    std::string name(step);
    if (auto slice =
            Slice(chosen ? *chosen : modules_.at(real).children, step)) {
      chosen = std::move(slice);
    } else {
      size_t index = 0;
      if (chosen && !KeepsKeys(written, real, *chosen) &&
          absl::SimpleAtoi(step, &index) && index < chosen->size()) {
        name = (*chosen)[index];
      }
      chosen.reset();
      real = ir::JoinPath(real, name);
      if (!modules_.contains(real)) return std::nullopt;
    }
    written = ir::JoinPath(written, step);
  }
  return chosen ? std::nullopt : std::optional(real);
}

const std::vector<Frame>* ModuleTree::FramesOf(std::string_view stack) const {
  const auto found = frames_.find(stack);
  return found == frames_.end() ? nullptr : &found->second;
}

void ModuleTree::AppendPaths(const std::string& path, Names& paths) const {
  paths.push_back(path);
  for (const std::string& child : modules_.at(path).children) {
    AppendPaths(ir::JoinPath(path, child), paths);
  }
}

void ModuleTree::AddTo(ir::Program& program, const std::string& root) const {
  Names paths;
  AppendPaths("", paths);
  std::map<std::string, Holdings> holdings = HoldingsByModule(program);
  std::map<std::string, std::string> first_with_identity, originals;
  std::map<Holdings, std::string> first_with_holdings;
  // Two paths lead to one module if it has one address, or if their parents do.
  // Failing that, several tensors that are all tied are taken as a sign.
  auto original_of = [&](const std::string& path) -> std::string {
    const Module& module = modules_.at(path);
    const std::string parent = ParentOf(path);
    std::string first = path;
    if (originals.contains(parent)) {
      first = originals[parent] + path.substr(parent.size());
    } else if (const Holdings& own = holdings[Below(root, path)];
               own.size() > 1) {
      first = first_with_holdings.try_emplace(own, path).first->second;
    }
    if (!module.identity.empty() && modules_.contains(first) &&
        !modules_.at(first).identity.empty()) {
      first =
          first_with_identity.try_emplace(module.identity, path).first->second;
    }
    if (originals.contains(first)) first = originals[first];
    const auto other = modules_.find(first);
    const bool is_alike =
        other != modules_.end() && other->second.children == module.children &&
        (module.class_name.empty() || other->second.class_name.empty() ||
         module.class_name == other->second.class_name);
    return is_alike ? first : path;
  };
  std::map<std::string, std::string> classes;
  for (const std::string& path : paths) {
    const std::string original = original_of(path);
    if (original != path) originals[path] = original;
    if (classes[original].empty())
      classes[original] = modules_.at(path).class_name;
  }
  for (const std::string& path : paths) {
    ir::ModuleInfo& info = program.modules.emplace_back();
    info.path = Below(root, path);
    const bool is_alias = originals.contains(path);
    if (is_alias) info.same_as = Below(root, originals[path]);
    // The file has the class only of a module that was called.
    info.class_name = classes[is_alias ? originals[path] : path];
    DescribeContainer(modules_.at(path).children, info);
  }
  SortKeys(program);
}

}  // namespace wick::pt2
