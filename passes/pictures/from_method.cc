#include "passes/pictures/from_method.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "ir/diagnostic.h"
#include "ir/weight_inputs.h"
#include "passes/pictures/labels.h"
#include "passes/pictures/module_boxes.h"
#include "passes/pictures/sources.h"

namespace wick::pictures {
namespace {

using ir::NodeKind;
using Kind = Box::Kind;

// With more variables than this, a loop shows them as one.
constexpr size_t kMaxCarried = 4;
// The title of a loop that is no `for` statement.
constexpr const char* kPlainLoop = "loop";

// The side of an `if` that only raises, if the other does nothing at all.
std::optional<size_t> SideThatAsserts(const ir::Node& branch) {
  for (const size_t side : {0, 1}) {
    const ir::Region& region = branch.region(side);
    if (branch.results().empty() && region.always_raises() &&
        branch.region(1 - side).nodes().size() == 1 &&
        std::ranges::count_if(region.nodes(), [](const ir::Node* node) {
          return IsDrawn(*node);
        }) == 1) {
      return side;
    }
  }
  return std::nullopt;
}

std::string LoopTitle(const ir::Node& loop) {
  if (loop.origin.location == nullptr) return kPlainLoop;
  const std::string_view line =
      absl::StripAsciiWhitespace(loop.origin.location->text);
  const size_t end = line.rfind(':', line.find('#'));
  return line.starts_with("for ") && end != line.npos
             ? std::string(line.substr(0, end))
             : kPlainLoop;
}

class Builder {
 public:
  explicit Builder(const ir::Program& program)
      : program_(program), modules_(program, diagram_) {}

  Diagram Build(const ir::Method& method) && {
    const ir::Region& body = program_.FindFunction(method.function)->body();
    diagram_.top = &diagram_.New(Kind::kModule, "");
    AddInputs(method, body);
    Box& model = diagram_.Add(*diagram_.top, Kind::kModule, "");
    modules_.Describe("", model);
    model.title = std::exchange(model.subtitle, method.name);
    if (model.title.empty()) std::swap(model.title, model.subtitle);
    diagram_.subject = &model;
    AddRegion(body, nullptr, model);
    AddOutputs(method, body);
    MergeSingleOperations(model);
    return std::move(diagram_);
  }

 private:
  void Connect(const std::vector<Source>& sources, Box& to) {
    for (const Source& source : sources) {
      diagram_.edges.push_back(
          {source.is_number ? Edge::Kind::kNumber : Edge::Kind::kTensor,
           source.box, &to, source.shape});
    }
  }

  void AddInputs(const ir::Method& method, const ir::Region& body) {
    const std::vector<std::string> paths = method.InputPaths();
    const std::string of_weights = absl::StrCat(ir::kWeightsParameter, ".");
    for (size_t i = 0; i < paths.size(); ++i) {
      const ir::Value* input = body.arguments()[i];
      if (ir::TakesWeights(program_) && paths[i].starts_with(of_weights)) {
        weight_names_[input] = paths[i].substr(of_weights.size());
        continue;
      }
      Box& box = diagram_.Add(*diagram_.top, Kind::kInput, paths[i]);
      box.details.emplace_back("Input", input->type().ToString());
      sources_.Set(input, box);
    }
  }

  void AddOutputs(const ir::Method& method, const ir::Region& body) {
    const std::vector<std::string> paths = method.OutputPaths();
    const std::vector<ir::Operand>& results = body.yield().operands();
    for (size_t i = 0; i < std::min(paths.size(), results.size()); ++i) {
      Box& box = diagram_.Add(*diagram_.top, Kind::kOutput, paths[i]);
      box.details.emplace_back("Output",
                               body.function().result_types[i].ToString());
      Connect(sources_.Of(results[i]), box);
    }
  }

  void AddRegion(const ir::Region& region, const ir::ModuleCall* call,
                 Box& box) {
    ModuleBoxes::Stack stack = {{call, &box}};
    for (const ir::Node* node : region.nodes()) {
      if (node->kind() == NodeKind::kParam) {
        weight_names_[node->result()] = node->name();
      }
      if (!IsDrawn(*node)) {
        sources_.NoteHidden(*node);
        continue;
      }
      const ir::ModuleCall* home = HomeOf(*node);
      Box& parent = modules_.Enter(home, stack);
      if (home == nullptr) home = call;
      if (node->kind() == NodeKind::kLoop) {
        AddLoop(*node, home, parent);
      } else if (node->kind() != NodeKind::kIf) {
        AddLeaf(*node, parent);
      } else if (const std::optional<size_t> side = SideThatAsserts(*node)) {
        AddAssertion(*node, *side, parent);
      } else {
        AddBranch(*node, home, parent);
      }
    }
  }

  Box& AddLeaf(const ir::Node& node, Box& parent) {
    Box& box = diagram_.Add(parent, Kind::kOperation, "");
    Label(node, box);
    std::vector<std::string_view> short_names;
    node.ForEachInput([&](const ir::Value* input) {
      const auto found = weight_names_.find(input);
      if (found == weight_names_.end()) return;
      const std::string_view name = found->second;
      box.weights.push_back(input);
      box.details.emplace_back(
          "Weights", absl::StrCat(name, ": ", input->type().ToString()));
      // A pass marks the weights that it makes with a `#`.
      if (name.find('#') == name.npos) {
        short_names.push_back(name.substr(name.rfind('.') + 1));
      }
    });
    if (box.subtitle.empty()) box.subtitle = absl::StrJoin(short_names, ", ");
    Connect(sources_.Of(node.operands()), box);
    sources_.NoteDrawn(node, box);
    return box;
  }

  void AddAssertion(const ir::Node& branch, size_t side, Box& parent) {
    Box& box =
        AddLeaf(**std::next(branch.region(side).nodes().rbegin()), parent);
    box.subtitle = absl::StrCat(side == 0 ? "if " : "unless ",
                                ir::Describe(branch.operand(0)));
    Connect(sources_.Of(branch.operand(0)), box);
  }

  Box& AddGroup(const ir::Node& node, Kind kind, std::string title,
                Box& parent) {
    Box& group = diagram_.Add(parent, kind, std::move(title),
                              PlaceLabel(node.origin.location.get()));
    NoteOrigin(node, group);
    return group;
  }

  Box& AddTest(std::string_view keyword, const ir::Operand& condition,
               Box& group) {
    Box& test = diagram_.Add(group, Kind::kTest,
                             absl::StrCat(keyword, ir::Describe(condition)));
    test.location = group.location;
    Connect(sources_.Of(condition), test);
    return test;
  }

  Box& AddSide(std::string title, Box& test) {
    Box& side = diagram_.Add(*test.parent, Kind::kSide, std::move(title));
    side.location = test.location;
    diagram_.edges.push_back({Edge::Kind::kControl, &test, &side, ""});
    return side;
  }

  // Fills a side, and returns where its results come from. What an empty side
  // hands on goes through its box.
  std::vector<Source> FillSide(const ir::Region& region,
                               const ir::ModuleCall* call, Box& side) {
    AddRegion(region, call, side);
    std::vector<Source> results = sources_.Of(region.yield().operands());
    if (!side.children.empty()) return results;
    Connect(results, side);
    for (Source& result : results) result.box = &side;
    if (results.empty() && !region.always_raises()) {
      results.push_back({&side, "", true});
    }
    return results;
  }

  void AddBranch(const ir::Node& node, const ir::ModuleCall* call,
                 Box& parent) {
    Box& branch = AddGroup(node, Kind::kBranch, "branch", parent);
    Box& test = AddTest("if ", node.operand(0), branch);
    Sources::Writes writes = sources_.writes();
    const auto thens = FillSide(node.region(0), call, AddSide("then", test));
    writes = sources_.ExchangeWrites(std::move(writes));
    const auto elses = FillSide(node.region(1), call, AddSide("else", test));
    sources_.MergeWrites(writes);
    if (node.results().empty()) return;
    Box& end = diagram_.Add(branch, Kind::kJunction, "end if");
    Connect(thens, end);
    Connect(elses, end);
    End(node, end);
  }

  // Returns the boxes that each turn starts from.
  std::vector<Box*> AddCarried(const ir::Node& node, Box& loop) {
    const std::vector<ir::Value*>& variables = node.region(0).arguments();
    const size_t count =
        std::ranges::count_if(variables, [](const ir::Value* variable) {
          return variable->type().holds_tensors();
        });
    std::vector<Box*> boxes;
    for (size_t i = 0; i < variables.size(); ++i) {
      const ir::Value* variable = variables[i];
      std::vector<Source> start = sources_.Of(node.operand(i));
      if (!variable->type().holds_tensors()) {
        sources_.Set(variable, std::move(start));
        continue;
      }
      const std::string name =
          variable->name().empty() ? "variable" : variable->name();
      if (count <= kMaxCarried || boxes.empty()) {
        boxes.push_back(&diagram_.Add(
            loop, Kind::kCarried,
            count <= kMaxCarried ? name : absl::StrCat(count, " variables")));
      }
      Box& box = *boxes.back();
      box.location = loop.location;
      box.details.emplace_back(
          "Carried", absl::StrCat(name, ": ", variable->type().ToString()));
      Connect(start, box);
      sources_.Set(variable, box);
    }
    return boxes;
  }

  void AddLoop(const ir::Node& node, const ir::ModuleCall* call, Box& parent) {
    Box& loop = AddGroup(node, Kind::kLoop, LoopTitle(node), parent);
    const std::vector<Box*> carried = AddCarried(node, loop);
    AddRegion(node.region(0), call, loop);
    Box* body = &loop;
    std::vector<Source> limits;
    if (!node.region(0).always_raises()) {
      const ir::Operand& condition = node.region(0).yield().operand(0);
      loop.details.emplace_back("While", ir::Describe(condition));
      if (loop.title == kPlainLoop) {
        body = &AddSide("do", AddTest("while ", condition, loop));
      } else {  // The title says it better than a counter's test would.
        limits = sources_.Of(condition);
      }
    }
    AddRegion(node.region(1), call, *body);
    Box& end = diagram_.Add(loop, Kind::kJunction, "repeat");
    Connect(sources_.Of(node.region(1).yield().operands()), end);
    Connect(limits, end);
    for (Box* variable : carried) {
      diagram_.edges.push_back({Edge::Kind::kBack, &end, variable, ""});
    }
    End(node, end);
  }

  void End(const ir::Node& node, Box& end) {
    end.location = node.origin.location;
    for (const ir::Value* result : node.results()) {
      sources_.Set(result, end);
      end.details.emplace_back("Results", result->type().ToString());
    }
  }

  const ir::Program& program_;
  Diagram diagram_;
  ModuleBoxes modules_;
  Sources sources_;
  absl::flat_hash_map<const ir::Value*, std::string> weight_names_;
};

}  // namespace

Diagram FromMethod(const ir::Program& program, const ir::Method& method) {
  return Builder(program).Build(method);
}

}  // namespace wick::pictures
