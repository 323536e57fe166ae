#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "frontend/fx/builder.h"
#include "frontend/fx/closures.h"
#include "frontend/fx/sharing.h"
#include "frontend/fx/stages.h"
#include "ir/operators.h"
#include "ir/rewriter.h"

namespace wick::fx {
namespace {

using ir::Format;
using ir::Node;
using ir::NodeKind;
using ir::Value;

// Whether it can tell a slice from a copy of it.
bool ReadsLayout(const Node* node) {
  const std::string_view name = ir::BaseNameOf(*node);
  return node->primitive() == ir::Primitive::kStride ||
         node->primitive() == ir::Primitive::kStorageOffset ||
         name.starts_with("aten.as_strided") || name.starts_with("aten.resize");
}

// Plans all copies before it makes one, as the analyses know no new nodes.
class Separator {
 public:
  Separator(ir::Program& program, ir::Function& function)
      : sharing_(function), strides_(program, function) {}

  void Plan(Node& node) {
    const bool is_loop = node.kind() == NodeKind::kLoop;
    for (size_t i = 0; i < node.results().size(); ++i) {
      Value* heir = is_loop ? node.region(0).arguments()[i] : node.result(i);
      Node& first = is_loop ? node : node.region(0).yield();
      Node& second = node.region(1).yield();
      if (!sharing_.CanCopyOperand(first, i) ||
          !sharing_.CanCopyOperand(second, i)) {
        continue;
      }
      // Both must give the same strides.
      const bool is_free =
          heir->type().rank() > 1 && strides_.CanChangeStrides(heir);
      if (is_free) restrided_.push_back(heir);
      const Format format = is_free ? Format::kContiguous : Format::kPreserve;
      PlanHandOver(first, i, format, node.origin);
      PlanHandOver(second, i, format, node.origin);
      if (is_loop && sharing_.IsWrittenInside(heir, node))
        PlanOwnCopy(node, heir);
    }
    PlanCaptured(node);
  }

  void Apply(ir::Program& program, ir::Function& function) {
    for (const auto& edit : edits_) edit();
    ir::Rewriter rewriter(program, function);
    for (Value* value : restrided_) rewriter.ChangeStrides(value);
    rewriter.Finish();
  }

 private:
  // Whether it is memory of its own, which only `place` hands on.
  bool IsFresh(const Node& place, size_t index) const {
    const Value* value = place.operand(index).value();
    const Node* maker = value->node();
    if (maker == nullptr || maker->kind() != NodeKind::kOperator ||
        &maker->parent() != &place.parent() ||
        !DeclaredEffectsOf(*maker).aliased.empty()) {
      return false;
    }
    if (place.kind() == NodeKind::kLoop) return value->only_user() == &place;
    return std::ranges::count(place.operands(), place.operand(index)) == 1;
  }

  void PlanHandOver(Node& place, size_t index, Format format,
                    const ir::Origin& origin) {
    const bool is_fresh = IsFresh(place, index);
    if (is_fresh && format == Format::kPreserve) return;
    edits_.emplace_back([=, &place] {
      const Builder builder(place, origin);
      Value* value = place.operand(index).value();
      place.set_operand(index, is_fresh
                                   ? builder.Same("contiguous.default", {value})
                                   : builder.Copy(value, format));
    });
  }

  void PlanOwnCopy(Node& loop, Value* carried) {
    edits_.emplace_back([carried, &loop] {
      const std::vector<Node*> users = UsersIn(loop.region(1), *carried);
      ReplaceIn(users, carried,
                Builder(loop).AtStartOf(loop.region(1)).Copy(carried));
    });
  }

  void PlanCaptured(Node& node) {
    const std::vector<Value*> captured = CapturedBy(node);
    for (auto each = captured.begin(); each != captured.end(); ++each) {
      Value* value = *each;
      const bool repeats =
          std::any_of(captured.begin(), each, [&](const Value* earlier) {
            return sharing_.HaveCommonSource(earlier, value);
          });
      if (!repeats || sharing_.IsWrittenFrom(value, node)) continue;
      edits_.emplace_back([value, &node] {
        ReplaceInside(node, value, Builder(node).Copy(value));
      });
    }
  }

  const Sharing sharing_;
  ir::Rewriter strides_;
  std::vector<std::function<void()>> edits_;
  std::vector<Value*> restrided_;
};

}  // namespace

void SeparateTensors(ir::Program& program, ir::Function& function) {
  std::vector<Node*> nodes = ir::CollectPostOrder(function.body());
  if (std::ranges::any_of(nodes, ReadsLayout)) return;
  std::erase_if(nodes, [](Node* node) { return node->regions().empty(); });
  if (nodes.empty()) return;
  Separator separator(program, function);
  for (Node* node : nodes) separator.Plan(*node);
  separator.Apply(program, function);
}

}  // namespace wick::fx
