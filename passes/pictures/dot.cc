#include "passes/pictures/dot.h"

#include <algorithm>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "passes/pictures/labels.h"
#include "passes/pictures/text.h"

namespace wick::pictures {
namespace {

using Kind = Box::Kind;

constexpr size_t kLabelLength = 44;
constexpr size_t kTipLength = 400;
constexpr size_t kTipLines = 16;
constexpr size_t kShapesPerEdge = 2;

// Verdana is as wide as DejaVu Sans, so a viewer may use either.
constexpr std::string_view kDefaults = R"(digraph model {
  graph [fontname="DejaVu Sans,Verdana,sans-serif" fontsize=11 tooltip=" "
         compound=true newrank=true nodesep=0.3 ranksep=0.2 pad=0.15
         labeljust=l bgcolor=white]
  node [fontname="DejaVu Sans,Verdana,sans-serif" fontsize=11 shape=box
        style="rounded,filled" width=0.6 height=0.3 margin="0.14,0.04"]
  edge [fontname="DejaVu Sans,Verdana,sans-serif" fontsize=8 arrowsize=0.6
        color="#64748b" fontcolor="#64748b" tooltip=" "]
)";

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

// Graphviz reads the entities and the backslashes of a tooltip twice.
std::string TipLine(std::string_view text) {
  return absl::StrReplaceAll(
      Visible(text, kTipLength),
      {{"&", "&amp;amp;"}, {"\"", "&quot;"}, {"\\", "&amp;#92;"}});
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
  const std::string subtitle = absl::StrCat(
      R"(<font point-size="9" color="#5b6b82">)", Markup(box.subtitle),
      "</font>");
  return absl::StrCat(
      R"(<table border="0" cellpadding="0" cellspacing="1"><tr><td)",
      box.is_open ? R"( align="left">)" : ">", label, "</td></tr><tr><td",
      box.is_open ? R"( align="left">)" : ">", subtitle, "</td></tr></table>");
}

// The box that stands for `box`: itself, or the outermost folded one around it.
const Box* Shown(const Box* box) {
  const Box* shown = box;
  for (; box != nullptr; box = box->parent) {
    if (!box->is_open) shown = box;
  }
  return shown;
}

class Writer {
 public:
  std::string Write(const Diagram& diagram) && {
    for (const Box* box : diagram.top->children) WriteBox(*box, "  ");
    WriteEdges(diagram.edges);
    return absl::StrCat(kDefaults, text_, "}\n");
  }

 private:
  // The edges between two boxes that are shown.
  struct Arrow {
    const Box* from;
    const Box* to;
    Edge::Kind kind;
    std::vector<std::string_view> shapes;
  };

  void WriteBox(const Box& box, const std::string& indent) {
    const size_t id = ids_.size();
    ids_[&box] = id;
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

  void WriteEdges(const std::vector<Edge>& edges) {
    std::vector<Arrow> arrows;
    absl::flat_hash_map<std::pair<const Box*, const Box*>, size_t> places;
    for (const Edge& edge : edges) {
      const Box* from = Shown(edge.from);
      const Box* to = Shown(edge.to);
      if (from == to) continue;
      const auto [place, is_new] =
          places.try_emplace({from, to}, arrows.size());
      if (is_new) arrows.push_back({from, to, edge.kind, {}});
      Arrow& arrow = arrows[place->second];
      arrow.kind = std::min(arrow.kind, edge.kind);
      if (!edge.shape.empty() &&
          std::ranges::find(arrow.shapes, edge.shape) == arrow.shapes.end()) {
        arrow.shapes.emplace_back(edge.shape);
      }
    }
    // A value with several users shows its shape once, on the shortest way.
    std::ranges::stable_sort(arrows, {}, [&](const Arrow& arrow) {
      return ids_.at(arrow.to);
    });
    for (Arrow& arrow : arrows) {
      std::erase_if(arrow.shapes, [&](std::string_view shape) {
        return !labelled_.emplace(arrow.from, shape).second;
      });
      WriteArrow(arrow);
    }
  }

  void WriteArrow(const Arrow& arrow) {
    const Box* from = arrow.from;
    const Box* to = arrow.to;
    std::string attributes;
    if (to->is_open) {
      absl::StrAppend(&attributes, " lhead=cluster_", ids_.at(to));
      while (to->is_open) to = to->children.front();
    }
    if (arrow.kind == Edge::Kind::kBack) {
      // Written forwards, so that it does not turn the loop upside down.
      std::swap(from, to);
      attributes += " dir=back weight=0 penwidth=1.4";
    }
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
                        Markup(i < kShapesPerEdge ? arrow.shapes[i] : "…"),
                        R"( <br align="left"/>)");
      }
      attributes += ">";
    }
    absl::StrAppend(&text_, "  n", ids_.at(from), " -> n", ids_.at(to), " [",
                    absl::StripLeadingAsciiWhitespace(attributes), "]\n");
  }

  std::string text_;
  absl::flat_hash_map<const Box*, size_t> ids_;
  absl::flat_hash_set<std::pair<const Box*, std::string_view>> labelled_;
};

}  // namespace

std::string ToDot(const Diagram& diagram) { return Writer().Write(diagram); }

}  // namespace wick::pictures
