#include "passes/pictures/bundles.h"

#include <algorithm>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace wick::pictures {
namespace {

using Kind = Box::Kind;
using Boxes = std::span<Box* const>;

constexpr size_t kShortestRun = 6;
constexpr size_t kFewestRepeats = 4;
// The most boxes in one repeated unit, such as two kinds of layer in turn.
constexpr size_t kLongestPeriod = 8;

std::vector<const Box*> ModulesIn(Boxes boxes) {
  std::vector<const Box*> modules;
  for (const Box* box : boxes) {
    if (box->kind == Kind::kModule) {
      modules.push_back(box);
    } else {
      const std::vector<const Box*> inner = ModulesIn(box->children);
      modules.insert(modules.end(), inner.begin(), inner.end());
    }
  }
  return modules;
}

// An operation, or a branch that only works out a number or checks something.
bool IsLoose(const Box& box) {
  if (box.kind != Kind::kBranch) {
    return box.kind == Kind::kOperation || box.kind == Kind::kCheck ||
           box.kind == Kind::kState;
  }
  return ModulesIn(box.children).empty() &&
         std::ranges::none_of(box.node->results(), [](const ir::Value* result) {
           return result->type().holds_tensors();
         });
}

// The functions of the model's source that the boxes come from.
std::string FunctionsOf(Boxes boxes) {
  std::vector<std::string_view> names;
  for (const Box* box : boxes) {
    if (box->location == nullptr) continue;
    std::string_view name = box->location->function;
    name.remove_prefix(name.rfind('.') + 1);
    if (!name.empty() && name != "forward" && !name.starts_with('<') &&
        std::ranges::find(names, name) == names.end()) {
      names.push_back(name);
    }
  }
  return absl::StrJoin(names, ", ");
}

class Bundler {
 public:
  explicit Bundler(Diagram& diagram) : diagram_(diagram) {}

  void Visit(Box& box) {
    for (Box* child : box.children) Visit(*child);
    if (!ModulesIn(box.children).empty()) {
      BundleRuns(box, "operations", IsLoose);
      BundleRepeats(box);
    }
  }

  void BundleRuns(Box& box, std::string_view plural,
                  absl::FunctionRef<bool(const Box&)> belongs) {
    const std::vector<Box*> children = std::exchange(box.children, {});
    for (auto begin = children.begin(); begin != children.end();) {
      auto end = begin;
      size_t count = 0;
      for (; end != children.end() && belongs(**end); ++end) {
        count += std::ranges::count_if(
            PreOrder(**end), [&](const Box* inner) { return belongs(*inner); });
      }
      if (end == begin) ++end;
      const Boxes run(begin, end);
      Box& parent =
          count < kShortestRun
              ? box
              : diagram_.Add(box, Kind::kRun, absl::StrCat(count, " ", plural),
                             FunctionsOf(run));
      for (Box* child : run) parent.Adopt(*child);
      begin = end;
    }
  }

 private:
  // Equal for boxes with the same classes, operators and types of weights.
  int FormOf(const Box& box) {
    if (const auto known = forms_.find(&box); known != forms_.end()) {
      return known->second;
    }
    std::string text = absl::StrCat(NameOf(box.kind), " ", box.class_name, " ");
    if (box.node != nullptr && box.kind != Kind::kState) {
      text += box.node->name();
    }
    for (const ir::Value* weight : box.weights) {
      text += weight->type().ToString();
    }
    for (const Box* child : box.children) {
      absl::StrAppend(&text, " ", FormOf(*child));
    }
    const int next = static_cast<int>(numbers_.size());
    return forms_[&box] = numbers_.try_emplace(text, next).first->second;
  }

  // How often the first `period` boxes follow each other.
  size_t CountRepeats(Boxes boxes, size_t period) {
    size_t end = period;
    while (end < boxes.size() &&
           FormOf(*boxes[end]) == FormOf(*boxes[end - period])) {
      ++end;
    }
    return end / period;
  }

  void BundleRepeats(Box& box) {
    const std::vector<Box*> children = std::exchange(box.children, {});
    for (Boxes rest = children; !rest.empty();) {
      size_t period = 1, count = 1;
      for (size_t tried = 1; tried <= std::min(kLongestPeriod, rest.size());
           ++tried) {
        const size_t found = CountRepeats(rest, tried);
        if (found >= kFewestRepeats && found * tried > count * period &&
            !ModulesIn(rest.first(tried)).empty()) {
          period = tried;
          count = found;
        }
      }
      for (Box* child : rest.first(period)) box.Adopt(*child);
      if (count > 1) AddRepeat(box, rest.first(period * count), period);
      rest = rest.subspan(period * count);
    }
  }

  void AddRepeat(Box& box, Boxes all, size_t period) {
    const std::vector<const Box*> modules = ModulesIn(all.subspan(period));
    const std::string& first = modules.front()->title;
    const std::string& last = modules.back()->title;
    Box& repeat = diagram_.Add(
        box, Kind::kRepeat,
        first == last ? first : absl::StrCat(first, " … ", last),
        absl::StrCat(all.size() / period - 1, " more, built alike"));
    for (Box* child : all.subspan(period)) repeat.Adopt(*child);
    repeat.details.emplace_back(
        "Modules",
        absl::StrJoin(modules, ", ", [](std::string* out, const Box* module) {
          *out += module->title;
        }));
  }

  Diagram& diagram_;
  absl::flat_hash_map<const Box*, int> forms_;
  absl::flat_hash_map<std::string, int> numbers_;
};

}  // namespace

void AddBundles(Diagram& diagram) {
  Bundler bundler(diagram);
  bundler.Visit(*diagram.subject);
  bundler.BundleRuns(*diagram.top, "inputs",
                     [](const Box& box) { return box.kind == Kind::kInput; });
  bundler.BundleRuns(*diagram.top, "outputs",
                     [](const Box& box) { return box.kind == Kind::kOutput; });
}

}  // namespace wick::pictures
