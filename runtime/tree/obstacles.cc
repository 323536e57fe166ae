#include "runtime/tree/obstacles.h"

#include <algorithm>
#include <span>

#include "absl/container/flat_hash_set.h"
#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"
#include "ir/diagnostic.h"

namespace wick::tree {
namespace {

using ir::Node;
using ir::NodeKind;
using ir::Tree;
namespace note = ir::call_note;

constexpr const char* kBeforePasses =
    "unflatten the program from before the passes ran";
constexpr const char* kOrItsCaller = "do this with its caller instead";

const Tree* FindOpaque(const Tree& tree) {
  if (tree.kind == Tree::Kind::kOpaque) return &tree;
  for (const Tree& child : tree.children) {
    if (const Tree* opaque = FindOpaque(child)) return opaque;
  }
  return nullptr;
}

std::string NameOfClass(const Tree& tree) {
  const std::string name =
      tree.class_name.substr(tree.class_name.find(':') + 1);
  return name.empty() ? "an object" : "a " + name;
}

void KeepFirst(Obstacle& kept, Obstacle other) {
  if (!kept) kept = std::move(other);
}

class Finder {
 public:
  explicit Finder(Layout& layout)
      : layout_(layout),
        program_(*layout.program),
        summaries_(program_.functions.size()),
        has_forms_(std::ranges::any_of(
            program_.states,
            [](const auto& state) { return state.first.starts_with('#'); })),
        is_rewritten_(
            std::ranges::any_of(program_.functions, [](const auto& f) {
              return !f->calls.empty() &&
                     f->calls.front().metadata.contains(note::kRewritten);
            })) {
    for (const auto& [path, module] : layout.module_at)
      paths_[module].push_back(path);
  }

  void Run() {
    for (Site& site : layout_.sites) {
      site.computation = absl::StrCat(Summarize(site.callee, 0).computation);
      CheckSite(site);
    }
    for (const auto& function : program_.functions) CheckReach(*function);
    for (ModuleLayout& module : layout_.modules) CheckModule(module);
  }

 private:
  // Of a function and all that it calls.
  struct Summary {
    bool is_begun = false;
    bool touches_state = false;
    size_t computation = 0;
  };

  const Summary& Summarize(int index, int depth) {
    constexpr int kMaxDepth = 1000;
    Summary& summary = summaries_[index];
    if (depth > kMaxDepth || std::exchange(summary.is_begun, true))
      return summary;
    for (const Node* node :
         ir::CollectPreOrder(program_.functions[index]->body())) {
      if (node->primitive() || node->kind() == NodeKind::kGuard) continue;
      std::string text = node->name();
      if (node->kind() == NodeKind::kCall) {
        const Summary& inner =
            Summarize(layout_.function_named.at(text), depth + 1);
        summary.touches_state |= inner.touches_state;
        text = absl::StrCat(inner.computation);
      }
      summary.touches_state |= node->kind() == NodeKind::kReadState ||
                               node->kind() == NodeKind::kWriteState;
      // Sizes may be constants at one site and not at another.
      for (const ir::Operand& operand : node->operands()) {
        if (operand.is_constant() && !operand.AsInts())
          text += operand.ToString();
      }
      summary.computation = absl::HashOf(summary.computation, text);
    }
    return summary;
  }

  // What keeps a call from being no more than its arguments and its result.
  static Obstacle FindSideChannel(const Site& site) {
    const ir::ModuleCall& call = *site.call;
    if (const Tree* opaque = FindOpaque(call.arguments)) {
      return {
          absl::StrCat("it is given ", NameOfClass(*opaque),
                       ", which is no tensor, number or plain container"),
          "capture the model without that argument, as with use_cache=False, "
          "or work on the module's children"};
    }
    if (const Tree* opaque = FindOpaque(call.result)) {
      return {absl::StrCat("it returns ", NameOfClass(*opaque),
                           ", which is no tensor, number or plain container"),
              kOrItsCaller};
    }
    if (call.metadata.contains(note::kChangesArguments))
      return {"it changes a container that it is given", kOrItsCaller};
    return {};
  }

  Obstacle Crossing(std::string_view what) const {
    if (!is_rewritten_) return {std::string(what), kOrItsCaller};
    return {absl::StrCat(what, ", or a pass has made it so"), kBeforePasses};
  }

  static bool IsKept(const ir::Operand& operand) {
    return operand.value() != nullptr &&
           std::ranges::count(operand.value()->users(), NodeKind::kWriteState,
                              &Node::kind) > 0;
  }

  void CheckSite(Site& site) {
    const ir::Metadata& notes = site.call->metadata;
    if (notes.contains(note::kFused)) {
      site.to_calling = site.to_replacing =
          is_rewritten_
              ? Obstacle{"a pass has fused it with its neighbours",
                         kBeforePasses}
              : Obstacle{"its paths end in unlike results", kOrItsCaller};
      site.to_calling.origin = site.node->origin;
      KeepFirst(layout_.modules[site.module].to_hooking, site.to_calling);
    } else if (!ir::HasSignature(*site.call)) {
      site.to_replacing = {
          "the program does not say what its caller passes to it",
          "name it in torch.export's preserve_module_call_signature, or use "
          "wick.capture"};
    } else {
      site.to_calling = site.to_replacing = FindSideChannel(site);
      CheckExtras(site);
    }
    CheckContext(site);
    site.to_calling.origin = site.to_replacing.origin = site.node->origin;
  }

  void CheckExtras(Site& site) const {
    const Obstacle takes =
        Crossing("it uses a value that is not among its arguments");
    const Obstacle gives = Crossing(
        "other code uses a value that it computes and does not return");
    for (const ir::Operand& operand :
         std::span(site.node->operands())
             .subspan(site.arguments.CountLeaves())) {
      KeepFirst(site.to_calling, takes);
      if (operand.value() && operand.value()->type().holds_tensors())
        KeepFirst(site.to_replacing, takes);
    }
    const Node& end = program_.functions[site.callee]->body().yield();
    for (size_t i = site.result.CountLeaves(); i < end.operands().size(); ++i) {
      KeepFirst(site.to_replacing, gives);
      if (!IsKept(end.operand(i)) && end.operand(i).value() &&
          end.operand(i).value()->type().holds_tensors()) {
        KeepFirst(site.to_calling, gives);
      }
    }
    if (site.call->metadata.contains(note::kForeignLeaves)) {
      KeepFirst(
          site.to_replacing,
          Crossing(
              "it returns a value that its caller has under another name"));
    }
  }

  // What the call has taken over from the code around it.
  void CheckContext(Site& site) const {
    const ir::Metadata& notes = site.call->metadata;
    if (notes.contains(note::kAutocast))
      KeepFirst(site.to_calling,
                {"the model calls it under autocast", kOrItsCaller});
    if (has_forms_ && (summaries_[site.callee].touches_state ||
                       !ir::ListIn(notes, note::kAssigns).empty())) {
      KeepFirst(site.to_calling,
                {"it has state, whose form only a call of the whole model "
                 "keeps track of",
                 "call the model, and watch this module with a hook"});
    }
    for (int i = 0; i < site.arguments.CountLeaves(); ++i) {
      const ir::Value* value = site.node->operand(i).value();
      if (value == nullptr) continue;
      const bool is_weight =
          value->node() && value->node()->kind() == NodeKind::kParam;
      const bool is_flag = value->type().is_number() &&
                           value->type().kind() != ir::Type::Kind::kInt;
      if (is_rewritten_ && (is_weight || is_flag)) {
        KeepFirst(site.to_calling,
                  {"a pass may have relied on what the model passes to it",
                   kBeforePasses});
      } else if (is_weight && Holds(site.module, OwnerOf(*value->node()))) {
        KeepFirst(site.to_calling,
                  {"it is given one of its own weights", kOrItsCaller});
      }
    }
  }

  int OwnerOf(const Node& access) const {
    return layout_.attributes[layout_.attribute_of.at(&access)].module;
  }

  bool IsUnder(const std::string& path, int outer) const {
    return std::ranges::any_of(paths_.at(outer), [&](const std::string& own) {
      return ir::IsUnder(path, own);
    });
  }

  // Whether `inner` can be reached only through `outer`, or is `outer`.
  bool Holds(int outer, int inner) const {
    return std::ranges::all_of(paths_.at(inner), [&](const std::string& path) {
      return IsUnder(path, outer);
    });
  }

  // The modules that hold `inner`, or are it, and that `user` lies outside of.
  std::vector<int> HoldersApartFrom(int inner, int user) const {
    std::vector<int> holders;
    for (std::string path = layout_.PathOf(inner); !path.empty();) {
      const int module = layout_.module_at.at(path);
      if (!IsUnder(layout_.PathOf(user), module) && Holds(module, inner))
        holders.push_back(module);
      const size_t dot = path.rfind('.');
      path.resize(dot == path.npos ? 0 : dot);
    }
    return holders;
  }

  // Finds where a function reaches into a module, past that module's call.
  void CheckReach(const ir::Function& function) {
    const int user = layout_.module_at.at(ir::ModuleOf(function));
    const std::string who = ir::SelfPath(layout_.PathOf(user));
    for (const Node* node : ir::CollectPreOrder(function.body())) {
      const auto site = layout_.site_of.find(node);
      const bool is_call = site != layout_.site_of.end();
      if (!is_call && !layout_.attribute_of.contains(node)) continue;
      const int inner =
          is_call ? layout_.sites[site->second].module : OwnerOf(*node);
      const std::string what =
          ir::SelfPath(is_call ? layout_.PathOf(inner) : node->name());
      for (const int holder : HoldersApartFrom(inner, user)) {
        ModuleLayout& module = layout_.modules[holder];
        if (node->kind() == NodeKind::kWriteState) {
          for (const int own : module.sites) {
            KeepFirst(layout_.sites[own].to_calling,
                      {absl::StrCat("only a call of ", who, " updates ", what),
                       kOrItsCaller, layout_.sites[own].node->origin});
          }
        } else if (!is_call || holder != inner) {
          KeepFirst(
              module.to_replacing,
              {absl::StrCat(who, is_call ? " calls " : " reads ", what,
                            " without calling ",
                            ir::SelfPath(module.info->path)),
               "replace its children or its weights instead", node->origin});
        }
      }
    }
  }

  void CheckModule(ModuleLayout& module) const {
    const auto inlined = module.info->metadata.find(ir::module_note::kInlined);
    if (inlined != module.info->metadata.end() &&
        inlined->second.As<std::string>()) {
      KeepFirst(module.to_hooking,
                {*inlined->second.As<std::string>(),
                 is_rewritten_ ? kBeforePasses : kOrItsCaller});
    }
    Obstacle reached = std::exchange(module.to_replacing, module.to_hooking);
    for (const int site : module.sites)
      KeepFirst(module.to_replacing, layout_.sites[site].to_replacing);
    KeepFirst(module.to_replacing, std::move(reached));
    if (module.sites.empty()) {
      KeepFirst(module.to_replacing,
                {"the model does not call it, or calls only its methods",
                 "replace the module that uses it"});
    }
  }

  Layout& layout_;
  const ir::Program& program_;
  std::vector<Summary> summaries_;
  absl::flat_hash_map<int, std::vector<std::string>> paths_;
  bool has_forms_;
  bool is_rewritten_;
};

}  // namespace

void FindObstacles(Layout& layout) { Finder(layout).Run(); }

}  // namespace wick::tree
