#include "runtime/tree/layout.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "ir/support/status_macros.h"
#include "ir/weight_inputs.h"
#include "runtime/tree/obstacles.h"
#include "runtime/tree/signature.h"

namespace wick::tree {
namespace {

using ir::Node;
using ir::NodeKind;
namespace note = ir::call_note;

absl::Status NotUnflattened() {
  return absl::FailedPreconditionError(
      "a tree of modules needs a program that the pipeline 'unflatten' has "
      "been the last to change");
}

// "a.b.c" gives "a.b" and "c".
std::pair<std::string, std::string> SplitLast(const std::string& path) {
  const size_t dot = path.rfind('.');
  if (dot == path.npos) return {"", path};
  return {path.substr(0, dot), path.substr(dot + 1)};
}

bool LooksAtSizes(const ir::Function& function) {
  return function.calls.empty() ||
         std::ranges::any_of(function.calls, [](const ir::ModuleCall& call) {
           return call.parent == nullptr &&
                  !call.metadata.contains(note::kAnySizes);
         });
}

class Builder {
 public:
  explicit Builder(const ir::Program& program) : program_(program) {
    layout_.program = &program;
  }

  absl::StatusOr<Layout> Build() {
    WICK_RETURN_IF_ERROR(AddModules());
    AddAttributes();
    for (const auto& function : program_.functions)
      layout_.function_named.emplace(function->name(),
                                     layout_.function_named.size());
    for (const auto& function : program_.functions)
      WICK_RETURN_IF_ERROR(AddFunction(*function));
    NoteWhoReadsModes();
    FindObstacles(layout_);
    return std::move(layout_);
  }

 private:
  absl::Status AddModules() {
    for (const ir::ModuleInfo& info : program_.modules) {
      const auto [above, name] = SplitLast(info.path);
      const auto parent = layout_.module_at.find(above);
      if (info.path.empty() != layout_.modules.empty() ||
          (!info.path.empty() && parent == layout_.module_at.end()) ||
          (info.same_as && !layout_.module_at.contains(*info.same_as))) {
        return NotUnflattened();
      }
      const int index = info.same_as ? layout_.module_at.at(*info.same_as)
                                     : static_cast<int>(layout_.modules.size());
      if (!info.path.empty()) {
        auto& children = layout_.modules[parent->second].children;
        if (std::ranges::count(children, std::pair(name, index)) == 0)
          children.emplace_back(name, index);
      }
      if (!info.same_as) layout_.modules.push_back({&info});
      layout_.module_at.emplace(info.path, index);
    }
    return layout_.modules.empty() ? NotUnflattened() : absl::OkStatus();
  }

  int AttributeAt(const std::string& path) {
    auto [above, name] = SplitLast(path);
    const auto module = layout_.module_at.find(above);
    const bool has_a_name = module != layout_.module_at.end() &&
                            !name.empty() &&
                            name.find_first_of("#[ ") == name.npos;
    const auto [entry, is_new] = attribute_at_.try_emplace(
        has_a_name ? std::pair(module->second, name) : std::pair(-1, path),
        layout_.attributes.size());
    if (is_new && has_a_name)
      layout_.modules[module->second].attributes.push_back(entry->second);
    if (is_new) {
      layout_.attributes.push_back(has_a_name ? Attribute{module->second, name}
                                              : Attribute{OwnerOf(path)});
    }
    return entry->second;
  }

  int OwnerOf(std::string path) const {
    do {
      path = SplitLast(path).first;
    } while (!layout_.module_at.contains(path));
    return layout_.module_at.at(path);
  }

  void AddAttributes() {
    for (const ir::WeightKey& key : program_.keys) {
      const int index = AttributeAt(key.key);
      layout_.attributes[index].kind = key.kind;
      layout_.attributes[index].weight = key.weight;
      holders_[key.weight].emplace_back(key.key, index);
    }
    for (const auto& [name, state] : program_.states) {
      const int index = AttributeAt(name.substr(0, name.find('#', 1)));
      layout_.attributes[index].states.push_back(
          static_cast<int>(states_.size()));
      states_[name] = index;
    }
  }

  // A tied weight is read under the name that is nearest to the module.
  int AttributeOfWeight(const std::string& weight, std::string path) {
    auto& holders = holders_[weight];
    if (holders.empty()) {
      int index = AttributeAt(weight);
      const Attribute& found = layout_.attributes[index];
      if (found.weight || found.name == "constant")
        index = AttributeAt(weight + "#");
      layout_.attributes[index].weight = weight;
      holders.emplace_back(weight, index);
    }
    for (;; path = SplitLast(path).first) {
      const auto nearest =
          std::ranges::min_element(holders, {}, [&](const auto& holder) {
            return std::pair(!ir::IsUnder(holder.first, path),
                             std::ranges::count(holder.first, '.'));
          });
      if (ir::IsUnder(nearest->first, path)) return nearest->second;
    }
  }

  absl::Status AddFunction(const ir::Function& function) {
    const std::string path(ir::ModuleOf(function));
    const bool is_outlined =
        function.calls.empty() ||
        function.calls.front().metadata.contains(note::kOutlined);
    if (!is_outlined || !layout_.module_at.contains(path))
      return NotUnflattened();
    const int index = layout_.function_named.at(function.name());
    layout_.modules[layout_.module_at.at(path)].functions.push_back(index);
    for (const Node* node : ir::CollectPreOrder(function.body())) {
      if (node->kind() == NodeKind::kParam) {
        layout_.attribute_of[node] = AttributeOfWeight(node->name(), path);
      } else if (node->kind() == NodeKind::kReadState ||
                 node->kind() == NodeKind::kWriteState) {
        layout_.attribute_of[node] = states_.at(node->name());
      } else if (node->kind() == NodeKind::kCall) {
        WICK_RETURN_IF_ERROR(AddSite(*node, index));
      }
    }
    return absl::OkStatus();
  }

  absl::Status AddSite(const Node& node, int caller) {
    const int callee = layout_.function_named.at(node.name());
    const ir::ModuleCall* call = node.origin.call;
    // Any other function is only a part of its caller.
    if (call == nullptr || call->parent == nullptr ||
        program_.functions[callee]->calls.empty()) {
      return absl::OkStatus();
    }
    if (call->path != ir::ModuleOf(*program_.functions[callee]) ||
        !layout_.module_at.contains(call->path) ||
        std::cmp_greater(call->arguments.CountLeaves(),
                         node.operands().size()) ||
        std::cmp_greater(call->result.CountLeaves(), node.results().size())) {
      return NotUnflattened();
    }
    Site site{&node, call, layout_.module_at.at(call->path), caller, callee};
    WICK_RETURN_IF_ERROR(DescribeSignature(*layout_.modules[site.module].info,
                                           *program_.functions[callee], site));
    site.checks_entry = LooksAtSizes(*program_.functions[callee]);
    site.checks_exit = LooksAtSizes(*program_.functions[caller]);
    site.entry_facts = ir::CallFacts::Decode(*call, note::kEntryFacts);
    site.exit_facts = ir::CallFacts::Decode(*call, note::kExitFacts);
    const int index = layout_.site_of[&node] =
        static_cast<int>(layout_.sites.size());
    layout_.modules[site.module].sites.push_back(index);
    layout_.sites.push_back(std::move(site));
    return absl::OkStatus();
  }

  void NoteWhoReadsModes() {
    std::vector<bool> is_read(layout_.modules.size());
    for (const ir::Method& method : program_.methods) {
      const auto& calls = program_.FindFunction(method.function)->calls;
      if (calls.empty() || !calls.front().metadata.contains(note::kModesRead))
        return;
      for (const ir::ModuleCall& call : calls) {
        for (const ir::Operand& path :
             ir::ListIn(call.metadata, note::kModesRead)) {
          const auto* text = path.As<std::string>();
          if (text != nullptr && layout_.module_at.contains(*text))
            is_read[layout_.module_at.at(*text)] = true;
        }
      }
    }
    for (size_t i = 0; i < is_read.size(); ++i)
      layout_.modules[i].reads_mode = is_read[i];
  }

  const ir::Program& program_;
  Layout layout_;
  std::map<std::pair<int, std::string>, int> attribute_at_;
  // For each weight, the paths that hold it and their attributes.
  absl::flat_hash_map<std::string, std::vector<std::pair<std::string, int>>>
      holders_;
  absl::flat_hash_map<std::string, int> states_;
};

}  // namespace

absl::StatusOr<Layout> Layout::Of(const ir::Program& program) {
  if (ir::TakesWeights(program)) {
    return absl::FailedPreconditionError(
        "a program that takes its weights as inputs has no tree of modules; "
        "capture the model with specialize=True");
  }
  return Builder(program).Build();
}

std::string Layout::PathOf(const Attribute& attribute) const {
  if (!attribute.name.empty())
    return ir::JoinPath(PathOf(attribute.module), attribute.name);
  return attribute.weight
             ? *attribute.weight
             : std::next(program->states.begin(), attribute.states.at(0))
                   ->first;
}

}  // namespace wick::tree
