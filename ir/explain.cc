#include "ir/explain.h"

#include <algorithm>
#include <array>
#include <functional>
#include <set>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "ir/diagnostic.h"
#include "ir/gradient_operators.h"
#include "ir/python_calls.h"
#include "nlohmann/json.hpp"

namespace wick::ir {
namespace {

enum Category { kBranch, kLoop, kGuard, kCheck, kPython, kCategoryCount };
using Counts = std::array<int, kCategoryCount>;

constexpr std::string_view kSingulars[] = {"branch", "loop", "guard", "check",
                                           "Python call"};
constexpr std::string_view kPlurals[] = {"branches", "loops", "guards",
                                         "checks", "Python calls"};
constexpr std::string_view kAddAnExample =
    "if calls may take another path here, give wick.capture(..., "
    "examples=[...]) an example that takes it";
constexpr std::string_view kSameAsTheModel =
    "none needed; the model raises this too";

struct Entry;

struct Section {
  std::string_view heading;
  std::vector<Entry> entries;
};

struct Entry {
  Origin origin;
  std::string title;
  std::string why;
  std::string_view fix;
  std::vector<Section> sections = {};
  int count = 1;
  Category category = kBranch;
  std::set<std::string> modules = {};
};

// Equal for entries that differ only in their modules.
std::string KeyOf(const Entry& entry) {
  std::string key =
      absl::StrCat(kSingulars[entry.category], entry.title, "\n", entry.why);
  if (const auto& location = entry.origin.location) {
    absl::StrAppend(&key, "\n", location->file, ":", location->line);
  }
  for (const Section& section : entry.sections) {
    absl::StrAppend(&key, "{", section.heading);
    for (const Entry& inner : section.entries) {
      absl::StrAppend(&key, inner.count, KeyOf(inner));
    }
    key += "}";
  }
  return key;
}

std::string DescribeRaise(const Node& raise) {
  std::string message;
  for (const Operand& part : raise.operands()) {
    const auto* text = part.As<std::string>();
    message += text ? *text : absl::StrCat("{", Describe(part), "}");
  }
  return absl::StrCat(raise.name(), "(", message.empty() ? "" : Quote(message),
                      ")");
}

std::string ReasonFor(const Node& guard) {
  const auto reason = guard.metadata.find("reason");
  const std::string* text = reason == guard.metadata.end()
                                ? nullptr
                                : reason->second.As<std::string>();
  return text ? *text : "only the example's path was captured";
}

// Whether it cuts a dimension of constant size in a constant way.
bool GivesAFixedCount(const Node& node) {
  const bool is_unbind = node.name().starts_with("aten.unbind.");
  const auto& operands = node.operands();
  if ((!is_unbind && !node.name().starts_with("aten.split.") &&
       !node.name().starts_with("aten.chunk.")) ||
      operands.empty() || operands[0].value() == nullptr ||
      !std::all_of(operands.begin() + 1, operands.end(),
                   std::mem_fn(&Operand::is_constant))) {
    return false;
  }
  const size_t place = is_unbind ? 1 : 2;
  const auto* given =
      place < operands.size() ? operands[place].As<int64_t>() : nullptr;
  const auto& sizes = operands[0].value()->type().sizes();
  const int64_t rank = std::ssize(sizes), dim = given ? *given : 0;
  return -rank <= dim && dim < rank &&
         sizes[(dim + rank) % rank].constant().has_value();
}

// A list of known length, like a tuple, can be unpacked without a check.
bool ChecksACount(const Node& node) {
  if (node.primitive() != Primitive::kUnpack) return false;
  const Value* sequence = node.operand(0).value();
  // These answer for the number of their results themselves.
  if (sequence != nullptr && sequence->node() != nullptr &&
      (GivesAFixedCount(*sequence->node()) ||
       sequence->node()->IsOperator(kPythonCall) ||
       sequence->node()->IsOperator(kCustomBackward) ||
       sequence->node()->IsOperator(kMissingBackward))) {
    return false;
  }
  return sequence != nullptr && sequence->type().kind() == Type::Kind::kList;
}

// The raise of a side that makes no other choice on its way to it, or null.
const Node* SoleRaiseOf(const Region& side) {
  const bool is_straight = std::ranges::all_of(side.nodes(), [](Node* node) {
    return node->regions().empty() && node->kind() != NodeKind::kGuard &&
           !ChecksACount(*node);
  });
  return is_straight && side.always_raises() ? *std::next(side.nodes().rbegin())
                                             : nullptr;
}

// Collects the entries of one level of nesting.
class Lister {
 public:
  explicit Lister(Counts& counts) : counts_(counts) {}

  std::vector<Entry> List(const Region& region) && {
    Visit(region);
    return std::move(entries_);
  }

 private:
  void Visit(const Region& region) {
    for (const Node* node : region.nodes()) {
      if (node->kind() == NodeKind::kIf) {
        VisitIf(*node);
      } else if (node->kind() == NodeKind::kLoop) {
        VisitLoop(*node);
      } else if (node->kind() == NodeKind::kRaise) {
        Add(kCheck, {node->origin, "raises " + DescribeRaise(*node), "",
                     kSameAsTheModel});
      } else if (node->kind() == NodeKind::kGuard) {
        const std::string question =
            node->name().empty() ? Describe(node->operand(0)) : node->name();
        Add(kGuard, {node->origin,
                     absl::StrCat("`", question, "` must be ",
                                  Describe(node->operand(1))),
                     ReasonFor(*node), kAddAnExample});
      } else if (node->IsOperator(kPythonCall)) {
        Add(kPython, {node->origin, CalleeOf(*node), ReasonForPython(*node),
                      "to run without Python, write this step with torch "
                      "operators"});
      } else if (ChecksACount(*node)) {
        Add(kGuard, {node->origin,
                     absl::StrCat("the length of `", Describe(node->operand(0)),
                                  "` must be ", node->results().size()),
                     ReasonFor(*node), kAddAnExample});
      }
    }
  }

  void VisitIf(const Node& node) {
    const std::string condition = Describe(node.operand(0));
    for (const size_t side : {0, 1}) {
      const Node* raise = SoleRaiseOf(node.region(side));
      if (raise == nullptr) continue;
      Add(kCheck,
          {node.origin.location ? node.origin : raise->origin,
           absl::StrCat("the model raises ", DescribeRaise(*raise),
                        side == 0 ? " if `" : " unless `", condition, "`"),
           "", kSameAsTheModel});
      return Visit(node.region(1 - side));
    }
    Add(kBranch, {node.origin, absl::StrCat("if `", condition, "`"), "",
                  "none needed; each call picks its side",
                  SectionsOf(node, {"when true:", "when false:"})});
  }

  void VisitLoop(const Node& node) {
    const auto& test = node.region(0).yield().operands();
    Add(kLoop,
        {node.origin,
         absl::StrCat("while `", test.empty() ? "..." : Describe(test[0]), "`"),
         "", "none needed; each call takes as many turns as the model",
         SectionsOf(node, {"in its test:", "on each turn:"})});
  }

  std::vector<Section> SectionsOf(const Node& node,
                                  std::array<std::string_view, 2> headings) {
    std::vector<Section> sections;
    for (size_t i = 0; i < headings.size(); ++i) {
      std::vector<Entry> entries = Lister(counts_).List(node.region(i));
      if (!entries.empty())
        sections.push_back({headings[i], std::move(entries)});
    }
    return sections;
  }

  void Add(Category category, Entry entry) {
    ++counts_[category];
    entry.category = category;
    const ModuleCall* call = entry.origin.call;
    const auto [index, is_new] =
        indices_.try_emplace(KeyOf(entry), entries_.size());
    if (is_new) {
      entries_.push_back(std::move(entry));
    } else {
      ++entries_[index->second].count;
    }
    if (call != nullptr) entries_[index->second].modules.insert(call->path);
  }

  Counts& counts_;
  std::vector<Entry> entries_;
  absl::flat_hash_map<std::string, size_t> indices_;
};

void Append(const std::vector<Entry>& entries, const std::string& indent,
            std::string& text) {
  for (const Entry& entry : entries) {
    std::string title =
        absl::StrCat(kSingulars[entry.category], ": ", entry.title);
    if (entry.count > 1) {
      absl::StrAppend(&title, "  (", entry.count, " times");
      if (entry.modules.size() > 1) {
        absl::StrAppend(&title, ", in ", entry.modules.size(), " modules");
      }
      title += ")";
    }
    if (indent.empty()) text += "\n";
    const std::string lines =
        Diagnostic(title, entry.origin, entry.why, entry.fix);
    for (std::string_view line : absl::StrSplit(lines, '\n')) {
      absl::StrAppend(&text, indent, line, "\n");
    }
    for (const Section& section : entry.sections) {
      absl::StrAppend(&text, indent, "  ", section.heading, "\n");
      Append(section.entries, indent + "    ", text);
    }
  }
}

using Json = nlohmann::ordered_json;

Json ToJson(const std::vector<Entry>& entries) {
  Json list = Json::array();
  for (const Entry& entry : entries) {
    const SourceLocation* at = entry.origin.location.get();
    Json inside = Json::object();
    for (const Section& section : entry.sections) {
      inside[absl::StripSuffix(section.heading, ":")] = ToJson(section.entries);
    }
    list.push_back({{"kind", kSingulars[entry.category]},
                    {"what", entry.title},
                    {"file", at ? Json(at->file) : Json()},
                    {"line", at ? Json(at->line) : Json()},
                    {"modules", entry.modules},
                    {"count", entry.count},
                    {"why", entry.why},
                    {"fix", entry.fix},
                    {"inside", std::move(inside)}});
  }
  return list;
}

std::string Summary(const Counts& counts) {
  std::vector<std::string> parts;
  for (int category = 0; category < kCategoryCount; ++category) {
    const int count = counts[category];
    if (count == 0 && category != kGuard && category != kPython) continue;
    parts.push_back(
        absl::StrCat(count == 0 ? "no" : absl::StrCat(count), " ",
                     count == 1 ? kSingulars[category] : kPlurals[category]));
  }
  if (counts == Counts{}) parts.insert(parts.begin(), "no branches, no loops");
  return absl::StrJoin(parts, ", ");
}

}  // namespace

std::string Explain(const Program& program) {
  std::string text;
  for (const auto& function : program.functions) {
    Counts counts = {};
    const std::vector<Entry> entries = Lister(counts).List(function->body());
    absl::StrAppend(&text, text.empty() ? "" : "\n", function->name(), ": ",
                    Summary(counts), "\n");
    Append(entries, "", text);
  }
  return text;
}

std::string ExplainAsJson(const Program& program) {
  Json functions = Json::array();
  for (const auto& function : program.functions) {
    Counts counts = {};
    const std::vector<Entry> entries = Lister(counts).List(function->body());
    Json totals = Json::object();
    for (int category = 0; category < kCategoryCount; ++category) {
      totals[kSingulars[category]] = counts[category];
    }
    functions.push_back({{"name", function->name()},
                         {"counts", totals},
                         {"entries", ToJson(entries)}});
  }
  const Json whole = {{"functions", functions}};
  return whole.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace wick::ir
