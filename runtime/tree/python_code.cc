#include "runtime/tree/python_code.h"

#include <algorithm>
#include <span>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "ir/tree_forms.h"
#include "runtime/tree/python_text.h"

namespace wick::tree {
namespace {

using ir::Node;
using ir::NodeKind;
using ir::Tree;
using ir::Value;
using Parts = std::vector<std::string>;

std::string Commas(const Parts& parts) { return absl::StrJoin(parts, ", "); }

// Writes the statements of one function. Its subclasses say how it reaches
// what lies outside it.
class Writer {
 public:
  explicit Writer(const Layout& layout) : layout_(layout) {}
  virtual ~Writer() = default;

 protected:
  virtual std::string NewName(const Value& value) = 0;
  virtual std::string Annotation(const Value&) const { return ""; }
  virtual void Introduce(const Node&) {}
  // For a `param`, a `read`, a `write`, a `call` or a `raise`.
  virtual void WriteOutward(const Node& node) = 0;

  void Line(std::string_view line) {
    absl::StrAppend(&text_, indent_, line, "\n");
  }
  const std::string& Define(const Value* value) {
    return names_[value] = NewName(*value);
  }
  Parts Define(const std::vector<Value*>& values) {
    Parts parts;
    for (const Value* value : values) parts.push_back(Define(value));
    return parts;
  }
  Parts Use(const std::vector<ir::Operand>& operands) const {
    Parts parts;
    for (const ir::Operand& operand : operands)
      parts.push_back(
          Spell(operand, [&](const Value* v) { return names_.at(v); }));
    return parts;
  }

  void Assign(const Node& node, const std::string& expression, bool unpacks) {
    const Parts names = Define(node.results());
    if (unpacks)
      return Line(absl::StrCat("[", Commas(names), "] = ", expression));
    if (names.empty()) return Line(expression);
    Line(absl::StrCat(Commas(names),
                      names.size() == 1 ? Annotation(*node.result()) : "",
                      " = ", expression));
  }

  void Block(std::string_view head, absl::FunctionRef<void()> write_body) {
    Line(absl::StrCat(head, ":"));
    indent_ += "    ";
    const size_t before = text_.size();
    write_body();
    if (text_.size() == before) Line("pass");
    indent_.resize(indent_.size() - 4);
  }

  void WriteNodes(const ir::Region& region) {
    for (const Node* node : region.nodes()) {
      if (node != &region.yield()) Write(*node);
    }
  }

  const Layout& layout_;
  std::string text_;
  absl::flat_hash_map<const Value*, std::string> names_;

 private:
  void HandOn(const Parts& targets, const Node& source) {
    if (!source.operands().empty())
      Line(
          absl::StrCat(Commas(targets), " = ", Commas(Use(source.operands()))));
  }

  void WriteIf(const Node& node) {
    const Parts results = Define(node.results());
    for (const int side : {0, 1}) {
      if (side == 1 && results.empty() && node.region(1).nodes().size() == 1)
        return;
      Block(side == 0 ? "if " + Use(node.operands())[0] : "else", [&] {
        WriteNodes(node.region(side));
        HandOn(results, node.region(side).yield());
      });
    }
  }

  void WriteLoop(const Node& node) {
    const Parts carried = Define(node.region(0).arguments());
    HandOn(carried, node);
    Block("while True", [&] {
      WriteNodes(node.region(0));
      if (node.region(0).yield().operands().empty()) return;
      Block("if not " + Use(node.region(0).yield().operands())[0],
            [&] { Line("break"); });
      WriteNodes(node.region(1));
      HandOn(carried, node.region(1).yield());
    });
    for (size_t i = 0; i < carried.size(); ++i)
      names_[node.result(i)] = carried[i];
  }

  void WriteComputation(const Node& node) {
    Parts modes;
    if (node.mode.grad != ir::Mode::Grad::kInherit)
      modes.emplace_back("torch.no_grad()");
    if (node.mode.autocast) {
      std::string device = "cpu";
      node.ForEachInput([&](const Value* input) {
        if (input->type().is_tensor()) device = input->type().device();
      });
      modes.push_back(absl::StrCat(
          "torch.autocast(", StringLiteral(device.substr(0, device.find(':'))),
          ", torch.", TorchNameOf(*node.mode.autocast), ")"));
    }
    auto assign = [&] {
      Assign(
          node,
          SpellExpression(node, [&](const Value* v) { return names_.at(v); }),
          node.primitive() == ir::Primitive::kUnpack);
    };
    modes.empty() ? assign() : Block("with " + Commas(modes), assign);
  }

  void Write(const Node& node) {
    Introduce(node);
    if (node.kind() == NodeKind::kIf) return WriteIf(node);
    if (node.kind() == NodeKind::kLoop) return WriteLoop(node);
    if (node.kind() == NodeKind::kOperator || node.primitive())
      return WriteComputation(node);
    if (node.kind() != NodeKind::kGuard) return WriteOutward(node);
    const Parts parts = Use(node.operands());
    Line(absl::StrCat(
        "torch._assert(",
        node.operand(1) == true ? parts[0] : absl::StrJoin(parts, " == "), ", ",
        StringLiteral(absl::StrCat("the graph holds only if `", node.name(),
                                   "` is ", parts[1])),
        ")"));
  }

  std::string indent_;
};

class RunnableWriter final : public Writer {
 public:
  using Writer::Writer;

  std::string Write(const ir::Function& function) {
    Parts arguments = Define(function.body().arguments());
    arguments.insert(arguments.begin(), "run");
    Block(absl::StrCat("def function_",
                       layout_.function_named.at(function.name()), "(",
                       Commas(arguments), ")"),
          [&] {
            for (const ir::Method& method : layout_.program->methods) {
              if (method.function == function.name())
                CheckInputs(method, function);
            }
            WriteNodes(function.body());
            Line(absl::StrCat("return [",
                              Commas(Use(function.body().yield().operands())),
                              "]"));
          });
    return std::move(text_);
  }

 private:
  std::string NewName(const Value&) override {
    return absl::StrCat("v", count_++);
  }

  void CheckInputs(const ir::Method& method, const ir::Function& function) {
    absl::flat_hash_map<std::string, std::string> sizes;
    const Parts paths = method.InputPaths();
    for (size_t i = 0; i < paths.size(); ++i) {
      const ir::Type& type = function.body().arguments()[i]->type();
      const std::string& name = names_.at(function.body().arguments()[i]);
      auto require = [&](const std::string& actual, const std::string& wanted) {
        Line(absl::StrCat(
            "torch._assert(", actual, " == ", wanted, ", ",
            StringLiteral(absl::StrCat("input '", paths[i], "' must be ",
                                       type.ToString())),
            ")"));
      };
      auto require_size = [&](const std::string& actual,
                              const ir::SizeExpr& size) {
        if (size.constant()) return require(actual, size.ToString());
        if (size.symbol() && !sizes.try_emplace(*size.symbol(), actual).second)
          require(actual, sizes.at(*size.symbol()));
      };
      require_size(name, type.int_value());
      if (!type.is_tensor()) continue;
      require(name + ".dtype",
              absl::StrCat("torch.", TorchNameOf(type.dtype())));
      require(name + ".dim()", absl::StrCat(type.rank()));
      for (int d = 0; d < type.rank(); ++d)
        require_size(absl::StrCat(name, ".size(", d, ")"), type.sizes()[d]);
    }
  }

  void WriteOutward(const Node& node) override {
    const std::string operands = Commas(Use(node.operands()));
    if (node.kind() == NodeKind::kRaise) {
      const auto base = node.metadata.find("base");
      return Line(absl::StrCat(
          "raise run.error(",
          Use({base == node.metadata.end() ? node.name() : base->second})[0],
          ", [", operands, "])"));
    }
    if (node.kind() == NodeKind::kCall) {
      const auto site = layout_.site_of.find(&node);
      return Assign(
          node,
          site == layout_.site_of.end()
              ? absl::StrCat("function_",
                             layout_.function_named.at(node.name()), "(run, ",
                             operands, ")")
              : absl::StrCat("run.call(", site->second, ", [", operands, "])"),
          /*unpacks=*/true);
    }
    const int attribute = layout_.attribute_of.at(&node);
    Assign(node,
           node.kind() == NodeKind::kWriteState
               ? absl::StrCat("run.set(", attribute, ", ", operands, ")")
               : absl::StrCat("run.get(", attribute, ")"),
           /*unpacks=*/false);
  }

  int count_ = 0;
};

std::string SpellConstant(const ir::Operand& constant) {
  return Spell(constant, [](const Value*) { return std::string(); });
}

// `tree` as Python, with the next of `leaves` for each of its own.
std::string Nest(const Tree& tree, std::span<const std::string>& leaves) {
  if (tree.kind == Tree::Kind::kLeaf)
    return std::exchange(leaves, leaves.subspan(1))[0];
  if (!tree.is_container()) return SpellConstant(tree.constant);
  const bool has_keys = tree.kind > Tree::Kind::kList;
  Parts parts;
  for (size_t i = 0; i < tree.children.size(); ++i) {
    parts.push_back(
        absl::StrCat(ir::IsRepeated(tree) ? "*" : "",
                     has_keys ? SpellConstant(tree.keys.at(i)) + ": " : "",
                     Nest(tree.children[i], leaves)));
  }
  if (has_keys) return absl::StrCat("{", Commas(parts), "}");
  if (tree.kind == Tree::Kind::kList)
    return absl::StrCat("[", Commas(parts), "]");
  return absl::StrCat("(", Commas(parts), parts.size() == 1 ? ",)" : ")");
}

void AddWaysToLeaves(const Tree& tree, const std::string& whole, Parts& ways) {
  if (tree.kind == Tree::Kind::kLeaf) ways.push_back(whole);
  for (size_t i = 0; i < tree.children.size(); ++i) {
    const std::string key = tree.kind <= Tree::Kind::kList
                                ? absl::StrCat(i)
                                : SpellConstant(tree.keys.at(i));
    AddWaysToLeaves(
        tree.children[i],
        ir::IsRepeated(tree) ? whole : absl::StrCat(whole, "[", key, "]"),
        ways);
  }
}

// What the tree does not hold comes after it.
std::string NestAll(const Tree& tree, const Parts& leaves) {
  std::span<const std::string> rest = leaves;
  if (std::cmp_less(leaves.size(), tree.CountLeaves())) return Commas(leaves);
  Parts parts = {Nest(tree, rest)};
  parts.insert(parts.end(), rest.begin(), rest.end());
  return Commas(parts);
}

class ReadableWriter final : public Writer {
 public:
  ReadableWriter(const Layout& layout, int module, bool with_devices)
      : Writer(layout),
        path_(layout.PathOf(module)),
        with_devices_(with_devices) {}

  std::string Write(const ir::Function& function, const std::string& name,
                    const Tree& result, const Parts& argument_names) {
    Parts arguments = {"self"};
    for (const Value* argument : function.body().arguments()) {
      const size_t index = arguments.size() - 1;
      names_[argument] =
          Unique(index < argument_names.size() ? argument_names[index]
                                               : argument->name());
      arguments.push_back(names_[argument] + Annotation(*argument));
    }
    Block(absl::StrCat("def ", name, "(", Commas(arguments), ")"), [&] {
      WriteNodes(function.body());
      Line("return " +
           NestAll(result, Use(function.body().yield().operands())));
    });
    return std::move(text_);
  }

 private:
  std::string Unique(std::string stem) {
    std::ranges::replace_if(
        stem, [](char c) { return !absl::ascii_isalnum(c); }, '_');
    if (!IsIdentifier(stem)) stem.insert(0, "v");
    std::string name = stem;
    for (int& count = counts_[stem]; !taken_.insert(name).second;)
      name = absl::StrCat(stem, "_", ++count);
    return name;
  }

  std::string NewName(const Value& value) override {
    const Node* node = value.node();
    if (!value.name().empty() || node == nullptr) return Unique(value.name());
    if (node->name().empty()) return Unique("joined");
    const Parts words =
        absl::StrSplit(node->name().substr(0, node->name().find('@')), '.');
    return Unique(node->kind() == NodeKind::kOperator ? words.at(1)
                                                      : words.back());
  }

  std::string Annotation(const Value& value) const override {
    const ir::Type& type = value.type();
    const bool adds_device =
        with_devices_ && type.is_tensor() && type.device() == "cpu";
    return ": " +
           StringLiteral(type.ToString() + (adds_device ? " on cpu" : ""));
  }

  void Introduce(const Node& node) override {
    const auto& place = node.origin.location;
    // A call has the line of its first node, which its own code shows.
    if (!place || node.kind() == NodeKind::kParam ||
        node.kind() == NodeKind::kCall || node.primitive()) {
      return;
    }
    std::string comment = absl::StrCat(
        "# ", place->file.substr(place->file.rfind('/') + 1), ":", place->line,
        ": ", absl::StripAsciiWhitespace(place->text));
    std::ranges::replace_if(comment, absl::ascii_iscntrl, ' ');
    if (std::exchange(comment_, comment) != comment) Line(comment);
  }

  // As the module's own code would name it.
  std::string Reach(std::string_view path) const {
    const bool is_inside = ir::IsUnder(path, path_);
    std::string text = is_inside ? "self" : "model";
    for (std::string_view step :
         absl::StrSplit(path.substr(is_inside ? path_.size() : 0), '.',
                        absl::SkipEmpty())) {
      absl::StrAppend(&text, IsIdentifier(step) ? absl::StrCat(".", step)
                             : std::ranges::all_of(step, absl::ascii_isdigit)
                                 ? absl::StrCat("[", step, "]")
                                 : absl::StrCat("[", StringLiteral(step), "]"));
    }
    return text;
  }

  void WriteCall(const Node& node, const Site& site) {
    const Parts operands = Use(node.operands());
    std::span<const std::string> rest = operands;
    Parts parts;
    for (const Tree& group : site.arguments.children) {
      for (size_t i = 0; i < group.children.size(); ++i) {
        parts.push_back((group.keys.empty() ? "" : group.StepTo(i) + "=") +
                        Nest(group.children[i], rest));
      }
    }
    if (!rest.empty())
      parts.push_back(
          absl::StrCat("_captures=[", absl::StrJoin(rest, ", "), "]"));
    const std::vector<int>& graphs = layout_.modules[site.module].functions;
    const auto graph = std::ranges::find(graphs, site.callee) - graphs.begin();
    const std::string call =
        absl::StrCat(Reach(layout_.PathOf(site.module)),
                     graph == 0 ? "" : absl::StrCat(".forward_", graph), "(",
                     Commas(parts), ")");
    if (!site.result.is_container())
      return Assign(node, call, /*unpacks=*/false);
    const std::string whole = Unique("result");
    Line(absl::StrCat(whole, " = ", call));
    Parts leaves;
    AddWaysToLeaves(site.result, whole, leaves);
    for (size_t i = leaves.size(); i < node.results().size(); ++i)
      leaves.push_back(absl::StrCat(whole, "._captures[",
                                    i - site.result.CountLeaves(), "]"));
    for (size_t i = 0; i < leaves.size(); ++i) {
      const Value* result = node.result(i);
      if (result->is_used())
        Line(absl::StrCat(Define(result), Annotation(*result), " = ",
                          leaves[i]));
    }
  }

  void WriteOutward(const Node& node) override {
    const std::string operands = Commas(Use(node.operands()));
    if (node.kind() == NodeKind::kRaise)
      return Line(absl::StrCat("raise ", node.name(), "(", operands, ")"));
    if (node.kind() == NodeKind::kCall) {
      const auto site = layout_.site_of.find(&node);
      if (site != layout_.site_of.end())
        return WriteCall(node, layout_.sites[site->second]);
      return Assign(node, absl::StrCat(node.name(), "(", operands, ")"),
                    /*unpacks=*/false);
    }
    const std::string place = Reach(
        layout_.PathOf(layout_.attributes[layout_.attribute_of.at(&node)]));
    if (node.kind() == NodeKind::kParam) {
      names_[node.result()] = place;
    } else if (node.kind() == NodeKind::kReadState) {
      Assign(node, place, /*unpacks=*/false);
    } else {
      Line(absl::StrCat(place, " = ", operands));
    }
  }

  const std::string& path_;
  bool with_devices_;
  absl::flat_hash_set<std::string> taken_ = {"self", "model", "torch", "math"};
  absl::flat_hash_map<std::string, int> counts_;
  std::string comment_;
};

}  // namespace

std::string ReadableCode(const Layout& layout, int module, bool with_devices) {
  const ModuleLayout& own = layout.modules.at(module);
  Parts methods;
  for (const int index : own.functions) {
    const ir::Function& function = *layout.program->functions[index];
    std::string name =
        methods.empty() ? "forward" : absl::StrCat("forward_", methods.size());
    Tree result = Tree::Constant({});
    Parts arguments;
    for (const ir::Method& method : layout.program->methods) {
      if (method.function != function.name()) continue;
      name = method.name;
      result = method.result;
    }
    for (const int each : own.sites) {
      const Site& site = layout.sites[each];
      if (site.callee != index) continue;
      result = site.result;
      const Parts paths = site.method.InputPaths();
      arguments.resize(paths.size());
      for (size_t i = 0; i < paths.size(); ++i)
        arguments[site.leaf_of_input[i]] = paths[i];
    }
    methods.push_back(ReadableWriter(layout, module, with_devices)
                          .Write(function, name, result, arguments));
  }
  return absl::StrJoin(methods, "\n");
}

std::string RunnableCode(const Layout& layout) {
  Parts functions;
  for (const auto& function : layout.program->functions)
    functions.push_back(RunnableWriter(layout).Write(*function));
  return absl::StrJoin(functions, "\n");
}

}  // namespace wick::tree
