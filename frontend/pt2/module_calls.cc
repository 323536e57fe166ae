#include "frontend/pt2/module_calls.h"

#include <algorithm>
#include <map>
#include <span>
#include <vector>

namespace wick::pt2 {
namespace {

using Frames = std::span<const Frame>;

size_t CommonLength(Frames a, Frames b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

// Export moves work on sizes to the first place where it can be done, far from
// the call that it is marked with.
bool MayHaveMoved(const ir::Node& node) {
  return node.kind() == ir::NodeKind::kGuard ||
         (node.primitive() && node.primitive() < ir::Primitive::kList) ||
         node.name().starts_with("aten.sym_constrain_range");
}

// Where such a node can go between `open` and `next`, without splitting a call.
Frames PlaceBetween(const ir::Node& node, Frames own, Frames open,
                    Frames next) {
  const size_t shared = CommonLength(open, next);
  if (own.size() >= shared) {
    if (CommonLength(own, open) == own.size()) return own;
    if (CommonLength(own, next) == own.size() &&
        node.primitive() != ir::Primitive::kSize) {
      return own;
    }
  }
  return open;
}

class Assigner {
 public:
  Assigner(ir::Function& function, const std::string& root,
           DescribeCall describe)
      : function_(function), root_(root), describe_(describe) {
    if (!root.empty()) Begin("");
    describe_("", Begin(root));
    roots_ = calls_.size();
  }

  Frames open() const { return open_; }

  void Assign(ir::Node& node, Frames frames) {
    const size_t kept = CommonLength(open_, frames);
    calls_.resize(roots_ + kept);
    for (const Frame& frame : frames.subspan(kept)) {
      const size_t at = frame.key.rfind('@');
      describe_(frame.path + (at == frame.key.npos ? "" : frame.key.substr(at)),
                Begin(ir::JoinPath(root_, frame.path)));
    }
    open_ = frames;
    node.origin.call = calls_.back();
    for (const auto& region : node.regions()) {
      for (ir::Node* inner : ir::CollectPreOrder(*region)) {
        if (inner->kind() != ir::NodeKind::kYield)
          inner->origin.call = calls_.back();
      }
    }
  }

 private:
  ir::ModuleCall& Begin(const std::string& path) {
    ir::ModuleCall& call = function_.calls.emplace_back();
    call.path = path;
    call.index = counts_[path]++;
    call.parent = calls_.empty() ? nullptr : calls_.back();
    calls_.push_back(&call);
    return call;
  }

  ir::Function& function_;
  const std::string& root_;
  DescribeCall describe_;
  size_t roots_ = 0;
  Frames open_;
  std::vector<const ir::ModuleCall*> calls_;
  std::map<std::string, int> counts_;
};

}  // namespace

void AssignModuleCalls(ir::Function& function, const ModuleStacks& stacks,
                       const ModuleTree& tree, const std::string& root,
                       DescribeCall describe) {
  std::vector<ir::Node*> nodes(function.body().nodes().begin(),
                               function.body().nodes().end());
  nodes.pop_back();
  auto frames_of = [&](size_t index) {
    return tree.FramesOf(stacks.at(nodes[index]));
  };
  std::vector<Frames> upcoming(nodes.size() + 1);
  for (size_t i = nodes.size(); i-- > 0;) {
    upcoming[i] = frames_of(i) && !MayHaveMoved(*nodes[i])
                      ? Frames(*frames_of(i))
                      : upcoming[i + 1];
  }
  Assigner assigner(function, root, describe);
  for (size_t i = 0; i < nodes.size(); ++i) {
    Frames frames = frames_of(i) ? Frames(*frames_of(i)) : assigner.open();
    if (MayHaveMoved(*nodes[i])) {
      frames = PlaceBetween(*nodes[i], frames, assigner.open(), upcoming[i]);
    }
    assigner.Assign(*nodes[i], frames);
  }
}

}  // namespace wick::pt2
