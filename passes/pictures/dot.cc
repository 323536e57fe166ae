#include "passes/pictures/dot.h"

#include <algorithm>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "passes/pictures/arrows.h"
#include "passes/pictures/labels.h"
#include "passes/pictures/text.h"

namespace wick::pictures {
namespace {

using Kind = Box::Kind;

constexpr size_t kLabelLength = 44;
constexpr size_t kTipLength = 400;
constexpr size_t kTipLines = 16;
constexpr size_t kShapesPerEdge = 2;
constexpr size_t kMostStarts = 6;

// Verdana is as wide as DejaVu Sans, so a viewer may use either.
constexpr std::string_view kDefaults = R"(digraph model {
  graph [fontname="DejaVu Sans,Verdana,sans-serif" fontsize=11 tooltip=" "
         compound=true newrank=true nodesep=0.3 ranksep=0.22 pad=0.15
         labeljust=r bgcolor=white]
  node [fontname="DejaVu Sans,Verdana,sans-serif" fontsize=11 shape=box
        style="rounded,filled" width=0.6 height=0.3 margin="0.14,0.04"]
  edge [fontname="DejaVu Sans,Verdana,sans-serif" fontsize=8 arrowsize=0.6
        color="#64748b" fontcolor="#64748b" tooltip=" "]
)";

// Graphviz would spend minutes on polishing a large picture.
constexpr size_t kManyBoxes = 1000;
constexpr std::string_view kHaste =
    "  graph [nslimit=0.5 nslimit1=2 mclimit=0.25 splines=line]\n";
// For an edge that only puts one node below another.
constexpr std::string_view kUnseen = "style=invis weight=0";

struct Style {
  std::string_view fill, line, ink, more = "";
};

Style NodeStyle(const Box& box) {
  switch (box.kind) {
    case Kind::kInput:
    case Kind::kOutput:
      return {"#1e293b", "#1e293b", "#ffffff"};
    case Kind::kModule:
      return {"#dbeafe", "#5b8fe0", "#172554"};
    case Kind::kRepeat:
      return {"#dbeafe", "#5b8fe0", "#172554", " peripheries=2"};
    case Kind::kRun:
      return {"#f8fafc", "#94a3b8", "#1e293b", " peripheries=2"};
    case Kind::kPython:
    case Kind::kState:
      return {"#f3e8ff", "#a96be8", "#3b0764"};
    case Kind::kCheck:
      return {"#ffe4e6", "#e8778a", "#4c0519"};
    case Kind::kTest:
    case Kind::kCarried:
    case Kind::kJunction:
      return box.parent->kind == Kind::kBranch
                 ? Style{"#fde68a", "#d99a1c", "#451a03"}
                 : Style{"#a7f3d0", "#2fa87c", "#022c22"};
    case Kind::kSide:
      return {"#ffffff", "#d99a1c", "#92400e",
              " style=\"rounded,filled,dashed\""};
    default:
      return {"#ffffff", "#94a3b8", "#1e293b"};
  }
}

Style ClusterStyle(const Box& box) {
  const bool is_side = box.kind == Kind::kSide;
  const char* dashes = is_side ? ",dashed" : "";
  switch (is_side ? box.parent->kind : box.kind) {
    case Kind::kBranch:
      return {is_side ? "#fffefa" : "#fff8e1", "#e3b04b", "#92400e", dashes};
    case Kind::kLoop:
      return {is_side ? "#fafffd" : "#e9fbf2", "#55bd96", "#065f46", dashes};
    default:
      int level = 0;
      for (const Box* outer = &box; outer != nullptr; outer = outer->parent) {
        level += outer->kind == Kind::kModule ? 1 : 0;
      }
      return {level % 2 == 0 ? "#fafcff" : "#eef4fe", "#a3bfec", "#1e3a8a"};
  }
}

// For an HTML-like label, in which Graphviz also expands `\N` and its kin.
std::string Markup(std::string_view text) {
  std::string markup =
      absl::StrReplaceAll(Visible(text, kLabelLength), {{"&", "&amp;"},
                                                        {"<", "&lt;"},
                                                        {">", "&gt;"},
                                                        {"\"", "&quot;"},
                                                        {"]", "&#93;"},
                                                        {"\\", "\\\\"}});
  // An element with nothing in it is a syntax error.
  if (markup.empty()) return " ";
  return markup;
}

// Graphviz reads the backslashes of a tooltip twice.
std::string TipLine(std::string_view text) {
  return absl::StrReplaceAll(
      Visible(text, kTipLength),
      {{"&", "&amp;"}, {"\"", "&quot;"}, {"\\", R"(\\\\)"}});
}

std::string Tooltip(const Box& box) {
  std::vector<std::string> lines = {TipLine(box.title)};
  for (const auto& [name, value] : box.details) {
    if (lines.size() == kTipLines) break;
    lines.push_back(absl::StrCat(name, ": ", TipLine(value)));
  }
  if (box.location != nullptr) {
    lines.push_back(
        TipLine(absl::StrCat(PlaceLabel(box.location.get()), ": ",
                             absl::StripAsciiWhitespace(box.location->text))));
  }
  return absl::StrJoin(lines, "\\n");
}

std::string LabelOf(const Box& box) {
  std::string label = Markup(box.title);
  if (box.kind != Kind::kOperation && box.kind != Kind::kTest &&
      box.kind != Kind::kJunction && box.kind != Kind::kSide) {
    label = absl::StrCat("<b>", label, "</b>");
  }
  if (box.subtitle.empty()) return label;
  const std::string subtitle =
      absl::StrCat(R"(<font point-size="9" color="#5b6b82">)",
                   Markup(box.subtitle), "</font>");
  return absl::StrCat(
      R"(<table border="0" cellpadding="0" cellspacing="1"><tr><td)",
      box.is_open ? R"( align="right">)" : ">", label, "</td></tr><tr><td",
      box.is_open ? R"( align="right">)" : ">", subtitle, "</td></tr></table>");
}

class Writer {
 public:
  explicit Writer(Diagram& diagram)
      : top_(*diagram.top),
        subject_(*diagram.subject),
        arrows_(MakeArrows(diagram)) {
    for (const Arrow& arrow : arrows_) {
      if (arrow.kind != Edge::Kind::kBack) {
        sources_[arrow.to].push_back(arrow.from);
      }
    }
  }

  std::string Write() && {
    for (const Box* box : top_.children) WriteBox(*box, "  ");
    WriteRank("source", Kind::kInput);
    WriteRank("sink", Kind::kOutput);
    KeepBelowInputs();
    for (const Arrow& arrow : arrows_) WriteArrow(arrow);
    return absl::StrCat(kDefaults, ids_.size() > kManyBoxes ? kHaste : "",
                        text_, "}\n");
  }

 private:
  void WriteBox(const Box& box, const std::string& indent) {
    const size_t id = ids_.size();
    ids_[&box] = id;
    if (box.kind == Kind::kFork) {
      absl::StrAppend(&text_, indent, "n", id,
                      " [shape=point class=fork width=0.06 height=0.06 "
                      "color=\"#64748b\" tooltip=\" \"]\n");
      return;
    }
    const Style style = box.is_open ? ClusterStyle(box) : NodeStyle(box);
    const std::string attributes = absl::StrFormat(
        R"(label=<%s> tooltip="%s" class="%s" fillcolor="%s" color="%s" )"
        R"(fontcolor="%s")",
        LabelOf(box), Tooltip(box), NameOf(box.kind), style.fill, style.line,
        style.ink);
    if (!box.is_open) {
      absl::StrAppend(&text_, indent, "n", id, " [", attributes, style.more,
                      "]\n");
      return;
    }
    absl::StrAppend(&text_, indent, "subgraph cluster_", id, " {\n", indent,
                    "  graph [", attributes,
                    " margin=10 style=\"rounded,filled", style.more, "\"]\n");
    for (const Box* child : box.children) WriteBox(*child, indent + "  ");
    absl::StrAppend(&text_, indent, "}\n");
  }

  void WriteRank(std::string_view rank, Kind kind) {
    absl::StrAppend(&text_, "  { rank=", rank);
    for (Box* box : top_.children) {
      if (PreOrder(*box).back()->kind == kind) {
        absl::StrAppend(&text_, " n", ids_.at(box));
      }
    }
    text_ += " }\n";
  }

  void WriteEdge(const Box* from, const Box* to, std::string_view attributes) {
    absl::StrAppend(&text_, "  n", ids_.at(from), " -> n", ids_.at(to), " [",
                    absl::StripLeadingAsciiWhitespace(attributes), "]\n");
  }

  // The first nodes that nothing else in a cluster comes before. Later ones
  // sink towards their users anyway.
  std::vector<const Box*> StartsOf(const Box& cluster) {
    std::vector<const Box*> starts = NodesIn(cluster);
    std::erase_if(starts, [&](const Box* node) {
      return std::ranges::any_of(sources_[node], [&](const Box* source) {
        return cluster.Contains(*source);
      });
    });
    starts.resize(std::min(starts.size(), kMostStarts));
    return starts;
  }

  void KeepBelowInputs() {
    const Box* input = top_.children.front();
    if (input == &subject_) return;
    for (const Box* start : StartsOf(subject_)) {
      const Box* box = start;
      while (box != &subject_ && sources_[box].empty()) box = box->parent;
      if (box == &subject_ && start != box) WriteEdge(input, start, kUnseen);
    }
  }

  void WriteArrow(const Arrow& arrow) {
    const Box* from = arrow.from;
    const Box* to = arrow.to;
    std::string attributes;
    if (to->is_open) {
      absl::StrAppend(&attributes, " lhead=cluster_", ids_.at(to));
      const std::vector<const Box*> starts = StartsOf(*to);
      to = starts.front();
      // These keep all of the side below its test.
      for (const Box* start : starts) {
        if (start != to) WriteEdge(from, start, kUnseen);
      }
    }
    if (arrow.kind == Edge::Kind::kBack) {
      // Written forwards, so that it does not turn the loop upside down.
      std::swap(from, to);
      attributes += " dir=back penwidth=1.4";
    }
    if (arrow.kind == Edge::Kind::kTensor && ids_.at(to) == ids_.at(from) + 1) {
      attributes += " weight=8";  // A chain stays straight.
    }
    if (arrow.to->kind == Kind::kFork) attributes += " arrowhead=none";
    if (arrow.kind == Edge::Kind::kNumber) attributes += " style=dashed";
    if (arrow.kind >= Edge::Kind::kControl) {
      absl::StrAppend(&attributes, " color=\"", NodeStyle(*arrow.from).line,
                      "\"");
    }
    if (!arrow.shapes.empty()) {
      attributes += " label=<";
      for (size_t i = 0; i < std::min(arrow.shapes.size(), kShapesPerEdge + 1);
           ++i) {
        absl::StrAppend(&attributes, "  ",
                        i < kShapesPerEdge ? Markup(arrow.shapes[i]) : "…",
                        R"( <br align="left"/>)");
      }
      attributes += ">";
    }
    WriteEdge(from, to, attributes);
  }

  const Box& top_;
  const Box& subject_;
  std::vector<Arrow> arrows_;
  absl::flat_hash_map<const Box*, std::vector<const Box*>> sources_;
  absl::flat_hash_map<const Box*, size_t> ids_;
  std::string text_;
};

}  // namespace

std::string ToDot(Diagram diagram) { return Writer(diagram).Write(); }

}  // namespace wick::pictures
